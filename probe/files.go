package probe

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rollprobe/rollprobe/probe/internal/textfile"
)

// ReadText reads a file of at most limit bytes in the way that Options' files are read: however an
// editor saved it, the result has no byte order mark, is not UTF-16, and ends each line with "\n".
func ReadText(path string, limit int) ([]byte, error) { return textfile.Read(path, limit) }

// CheckWritable finds out whether a file can be written or created at path, and changes nothing.
func CheckWritable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if file, err = os.CreateTemp(filepath.Dir(path), ".rollprobe-"); err != nil {
			return &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
		}
		defer func() { _ = os.Remove(file.Name()) }()
	}
	if err != nil {
		return err
	}
	return file.Close()
}

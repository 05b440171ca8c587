package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rollprobe/rollprobe/probe"
)

// roomNeeded is several times the largest output of a usual run: the page, of under 100 KB.
const roomNeeded = 256 << 10

// checkWritable allows for folders that are still to be made.
func checkWritable(path string) error { return probe.CheckWritable(firstMissing(path)) }

// firstMissing returns the outermost folder of path that does not exist, or else path.
// A dangling link counts as existing, as no folder can be made in its place.
func firstMissing(path string) string {
	dir := filepath.Dir(path)
	if _, err := os.Lstat(dir); errors.Is(err, os.ErrNotExist) && dir != path {
		return firstMissing(dir)
	}
	return path
}

func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// checkRoom writes a file beside path, or in it if it is a folder, and removes that. It reports only a lack of room.
func checkRoom(path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	var err error
	switch info, missing := os.Stat(path); {
	case missing != nil || info.Mode().IsRegular():
		err = tryWriting(filepath.Dir(firstMissing(path)))
	case info.IsDir():
		err = tryWriting(path)
	case info.Mode()&fs.ModeCharDevice != 0:
		err = os.WriteFile(path, []byte{}, 0)
	}
	if isFull(err) {
		return &fs.PathError{Op: "write", Path: path, Err: errors.Unwrap(err)}
	}
	return nil
}

func tryWriting(dir string) error {
	file, err := os.CreateTemp(dir, ".rollprobe-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(make([]byte, roomNeeded))
	return cmp.Or(err, file.Close())
}

// replaceFile leaves the old file whole if the new one cannot be written, and never shows a reader half a file.
func replaceFile(path string, content []byte) error {
	target, mode, exists := path, fs.FileMode(0), false
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	if info, err := os.Lstat(target); err == nil {
		mode, exists = info.Mode(), true
	}
	// /dev/stdout and the like may lead to a regular file, which the shell holds open.
	descriptor := strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/")
	if !mode.IsRegular() || descriptor || path == os.Getenv("GITHUB_STEP_SUMMARY") {
		return writeFile(path, content)
	}
	part := filepath.Join(filepath.Dir(target), fmt.Sprintf(".rollprobe-%d.part", os.Getpid()))
	defer func() { _ = os.Remove(part) }()
	err := writeFile(part, content)
	if isFull(err) {
		return &fs.PathError{Op: "write", Path: path, Err: errors.Unwrap(err)}
	}
	if err == nil && exists {
		err = os.Chmod(part, mode)
	}
	if err != nil || os.Rename(part, target) != nil {
		return writeFile(path, content) // its folder is not ours to write, or the file is mounted by itself
	}
	return nil
}

func writeFile(path string, content []byte) error {
	mode := os.O_TRUNC
	if path == os.Getenv("GITHUB_STEP_SUMMARY") {
		mode = os.O_APPEND
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, file.Close())
}

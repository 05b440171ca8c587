// Package disk resolves paths, checks before a rollout that a file can be written, and writes it safely.
package disk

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

// roomNeeded is several times the largest output of a usual run: the HTML page, of under 100 KB.
const roomNeeded = 256 << 10

// Resolve returns path as seen from dir. An empty path stays empty.
func Resolve(dir, path string) string {
	if dir == "" || path == "" || filepath.IsAbs(path) {
		return path
	}
	return dir + string(filepath.Separator) + path // Join would drop a final slash, which marks a folder
}

// Abs is filepath.Abs, but only cleans the path if the working folder is unknown.
func Abs(path string) string {
	whole, _ := filepath.Abs(path)
	return cmp.Or(whole, filepath.Clean(path))
}

// CheckWritable fails if path could not be written. Its folders need not exist yet.
func CheckWritable(path string) error { return probe.CheckWritable(firstMissing(path)) }

// firstMissing returns the outermost folder of path that does not exist, or else path.
// A dangling link counts as existing, as no folder can be made in its place.
func firstMissing(path string) string {
	dir := filepath.Dir(path)
	if _, err := os.Lstat(dir); errors.Is(err, os.ErrNotExist) && dir != path {
		return firstMissing(dir)
	}
	return path
}

// noRoom returns err as an error about path if it means that the disk is full, and otherwise nil.
func noRoom(path string, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		return &fs.PathError{Op: "write", Path: path, Err: errors.Unwrap(err)}
	}
	return nil
}

// CheckRoom fails only if the disk of path is full. It finds out by writing and removing a temporary file.
func CheckRoom(path string) error {
	target, _ := filepath.EvalSymlinks(path)
	path = cmp.Or(target, path)
	var err error
	switch info, missing := os.Stat(path); {
	case missing != nil || info.Mode().IsRegular():
		err = tryWriting(filepath.Dir(firstMissing(path)))
	case info.IsDir():
		err = tryWriting(path)
	case info.Mode()&fs.ModeCharDevice != 0:
		err = os.WriteFile(path, []byte{}, 0)
	}
	return noRoom(path, err)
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

// Replace writes a file by renaming a temporary one, so that a failure leaves the old content and no reader sees half of it.
func Replace(path string, content []byte) error {
	target, _ := filepath.EvalSymlinks(path)
	target = cmp.Or(target, path)
	old, missing := os.Lstat(target)
	// /dev/stdout and the like may lead to a regular file, which the shell holds open.
	descriptor := strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/")
	if missing == nil && !old.Mode().IsRegular() || descriptor || path == os.Getenv("GITHUB_STEP_SUMMARY") {
		return writeFile(path, content)
	}
	part := filepath.Join(filepath.Dir(target), fmt.Sprintf(".rollprobe-%d.part", os.Getpid()))
	defer func() { _ = os.Remove(part) }()
	err := writeFile(part, content)
	if full := noRoom(path, err); full != nil {
		return full
	}
	if err == nil && missing == nil {
		err = os.Chmod(part, old.Mode())
	}
	if err != nil || os.Rename(part, target) != nil {
		return writeFile(path, content) // the folder is read-only, or the file is a mount point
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

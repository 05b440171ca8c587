// Package textfile reads the files that people write, however their editor saved them.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func ReadRaw(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: check the path", path)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d MiB: use a smaller file", path, limit>>20)
	}
	return data, err
}

// Read is ReadRaw for text. It returns UTF-8 with no byte order mark, and "\n" ends each line.
func Read(path string, limit int) ([]byte, error) {
	data, err := ReadRaw(path, limit)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, fmt.Errorf("%s is not text (%w): save it as UTF-8", path, err)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	return bytes.TrimSuffix(data, []byte("\x1a")), nil // DOS's end-of-file mark
}

// Stream is for text of any length, which may be packed with gzip. It gives UTF-8 with no byte order mark, and leaves line ends as they are.
func Stream(from io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(from)
	if start, _ := buffered.Peek(2); string(start) != "\x1f\x8b" { // the next read gives any error again
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), nil
	}
	unpacked, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, err
	}
	return transform.NewReader(unpacked, unicode.BOMOverride(transform.Nop)), nil
}

package probe

import "github.com/rollprobe/rollprobe/probe/internal/textfile"

// ReadText reads a file of at most limit bytes in the way that Options' files are read: however an
// editor saved it, the result has no byte order mark, is not UTF-16, and ends each line with "\n".
func ReadText(path string, limit int) ([]byte, error) { return textfile.Read(path, limit) }

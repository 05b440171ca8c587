package report

import "github.com/rollprobe/rollprobe/report/internal/words"

// Plain makes text from a cluster or a server safe to print on one line of a terminal.
func Plain(text string) string { return words.Plain(text) }

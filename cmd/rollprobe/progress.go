package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/clipperhouse/displaywidth"
	"golang.org/x/term"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
)

const (
	redrawEvery = 100 * time.Millisecond
	// A log gets a line when something changes, at most once in logAtMost, and at least once in logAtLeast.
	logAtMost  = time.Second
	logAtLeast = 10 * time.Second
)

// progress shows a run on standard error: one live line on a terminal, and plain lines elsewhere.
// Other output goes through its Write, so that the two do not mix.
type progress struct {
	out io.Writer
	// terminal is nil in a log.
	terminal *os.File

	mu             sync.Mutex
	shown          time.Time
	phase, waiting string
	drawn, midLine bool
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out}
	if isTerminal(out) && os.Getenv("TERM") != "dumb" && os.Getenv("CI") == "" {
		p.terminal = out.(*os.File)
	}
	return p
}

var digits = regexp.MustCompile(`\d+`)

func (p *progress) update(now probe.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiting, since := digits.ReplaceAllString(now.Waiting, ""), time.Since(p.shown)
	due := now.Phase != p.phase || since >= logAtLeast ||
		waiting != p.waiting && waiting != "" && (since >= logAtMost || now.Sent == 0 || now.Phase == "finish")
	if !due && (p.terminal == nil || since < redrawEvery) || p.terminal != nil && p.midLine {
		return
	}
	p.phase, p.waiting, p.shown = now.Phase, waiting, time.Now()
	line := report.Plain(describeProgress(now))
	if p.terminal == nil {
		_, _ = fmt.Fprintln(p.out, line)
		return
	}
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 1 {
		line = displaywidth.TruncateString(line, width-1, "…")
	}
	_, _ = fmt.Fprint(p.out, "\r"+line+"\x1b[K")
	p.drawn = true
}

func describeProgress(p probe.Progress) string {
	var parts []string
	if pods := p.Old + p.New + p.Stopping; pods > 0 {
		parts = append(parts, fmt.Sprintf("old %d, new %d/%d, stopping %d", p.Old, p.NewReady, p.New, p.Stopping))
	}
	if p.Sent > 0 {
		parts = append(parts, fmt.Sprintf("sent %d, dropped %d", p.Sent, p.Dropped))
	}
	if p.Waiting != "" {
		parts = append(parts, p.Waiting)
	}
	clock := ""
	if p.Elapsed > 0 {
		clock = fmt.Sprintf("%.0fs", p.Elapsed.Seconds())
	}
	return strings.TrimRight(fmt.Sprintf("%4s %-8s %s", clock, p.Phase, strings.Join(parts, "; ")), " ")
}

// clear erases the terminal's live line.
func (p *progress) clear() { _, _ = p.Write(nil) }

func (p *progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		_, _ = fmt.Fprint(p.out, "\r\x1b[K")
		p.drawn = false
	}
	if len(text) > 0 {
		p.midLine = text[len(text)-1] != '\n'
	}
	return p.out.Write(text)
}

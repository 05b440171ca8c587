package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

// format is the value of -o.
type format struct {
	name    string
	allowed []string
}

func newFormat(more ...string) *format {
	return &format{name: "table", allowed: append([]string{"table", "json", "markdown"}, more...)}
}

func (f *format) Type() string   { return "format" }
func (f *format) String() string { return f.name }

func (f *format) Set(name string) error {
	if alias, known := map[string]string{"text": "table", "md": "markdown"}[name]; known {
		name = alias
	}
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("choose from %s", strings.Join(f.allowed, ", "))
	}
	f.name = name
	return nil
}

func (f *format) addTo(flags *pflag.FlagSet) {
	flags.VarP(f, "output", "o", "what to print: "+strings.Join(f.allowed, ", "))
}

// printable is what every command's result can do.
type printable interface {
	WriteText(w io.Writer, color bool) error
	WriteJSON(io.Writer) error
	WriteMarkdown(io.Writer) error
}

func (a *app) print(result printable, f *format) error {
	switch f.name {
	case "json":
		return result.WriteJSON(a.out)
	case "markdown":
		return result.WriteMarkdown(a.out)
	}
	return result.WriteText(a.out, a.color())
}

// deliver writes results everywhere that was asked for, and sets the exit code.
func (a *app) deliver(suite *report.Suite, outputs scenarios.Outputs, show func() error) {
	a.conclude(suite.Verdict, outputs.Write("", suite), show())
}

// conclude sets the exit code. A pass whose results were lost must not look like any other.
func (a *app) conclude(verdict report.Verdict, writeErrors ...error) {
	a.exitCode = verdict.ExitCode()
	for _, err := range writeErrors {
		if err != nil {
			a.complain(err)
			a.exitCode = cmp.Or(a.exitCode, report.Inconclusive.ExitCode())
		}
	}
}

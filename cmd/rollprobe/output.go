package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/report"
)

// formatValue is the value of -o.
type formatValue struct {
	name    *string
	allowed []string
}

func (f formatValue) Type() string   { return "format" }
func (f formatValue) String() string { return *f.name }

func (f formatValue) Set(name string) error {
	name = cmp.Or(map[string]string{"text": "table", "md": "markdown"}[name], name)
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("choose from %s", strings.Join(f.allowed, ", "))
	}
	*f.name = name
	return nil
}

// outputFlags has -o, with the usual formats and more.
func (a *app) outputFlags(more ...string) flagGroup {
	allowed := append([]string{"table", "json", "markdown"}, more...)
	return group("Control", func(f *pflag.FlagSet) {
		f.VarP(formatValue{&a.format, allowed}, "output", "o", "what to print: "+strings.Join(allowed, ", "))
	})
}

// printable is the result of a command.
type printable interface {
	WriteText(w io.Writer, color bool) error
	WriteJSON(io.Writer) error
	WriteMarkdown(io.Writer) error
}

func (a *app) print(result printable) error {
	switch a.format {
	case "json":
		return result.WriteJSON(a.out)
	case "markdown":
		return result.WriteMarkdown(a.out)
	}
	return result.WriteText(a.out, isTerminal(a.out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

// conclude sets the exit code. A pass whose results could not be written becomes inconclusive.
func (a *app) conclude(verdict report.Verdict, writeErrors ...error) {
	a.exitCode = verdict.ExitCode()
	for _, err := range writeErrors {
		if err != nil {
			a.printError(err)
			a.exitCode = cmp.Or(a.exitCode, report.Inconclusive.ExitCode())
		}
	}
}

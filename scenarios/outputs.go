package scenarios

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

// Outputs names the files that results are written to. An empty name is not written.
type Outputs struct {
	JSON, JUnit, Markdown, HTML string
	// MetricsFile takes Prometheus metrics, and Pushgateway is a URL to push them to.
	MetricsFile, Pushgateway string
}

// Flags binds the flags that name the files.
func (o *Outputs) Flags() *pflag.FlagSet {
	f := newFlagSet()
	f.StringVar(&o.JSON, "json", o.JSON, "write the results as JSON to this `file`")
	f.StringVar(&o.JUnit, "junit", o.JUnit, "write them as JUnit XML to this `file`")
	f.StringVar(&o.Markdown, "markdown", o.Markdown, "write them as Markdown to this `file`; $GITHUB_STEP_SUMMARY is appended to")
	f.StringVar(&o.HTML, "html", o.HTML, "write a self-contained page with a timeline to this `file`")
	f.StringVar(&o.MetricsFile, "metrics-file", o.MetricsFile, "write Prometheus metrics to this `file`, as for the node exporter's textfile collector")
	f.StringVar(&o.Pushgateway, "pushgateway", o.Pushgateway, "push those metrics to the Pushgateway at this `URL`")
	return f
}

type output struct {
	flag, path string
	write      func(*report.Suite, io.Writer) error
}

func (o Outputs) named(dir string) []output {
	var named []output
	for _, out := range []output{
		{"json", o.JSON, (*report.Suite).WriteJSON}, {"junit", o.JUnit, (*report.Suite).WriteJUnit},
		{"markdown", o.Markdown, (*report.Suite).WriteMarkdown}, {"html", o.HTML, (*report.Suite).WriteHTML},
		{"metrics-file", o.MetricsFile, metrics.Write},
	} {
		if out.path != "" {
			out.path = resolve(dir, out.path)
			named = append(named, out)
		}
	}
	return named
}

func resolve(dir, path string) string {
	if dir == "" || path == "" || filepath.IsAbs(path) {
		return path
	}
	return dir + string(filepath.Separator) + path // Join would drop a final slash, which marks a folder
}

// Check fails if a file could not be written, or would overwrite one of inputs. It changes nothing.
// Relative names start from dir.
func (o Outputs) Check(dir string, inputs ...string) error {
	if err := metrics.CheckGateway(o.Pushgateway); o.Pushgateway != "" && err != nil {
		return fmt.Errorf("--pushgateway cannot be used: %w", err)
	}
	for _, out := range o.named(dir) {
		for _, other := range inputs {
			if sameFile(out.path, other) {
				return fmt.Errorf("--%s would overwrite %s, which is also read or written: give it another file", out.flag, other)
			}
		}
		inputs = append(inputs, out.path)
		if os.IsPathSeparator(out.path[len(out.path)-1]) {
			return fmt.Errorf("--%s names the folder %s: give it a file", out.flag, out.path)
		}
		if err := checkWritable(out.path); err != nil {
			return fmt.Errorf("--%s cannot be written (%w): give it another file", out.flag, err)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB) && infoA.Mode().IsRegular()
	}
	return b != "" && absolute(a) == absolute(b)
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return filepath.Clean(path)
}

// CheckRoom fails if a disk is too full for the files, so that this is known before a rollout. It leaves nothing behind.
func (o Outputs) CheckRoom(dir string) error {
	for _, out := range o.named(dir) {
		if err := checkRoom(out.path); err != nil {
			return fmt.Errorf("--%s cannot be written (%w): free some space, or give it another file", out.flag, err)
		}
	}
	return nil
}

// Write writes every file that it can. Relative names start from dir.
func (o Outputs) Write(dir string, suite *report.Suite) error {
	var failures error
	for _, out := range o.named(dir) {
		var content bytes.Buffer
		err := out.write(suite, &content)
		if err == nil {
			err = replaceFile(out.path, content.Bytes())
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("--%s was not written: %w", out.flag, err))
		}
	}
	if o.Pushgateway != "" {
		if err := metrics.Push(suite, o.Pushgateway); err != nil {
			failures = errors.Join(failures, fmt.Errorf("--pushgateway did not take the metrics: %w", err))
		}
	}
	return failures
}

// Package results writes the results of runs to files and a Pushgateway, and reads stored results back.
package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

// Outputs names the files that results are written to. An empty name is not written.
type Outputs struct {
	JSON, JUnit, Markdown, HTML string
	// MetricsFile takes Prometheus metrics, and Pushgateway is a URL to push them to.
	MetricsFile, Pushgateway string
	// WritePatch takes the patch for all findings.
	WritePatch string
}

func (o *Outputs) Flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	f.StringVar(&o.JSON, "json", o.JSON, "write the results as JSON to this `file`")
	f.StringVar(&o.JUnit, "junit", o.JUnit, "write them as JUnit XML to this `file`")
	f.StringVar(&o.Markdown, "markdown", o.Markdown, "write them as Markdown to this `file`; $GITHUB_STEP_SUMMARY is appended to")
	f.StringVar(&o.HTML, "html", o.HTML, "write a self-contained page with a timeline to this `file`")
	f.StringVar(&o.WritePatch, "write-patch", o.WritePatch, "write one patch for all findings to this `file`, for 'kubectl patch --patch-file'")
	f.StringVar(&o.MetricsFile, "metrics-file", o.MetricsFile, "write Prometheus metrics to this `file`, as for the node exporter's textfile collector")
	f.StringVar(&o.Pushgateway, "pushgateway", o.Pushgateway, "push those metrics to the Pushgateway at this `URL`")
	return f
}

type File struct {
	Flag, Path string
	write      func(*report.Suite, io.Writer) error
}

// Files lists the files that o names. It is no method, as every method of Outputs is public.
func Files(o Outputs, dir string) []File {
	return slices.DeleteFunc([]File{
		{"json", disk.Resolve(dir, o.JSON), (*report.Suite).WriteJSON},
		{"junit", disk.Resolve(dir, o.JUnit), (*report.Suite).WriteJUnit},
		{"markdown", disk.Resolve(dir, o.Markdown), (*report.Suite).WriteMarkdown},
		{"html", disk.Resolve(dir, o.HTML), (*report.Suite).WriteHTML},
		{"metrics-file", disk.Resolve(dir, o.MetricsFile), metrics.Write},
		{"write-patch", disk.Resolve(dir, o.WritePatch), o.writePatch},
	}, func(f File) bool { return f.Path == "" })
}

// writePatch writes the patch of the rollout that dropped most. With none it writes an empty one, so that no earlier patch is left in the file.
func (o Outputs) writePatch(suite *report.Suite, w io.Writer) error {
	patch, most := map[string]any{}, 0
	for _, c := range suite.Cases {
		for _, run := range c.Runs {
			if run.Patch != nil && run.Requests.Dropped > most {
				patch, most = run.Patch, run.Requests.Dropped
			}
		}
	}
	text, err := json.MarshalIndent(patch, "", "  ")
	if text = append(text, '\n'); err == nil && slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(o.WritePatch)) {
		text, err = yaml.JSONToYAML(text)
	}
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// Check fails if a file could not be written, or would overwrite one of inputs. It changes nothing.
// Relative names start from dir.
func (o Outputs) Check(dir string, inputs ...string) error {
	if err := metrics.CheckGateway(o.Pushgateway); o.Pushgateway != "" && err != nil {
		return fmt.Errorf("--pushgateway cannot be used: %w", err)
	}
	for _, out := range Files(o, dir) {
		for _, other := range inputs {
			if sameFile(out.Path, other) {
				return fmt.Errorf("--%s would overwrite %s, which is also read or written: give it another file", out.Flag, other)
			}
		}
		inputs = append(inputs, out.Path)
		if os.IsPathSeparator(out.Path[len(out.Path)-1]) {
			return fmt.Errorf("--%s names the folder %s: give it a file", out.Flag, out.Path)
		}
		if err := disk.CheckWritable(out.Path); err != nil {
			return fmt.Errorf("--%s cannot be written (%w): give it another file", out.Flag, err)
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
	return b != "" && disk.Abs(a) == disk.Abs(b)
}

// CheckRoom fails if a disk is too full for the files, so that this is known before a rollout. It leaves nothing behind.
func (o Outputs) CheckRoom(dir string) error {
	for _, out := range Files(o, dir) {
		if err := disk.CheckRoom(out.Path); err != nil {
			return fmt.Errorf("--%s cannot be written (%w): free some space, or give it another file", out.Flag, err)
		}
	}
	return nil
}

// Write writes every file that it can. Relative names start from dir.
func (o Outputs) Write(dir string, suite *report.Suite) error {
	var failures error
	for _, out := range Files(o, dir) {
		var content bytes.Buffer
		err := out.write(suite, &content)
		if err == nil {
			err = disk.Replace(out.Path, content.Bytes())
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("--%s was not written: %w", out.Flag, err))
		}
	}
	if o.Pushgateway != "" {
		if err := metrics.Push(suite, o.Pushgateway); err != nil {
			failures = errors.Join(failures, fmt.Errorf("--pushgateway did not take the metrics: %w", err))
		}
	}
	return failures
}

var notForFiles = regexp.MustCompile(`[^\pL\pN._=]+`)

// FileName makes a scenario's name safe to use in the name of a file.
func FileName(name string) string { return strings.Trim(notForFiles.ReplaceAllString(name, "-"), "-.") }

// RecordPath turns the value of --record into a file for one round of a scenario, and makes its folder.
func RecordPath(path, scenario string, inSuite bool, round, rounds int) (string, error) {
	if path == "" {
		return "", nil
	}
	suffix := ""
	if info, err := os.Stat(path); err == nil && info.IsDir() || os.IsPathSeparator(path[len(path)-1]) {
		path = filepath.Join(path, FileName(scenario)+".rec")
	} else if inSuite {
		suffix = "-" + FileName(scenario)
	}
	if rounds > 1 {
		suffix += fmt.Sprint("-", round)
	}
	path = disk.Abs(strings.TrimSuffix(path, filepath.Ext(path)) + suffix + filepath.Ext(path))
	return path, os.MkdirAll(filepath.Dir(path), 0o777)
}

const maxResults = 256 << 20

// Read returns the runs stored at path: a recording, the JSON of a run or a suite, or a folder of those.
func Read(path string) ([]*report.Report, error) {
	entries, notFolder := os.ReadDir(path)
	if notFolder != nil {
		return readFile(path)
	}
	var runs []*report.Report
	for _, entry := range entries {
		if !slices.Contains([]string{".rec", ".json"}, filepath.Ext(entry.Name())) {
			continue
		}
		found, err := readFile(filepath.Join(path, entry.Name()))
		if err != nil {
			return nil, err
		}
		for _, run := range found {
			// A run stored both as a recording and as JSON is still one rollout.
			if !slices.ContainsFunc(runs, func(other *report.Report) bool { return other.Started.Equal(run.Started) }) {
				runs = append(runs, run)
			}
		}
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s holds no .rec or .json results: store some with --record or --json", path)
	}
	return runs, nil
}

func readFile(path string) ([]*report.Report, error) {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: store results there with --record or --json", path)
	}
	// A pipe can be read only once, so only a regular file is tried as a recording first.
	notRecording := fmt.Errorf("%s is not JSON: give a recording as a file", path)
	if err == nil && info.Mode().IsRegular() {
		var run *report.Report
		if run, notRecording = Analyze(recording.Open(path)); notRecording == nil {
			return []*report.Report{run}, nil
		}
	}
	text, err := probe.ReadText(path, maxResults)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil, notRecording
	}
	var runs []*report.Report
	// Appending with >> leaves several JSON values in one file.
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		more, err := decode(path, decoder)
		if err != nil {
			return nil, err
		}
		runs = append(runs, more...)
	}
	return runs, nil
}

func decode(path string, decoder *json.Decoder) ([]*report.Report, error) {
	var stored struct {
		report.Report
		Cases []report.Case `json:"scenarios"`
	}
	switch err := decoder.Decode(&stored); {
	case stored.Version > 1:
		return nil, fmt.Errorf("%s has results of version %d, which is newer than this rollprobe: upgrade it", path, stored.Version)
	case err != nil:
		return nil, fmt.Errorf("%s cannot be read (%w): store it again with --json", path, err)
	case stored.Version < 1 || stored.Verdict == "":
		return nil, fmt.Errorf("%s is JSON, but not rollprobe's results: store them with --json", path)
	case stored.Cases == nil:
		return []*report.Report{&stored.Report}, nil
	}
	var runs []*report.Report
	for _, c := range stored.Cases {
		runs = append(runs, slices.DeleteFunc(c.Runs, func(run *report.Report) bool { return run == nil })...)
	}
	return runs, nil
}

// Analyze takes the results of a call that opens a recording, and returns its report. It closes the recording.
func Analyze(rec *recording.Recording, err error) (*report.Report, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = rec.Close() }()
	return report.Analyze(rec)
}

// Baseline picks from stored the runs of one scenario that measured a whole rollout.
func Baseline(stored []*report.Report, name, workload string) []*report.Report {
	return keep(runsOf(stored, name, workload), func(run *report.Report) bool { return run.Verdict == report.Pass || run.Verdict == report.Fail })
}

// runsOf matches runs by the scenario's name. A run from the command line has no name, and is matched by its workload.
func runsOf(stored []*report.Report, name, workload string) []*report.Report {
	if named := keep(stored, func(run *report.Report) bool { return run.Name == name }); name != "" && len(named) > 0 {
		return named
	}
	same := keep(stored, func(run *report.Report) bool {
		return run.Workload != nil && run.Workload.Name == filepath.Base(workload)
	})
	if name == "" && !slices.ContainsFunc(same, func(run *report.Report) bool { return run.Name != same[0].Name }) {
		return same // they all come from one scenario
	}
	return keep(same, func(run *report.Report) bool { return run.Name == "" })
}

func keep(runs []*report.Report, wanted func(*report.Report) bool) []*report.Report {
	return slices.DeleteFunc(slices.Clone(runs), func(run *report.Report) bool { return !wanted(run) })
}

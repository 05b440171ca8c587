package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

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

package report_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

// With scaleVariable set, the test binary only reports on the recording in its arguments, and prints what that cost.
const scaleVariable = "ROLLPROBE_SCALE_CHILD"

func init() {
	if os.Getenv(scaleVariable) == "" {
		return
	}
	cost, err := reportAndMeasure(os.Args[1], os.Args[2] == "vegeta")
	if err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(cost)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type scaleCost struct {
	Requests          report.Requests
	PeakKB, Allocated uint64
	Wall, CPU         time.Duration
}

// reportAndMeasure writes five formats in one process, so its cost bounds that of each.
func reportAndMeasure(path string, asVegeta bool) (cost scaleCost, err error) {
	rec, err := recording.Open(path)
	if err != nil {
		return cost, err
	}
	r, err := report.Analyze(rec)
	if err != nil {
		return cost, err
	}
	if asVegeta {
		err = report.WriteVegeta(io.Discard, rec)
	} else {
		err = writeEveryFormat(r)
	}
	if err != nil {
		return cost, err
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	cost.Requests, cost.Allocated = r.Requests, memory.TotalAlloc
	// The peak in rusage would include the parent's.
	status, err := os.ReadFile("/proc/self/status")
	if err == nil {
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &cost.PeakKB)
	}
	return cost, err
}

func measureReport(b *testing.B, run fakerun.Large, output string) (cost scaleCost) {
	file, err := os.Create(filepath.Join(b.TempDir(), "run.rec"))
	if err != nil {
		b.Fatal(err)
	}
	if err := errors.Join(run.Write(file), file.Close()); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		child := exec.CommandContext(b.Context(), os.Args[0], file.Name(), output)
		child.Env, child.Stderr = append(os.Environ(), scaleVariable+"=1", "GOMAXPROCS=1"), os.Stderr
		began := time.Now()
		printed, err := child.Output()
		if err := errors.Join(err, json.Unmarshal(printed, &cost)); err != nil {
			b.Fatal(err)
		}
		cost.Wall, cost.CPU = time.Since(began), child.ProcessState.UserTime()+child.ProcessState.SystemTime()
	}
	if cost.Requests.Sent != run.Requests {
		b.Fatalf("got %+v, want %d sent", cost.Requests, run.Requests)
	}
	return cost
}

// BenchmarkScale reports on 500 pods, on one core. Linear time gives a cpu-ratio of 10 at most.
func BenchmarkScale(b *testing.B) {
	for _, c := range []struct {
		name, output string
		run          fakerun.Large
	}{
		{"clean", "all", fakerun.Large{Drops: fakerun.Clean}},
		{"even", "all", fakerun.Large{Drops: fakerun.Even}},
		{"even-known", "all", fakerun.Large{Drops: fakerun.Even, Known: true}},
		{"bursts", "all", fakerun.Large{Drops: fakerun.Bursts}},
		{"bursts-known", "all", fakerun.Large{Drops: fakerun.Bursts, Known: true}},
		{"bursts-proxied", "all", fakerun.Large{Drops: fakerun.Bursts, Proxied: true}},
		{"vegeta", "vegeta", fakerun.Large{Drops: fakerun.Even, Known: true}},
	} {
		var smaller time.Duration
		for _, millions := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dM", c.name, millions), func(b *testing.B) {
				c.run.Pods, c.run.Requests = 500, millions*1_000_000
				cost := measureReport(b, c.run, c.output)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(cost.Wall.Seconds(), "wall-s")
				b.ReportMetric(cost.CPU.Seconds(), "cpu-s")
				b.ReportMetric(float64(cost.PeakKB)*1024/1e6, "peak-MB")
				b.ReportMetric(float64(cost.Allocated)/1e6, "allocated-MB")
				b.ReportMetric(100*float64(cost.Requests.Dropped)/float64(cost.Requests.Sent), "dropped-%")
				if millions == 1 {
					smaller = cost.CPU
				} else if smaller > 0 {
					b.ReportMetric(float64(cost.CPU)/float64(smaller), "cpu-ratio")
				}
			})
		}
	}
}

package cause

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// withRandomDrops sets a recording's route, hides which pod each request reached, and makes some requests fail in every way.
func withRandomDrops(t *testing.T, rec *recording.Recording, route recording.Route) *timeline.Run {
	random, header := rand.New(rand.NewPCG(1, 2)), rec.Header
	header.Load.Route = route
	var file bytes.Buffer
	w := recording.NewWriter(&file, header)
	for _, fact := range rec.Facts {
		w.Fact(fact)
	}
	kinds := []recording.Request{
		{Error: recording.Refused}, {Error: recording.Timeout}, {Error: recording.Timeout, Stage: recording.Waiting},
		{Error: recording.Reset, Stage: recording.Waiting}, {Error: recording.EOF, Stage: recording.Waiting},
		{Error: "http-500", Status: 500, Stage: recording.Answered}, {Error: "http-502", Status: 502, Stage: recording.Answered},
		{Error: "http-504", Status: 504, Stage: recording.Answered},
	}
	err := rec.EachRequest(func(r recording.Request) {
		if r.Pod, r.Peer = "", ""; r.Error == "" && random.IntN(8) == 0 {
			kind := kinds[random.IntN(len(kinds))]
			r.Error, r.Status, r.Stage = kind.Error, kind.Status, kind.Stage
			r.End = r.Start + time.Millisecond<<random.IntN(12)
		}
		w.Request(r)
	})
	if err != nil || w.Flush() != nil {
		t.Fatal(err, w.Flush())
	}
	run, err := timeline.Build(fakerun.Read(t, &file))
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestScopesLeaveOutOnlyWhatIsRuledOut(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("../../testdata/catalog/*.rec")
	found := map[string]int{}
	for _, file := range files {
		rec, err := recording.Open(file)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = rec.Close() })
		for _, route := range []recording.Route{recording.Direct, recording.UnknownRoute} {
			a := newAnalysis(path.Trace(withRandomDrops(t, rec, route)))
			for i := range a.Drops {
				d := &a.Drops[i]
				for _, c := range causes {
					if c.inPod == nil {
						continue
					}
					listed, ceiling := a.candidatesInScope(c, d)
					for _, s := range a.candidatesFor(d) {
						got := c.inPod(a, d, s)
						if got == ruledOut {
							continue
						}
						if found[c.name]++; got > ceiling || !slices.Contains(listed, s) {
							t.Fatalf("%s: %s finds strength %d in %s for %s at %s, outside its scope", file, c.name, got, s.Name, d.Error, d.Start)
						}
					}
				}
			}
		}
	}
	for _, c := range causes {
		if c.inPod != nil && found[c.name] == 0 {
			t.Errorf("no drop tried the scope of %s", c.name)
		}
	}
}

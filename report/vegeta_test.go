package report_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

// awkwardRequests are out of order, and their statuses do not show whether they were dropped.
func awkwardRequests(t *testing.T) *recording.Recording {
	var file bytes.Buffer
	w := recording.NewWriter(&file, recording.Header{Started: time.Unix(1e9, 0), Load: recording.Load{Rate: 1}})
	for i, request := range []recording.Request{
		{Status: 200}, {Status: 404}, {Status: 101}, {}, {Status: 200, Error: recording.Truncated}, {Status: 302, Error: "http-302"},
		{Status: 503, Error: "http-503"}, {Error: "out-of-ports", Unsent: true}, {Error: fakerun.Hostile},
	} {
		request.Seq = uint64(20 - i)
		request.Due = time.Duration(request.Seq) * time.Second
		request.Start, request.End = request.Due, request.Due+time.Millisecond
		w.Request(request)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return fakerun.Read(t, &file)
}

func TestVegetaReadsOurTotals(t *testing.T) {
	t.Parallel()
	for name, rec := range map[string]*recording.Recording{
		"rollout": fakerun.Run{Race: true, Noise: 0.05}.Record(t), "awkward": awkwardRequests(t),
	} {
		t.Run(name, func(t *testing.T) {
			want, err := report.Analyze(rec)
			if err != nil {
				t.Fatal(err)
			}
			decoder := vegeta.DecoderFor(strings.NewReader(outputOf(t, func(w io.Writer) error { return report.WriteVegeta(w, rec) })))
			var got vegeta.Metrics
			for {
				var result vegeta.Result
				if err := decoder.Decode(&result); errors.Is(err, io.EOF) {
					break
				} else if err != nil {
					t.Fatal(err)
				}
				// vegeta's plot waits for each number in turn, and refuses a step back in time.
				if result.Seq != got.Requests || result.Timestamp.Before(got.Latest) {
					t.Fatalf("result %d has number %d and time %s, after %s", got.Requests, result.Seq, result.Timestamp, got.Latest)
				}
				got.Add(&result)
			}
			got.Close()
			if ok := int(got.Success*float64(got.Requests) + 0.5); int(got.Requests) != want.Requests.Sent || ok != want.Requests.OK {
				t.Errorf("vegeta counts %d sent and %d good, want %+v", got.Requests, ok, want.Requests)
			}
			if len(got.Errors) != len(want.Errors) || strings.Contains(strings.Join(got.Errors, ""), "\x1b") {
				t.Errorf("vegeta would print the errors %q, want %d with no escape", got.Errors, len(want.Errors))
			}
		})
	}
}

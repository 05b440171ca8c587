package timeline

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

func TestEachSentSortsWithAnyLimit(t *testing.T) {
	t.Parallel()
	const count = 400
	random := rand.New(rand.NewPCG(1, 2))
	for name, due := range map[string]func(i int) int{
		"in order": func(i int) int { return i }, "reversed": func(i int) int { return count - i },
		"nearly": func(i int) int { return i + random.IntN(20) }, "shuffled": func(int) int { return random.IntN(count) },
		"at once": func(int) int { return 0 }, "one late": func(i int) int { return (i + 1) % count },
	} {
		var file bytes.Buffer
		var want []recording.Request
		w := recording.NewWriter(&file, recording.Header{})
		for i := range count {
			at := time.Duration(due(i)) * time.Millisecond
			r := recording.Request{Seq: uint64(i % 3), Due: at, Start: at, End: at, Status: i, Unsent: i%7 == 3}
			if w.Request(r); !r.Unsent {
				want = append(want, r)
			}
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		slices.SortStableFunc(want, func(a, b recording.Request) int { return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Seq, b.Seq)) })
		for _, limit := range []int{1, 10, 100, 1000} {
			var got []recording.Request
			err := EachSent(fakerun.Read(t, &file), limit, func(r *recording.Request) { got = append(got, *r) })
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("%s, with a limit of %d: got %d requests and %v, want %d in order", name, limit, len(got), err, len(want))
			}
		}
	}
}

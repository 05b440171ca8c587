package load

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestShardsAndLanesAgreeWithTheServersLog(t *testing.T) {
	t.Parallel()
	type arrival struct {
		seq  uint64
		path string
		nth  int
	}
	var arrivals log[arrival]
	url := serveCounting(t, func(r *http.Request, nth int) {
		seq, _ := strconv.ParseUint(r.Header.Get(seqHeader), 10, 64)
		arrivals.add(arrival{seq, r.URL.Path, nth})
	})
	const shards, total = 3, 120
	var requests []recording.Request
	for shard := range shards {
		config := configFor(url + "/0")
		config.Targets = append(config.Targets, configFor(url+"/1").Targets...)
		config.Rate, config.Lanes, config.Shard, config.Shards = 400, bothLanes, shard, shards
		part := runFor(t, newClient(t, config), 300*time.Millisecond)
		for _, r := range part {
			if want := time.Duration(r.Seq-part[0].Seq) * time.Second / 400; r.Due-part[0].Due != want || r.Source != shard {
				t.Errorf("got %+v, want it due %s after the first of shard %d", r, want, shard)
			}
		}
		requests = append(requests, part...)
	}

	want, got, numbers := map[uint64][]string{}, map[uint64][]string{}, map[uint64]bool{}
	for _, r := range requests {
		if numbers[r.Seq] = true; r.Dropped() || r.Seq >= total || r.Reused && r.Lane == recording.NewLane {
			t.Errorf("got %+v, want no drop, and reuse in its own lane only", r)
		}
		if !r.Unsent {
			got[r.Seq] = append(got[r.Seq], "/"+strconv.Itoa(r.Target)+" reused "+strconv.FormatBool(r.Reused))
		}
	}
	for _, a := range arrivals.all() {
		want[a.seq] = append(want[a.seq], a.path+" reused "+strconv.FormatBool(a.nth > 1))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("requests (-server +prober):\n%s", diff)
	}
	if len(requests) != total || len(numbers) != total {
		t.Errorf("got %d requests with %d numbers, want %d", len(requests), len(numbers), total)
	}
	if !slices.ContainsFunc(requests, func(r recording.Request) bool { return r.Reused }) {
		t.Error("no connection was reused")
	}
}

func TestLoadGoesOnWhileAnswersHangAndThenDrains(t *testing.T) {
	t.Parallel()
	const hanging = 10
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var arrivals log[bool]
	url := serveHTTP(t, func(http.ResponseWriter, *http.Request) {
		if arrivals.add(true); len(arrivals.all()) >= hanging {
			stop()
		}
		<-ctx.Done()
	})
	var good log[bool]
	newClient(t, configFor(url)).Run(ctx, 5*time.Second, func(r recording.Request) {
		if r.Error == "" {
			good.add(true)
		}
	})
	if got, want := len(good.all()), len(arrivals.all()); got != want || got < hanging {
		t.Errorf("got %d good requests, want the %d that arrived, and at least %d", got, want, hanging)
	}
}

package rollout

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestWhenAndWhyARolloutEnds(t *testing.T) {
	rolling := watch.Snapshot{Changes: 1, Old: 1, New: 1}
	done := watch.Snapshot{Changes: 1, New: 1, NewReady: 1}
	done.Complete = true
	with := func(s watch.Snapshot, obstacle watch.Obstacle, undo *watch.Undo) watch.Snapshot {
		s.Obstacle, s.Undo = obstacle, undo
		return s
	}
	failed, none := errors.New("exit status 1"), watch.Obstacle{}
	for name, test := range map[string]struct {
		tracker  Tracker
		snapshot watch.Snapshot
		dropping bool
		want     string
	}{
		"settled":                     {Tracker{}, done, false, " after 4s"},
		"drops draw settling out":     {Tracker{}, done, true, " after 16s"},
		"but not if they were before": {Tracker{Noisy: true}, done, true, " after 4s"},
		"trigger failed":              {Tracker{TriggerErr: failed}, watch.Snapshot{}, false, "trigger-failed after 0s"},
		"command failed at once":      {Tracker{TriggerErr: failed, ByCommand: true}, watch.Snapshot{}, false, "trigger-failed after 4s"},
		"command failed later":        {Tracker{TriggerErr: failed, ByCommand: true}, done, false, "command-failed after 4s"},
		"nothing began":               {Tracker{}, watch.Snapshot{}, false, "no-pod-replaced after 10m1s"},
		"slow":                        {Tracker{}, rolling, false, "timeout after 10m1s"},
		"watch down":                  {Tracker{}, watch.Snapshot{Down: 1}, false, "cluster-lost after 10m1s"},
		"stalled":                     {Tracker{}, with(rolling, watch.Obstacle{Reason: recording.ImagePull}, nil), false, "image-pull after 1m1s"},
		"a normal wait gets longer":   {Tracker{}, with(rolling, watch.Obstacle{Reason: recording.NeverReady, Normal: true}, nil), false, "never-ready after 3m1s"},
		"undone":                      {Tracker{}, with(done, none, &watch.Undo{AfterComplete: true}), false, "undone after 4s"},
		"undone by the command":       {Tracker{ByCommand: true}, with(done, none, &watch.Undo{AfterComplete: true}), false, " after 4s"},
		"undone by it midway":         {Tracker{ByCommand: true}, with(done, none, &watch.Undo{}), false, "undone after 4s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			tracker := test.tracker
			tracker.Options = options.Options{SettleTime: 3 * time.Second, StallTimeout: time.Minute, Timeout: 10 * time.Minute}
			tracker.Began, tracker.Fired = time.Now(), time.Now()
			for lastDrop := (time.Time{}); time.Since(tracker.Began) < time.Hour; time.Sleep(time.Second) {
				if test.dropping {
					lastDrop = time.Now()
				}
				if end := tracker.Update(test.snapshot, lastDrop); end != nil {
					if got := fmt.Sprint(end.Abort, end.Stall, " after ", time.Since(tracker.Began)); got != test.want {
						t.Errorf("%s: got %q, want %q", name, got, test.want)
					}
					return
				}
			}
			t.Errorf("%s: it never ends", name)
		})
	}
}

func TestSettlingGoesOnWhileManyRequestsFail(t *testing.T) {
	done := watch.Snapshot{Changes: 1, New: 1, NewReady: 1}
	done.Complete = true
	for name, test := range map[string]struct {
		// Of 100 requests a second, before fail in the baseline, and during until the errors end.
		before, during int
		ends, want     time.Duration
	}{
		"a long warm-up":               {0, 30, 40 * time.Second, 44 * time.Second},
		"after errors in the baseline": {3, 30, 40 * time.Second, 44 * time.Second},
		"for good":                     {0, 30, time.Hour, 76 * time.Second},
		"only a few":                   {0, 2, time.Hour, 16 * time.Second},
		"as many as in the baseline":   {20, 25, time.Hour, 4 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			tracker := Tracker{Options: options.Options{SettleTime: 3 * time.Second}, Began: time.Now(), Fired: time.Now(), Noisy: test.before > 0}
			sent, dropped, lastDrop := 100, test.before, time.Now()
			for tracker.Count(sent-dropped, dropped); tracker.Update(done, lastDrop) == nil; tracker.Count(sent-dropped, dropped) {
				time.Sleep(time.Second)
				if sent += 100; time.Since(tracker.Began) <= test.ends {
					dropped, lastDrop = dropped+test.during, time.Now()
				}
			}
			if got := time.Since(tracker.Began); got != test.want {
				t.Errorf("%s: it ended after %s, want %s", name, got, test.want)
			}
		})
	}
}

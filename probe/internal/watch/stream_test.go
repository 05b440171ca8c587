package watch

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
)

func namedPod(name, version string) *core.Pod {
	return &core.Pod{ObjectMeta: meta.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: version}}
}

// attempt is how a fake server treats one watch. After its events it stays open for lasts.
type attempt struct {
	err    error
	events []apiwatch.Event
	lasts  time.Duration
}

// follow runs a stream on a fake clock until the attempts are used up, and tells what it did.
func follow(t *testing.T, lists [][]core.Pod, attempts ...attempt) (told []string) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		began, interrupted := time.Now(), false
		tell := func(format string, args ...any) { told = append(told, fmt.Sprintf(format, args...)) }
		s := &stream{
			apply:  func(o runtime.Object, gone bool) { tell("%s gone=%v", o.(*core.Pod).Name, gone) },
			hangup: func() { tell("hang up") },
			interrupted: func(since time.Time, _ error) {
				if !interrupted {
					tell("down since %s", since.Sub(began).Round(time.Second))
				}
				interrupted = true
			},
			resumed: func() {
				if interrupted {
					tell("resumed")
				}
				interrupted = false
			},
			list: func(context.Context, meta.ListOptions) (runtime.Object, error) {
				items := lists[0]
				lists = lists[1:]
				return &core.PodList{ListMeta: meta.ListMeta{ResourceVersion: "listed"}, Items: items}, nil
			},
			watch: func(ctx context.Context, options meta.ListOptions) (apiwatch.Interface, error) {
				if len(attempts) == 0 {
					stop()
					return nil, ctx.Err()
				}
				next := attempts[0]
				attempts = attempts[1:]
				tell("watch from %s", options.ResourceVersion)
				events := make(chan apiwatch.Event, len(next.events))
				for _, event := range next.events {
					events <- event
				}
				go func() {
					defer close(events)
					select {
					case <-time.After(next.lasts):
					case <-ctx.Done():
					}
				}()
				return apiwatch.NewProxyWatcher(events), next.err
			},
		}
		if err := s.relist(ctx); err != nil {
			t.Fatal(err)
		}
		s.run(ctx)
	})
	return told
}

func TestStream(t *testing.T) {
	a, b := *namedPod("a", "1"), *namedPod("b", "2")
	whole := attempt{lasts: watchLength}
	changed := attempt{lasts: watchLength, events: []apiwatch.Event{{Type: apiwatch.Added, Object: &b}}}
	expired := attempt{events: []apiwatch.Event{{Type: apiwatch.Error, Object: &apierrors.NewResourceExpired("old").ErrStatus}}}
	for name, c := range map[string]struct {
		attempts []attempt
		want     []string
	}{
		"a watch that ends is resumed with no gap": {
			[]attempt{changed, whole}, []string{"watch from listed", "b gone=false", "watch from 2"},
		},
		"a server that is away is a gap": {
			[]attempt{whole, {err: errors.New("refused")}, whole},
			[]string{"watch from listed", "watch from listed", "down since 10s", "watch from listed", "resumed"},
		},
		"a watch that closes at once is a gap": {
			[]attempt{{}, whole}, []string{"watch from listed", "down since 0s", "watch from listed", "resumed"},
		},
		"410 Gone lists again, and reports what vanished": {
			[]attempt{expired, whole},
			[]string{"watch from listed", "down since 0s", "a gone=true", "b gone=false", "watch from listed", "resumed"},
		},
		"a silent watch is a gap from when it was last currentAt": {
			[]attempt{{lasts: time.Hour}, whole}, []string{"watch from listed", "down since 0s", "hang up", "watch from listed", "resumed"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := follow(t, [][]core.Pod{{a}, {b}}, c.attempts...)
			if diff := cmp.Diff(append([]string{"a gone=false"}, c.want...), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

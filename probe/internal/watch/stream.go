package watch

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
)

const (
	// The server ends each watch after watchLength. If it has not after overdue more, the connection has silently died.
	watchLength = 10 * time.Second
	overdue     = 3 * time.Second
	// The pause between tries grows with the outage, up to longestRetry.
	retryEvery   = 200 * time.Millisecond
	longestRetry = 5 * time.Second
	// A pause between two watches that is shorter than shortestGap is just a round trip, and is not recorded as a gap.
	shortestGap = 500 * time.Millisecond
	replayTime  = 100 * time.Millisecond
)

var errSilent = errors.New("the watch went silent")

// stream follows one resource. Unlike an informer, it reports when it was disconnected.
type stream struct {
	resource string
	options  metav1.ListOptions
	list     func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch    func(context.Context, metav1.ListOptions) (apiwatch.Interface, error)
	// apply gets each state of each object. gone is set when the object has been deleted.
	apply func(object runtime.Object, gone bool)
	// interrupted is called when nothing has been received since a time, and resumed when the stream is current again.
	interrupted func(since time.Time, cause error)
	resumed     func()
	hangup      func()
	// ignoreDeletes is set when deletions do not matter, as for events, so that objects need not be kept.
	ignoreDeletes bool

	version string
	known   map[types.UID]lastState
	// currentAt is the last time at which the stream was known to be current.
	currentAt time.Time
}

type lastState struct {
	version string
	object  runtime.Object
}

// relist replaces what is known. Objects that vanished meanwhile are reported as gone.
func (s *stream) relist(ctx context.Context) error {
	list, err := s.list(ctx, s.options)
	if err != nil {
		return err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	vanished := s.known
	s.known = map[types.UID]lastState{}
	for _, item := range items {
		uid := item.(metav1.Object).GetUID()
		s.known[uid] = vanished[uid]
		delete(vanished, uid)
	}
	for _, last := range vanished {
		if !s.ignoreDeletes {
			s.apply(last.object, true)
		}
	}
	for _, item := range items {
		s.take(item, false)
	}
	s.version, s.currentAt = list.(metav1.ListInterface).GetResourceVersion(), time.Now()
	return nil
}

func (s *stream) take(item runtime.Object, gone bool) {
	uid, now := item.(metav1.Object).GetUID(), lastState{version: item.(metav1.Object).GetResourceVersion()}
	if !gone && s.known[uid].version == now.version {
		return
	}
	if !s.ignoreDeletes {
		now.object = item
	}
	if s.known[uid] = now; gone {
		delete(s.known, uid)
	}
	s.apply(item, gone)
}

// run follows the resource from the first relist until ctx ends.
func (s *stream) run(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		err := s.attempt(ctx)
		if err != nil && ctx.Err() == nil {
			s.interrupted(s.currentAt, err)
		}
		switch {
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err),
			apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			s.version = ""
		case errors.Is(err, errSilent):
			s.hangup()
		}
		select {
		case <-time.After(min(max(retryEvery, time.Since(s.currentAt)/50), longestRetry) - time.Since(began)):
		case <-ctx.Done():
		}
	}
}

func (s *stream) attempt(ctx context.Context) error {
	if s.version == "" {
		listing, cancel := context.WithTimeout(ctx, 3*watchLength)
		defer cancel()
		if err := s.relist(listing); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, watchLength+overdue, errSilent)
	defer cancel()
	options := s.options
	options.ResourceVersion, options.AllowWatchBookmarks = s.version, true
	options.TimeoutSeconds = new(int64(watchLength / time.Second))
	watcher, err := s.watch(ctx, options)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer watcher.Stop()
	if time.Since(s.currentAt) > shortestGap {
		s.interrupted(s.currentAt, errors.New("the watch was slow to resume"))
	}
	return s.receive(ctx, watcher)
}

func (s *stream) receive(ctx context.Context, watcher apiwatch.Interface) error {
	// A watch counts as current once it has had time to replay what was missed. client-go gives
	// a closed watch, not an error, for a connection that fails at once.
	caughtUp, current := time.After(replayTime), false
	for {
		select {
		case <-caughtUp:
			current, s.currentAt = true, time.Now()
			s.resumed()
		case event, open := <-watcher.ResultChan():
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case !open && !current:
				return errors.New("the watch was cut")
			case !open:
				s.currentAt = time.Now()
				return nil
			case event.Type == apiwatch.Error:
				if current {
					s.currentAt = time.Now()
				}
				return apierrors.FromObject(event.Object)
			case event.Type != apiwatch.Bookmark:
				s.take(event.Object, event.Type == apiwatch.Deleted)
			}
			s.version = event.Object.(metav1.Object).GetResourceVersion()
			if current {
				s.currentAt = time.Now()
			}
		}
	}
}

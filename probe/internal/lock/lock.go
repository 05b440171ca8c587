// Package lock keeps two runs off one workload, with a Lease.
package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"sync/atomic"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

const (
	renewEvery = 2 * time.Second
	// A holder that is seen not to renew for deadAfter is dead. Watching for that needs no synchronized clocks.
	deadAfter = 10 * time.Second
)

var ErrNotPermitted = errors.New("no permission to use leases")

// Lock is a held Lease. A nil Lock stands for a Lease that is not permitted, and does nothing.
type Lock struct {
	api     leases.LeaseInterface
	lease   *coordination.Lease
	owners  chan meta.OwnerReference
	stop    context.CancelFunc
	stopped chan struct{}
	lost    atomic.Bool
}

func Name(kind *workload.Kind, name string) string {
	const longest = 253
	name = "rollprobe-" + kind.Short + "-" + name
	return strings.TrimRight(name[:min(len(name), longest)], "-.")
}

// Acquire takes the lock of w, or says who has it.
func Acquire(ctx context.Context, w *workload.Workload) (*Lock, error) {
	l := &Lock{
		api:    w.Client.CoordinationV1().Leases(w.Client.Namespace),
		owners: make(chan meta.OwnerReference, 1), stopped: make(chan struct{}),
	}
	wanted := &coordination.Lease{
		ObjectMeta: meta.ObjectMeta{
			Name: Name(w.Kind, w.Name), Labels: map[string]string{cluster.ManagedBy: "rollprobe"},
			OwnerReferences: []meta.OwnerReference{w.Reference()},
		},
		Spec: coordination.LeaseSpec{
			HolderIdentity: new(identity()), LeaseDurationSeconds: new(int32(deadAfter / time.Second)), AcquireTime: new(meta.NowMicro()),
		},
	}
	for l.lease == nil {
		held, err := l.tryAcquire(ctx, wanted)
		switch {
		case apierrors.IsForbidden(err):
			return nil, ErrNotPermitted
		case apierrors.IsConflict(err), apierrors.IsNotFound(err) && held != nil:
		case err != nil:
			return nil, w.Client.Explain("take lease "+wanted.Name, err)
		case held != nil:
			return nil, fmt.Errorf("%s is being measured by %s, since %s: wait for that run to end", w,
				ptr.Deref(held.Spec.HolderIdentity, "another run"),
				ptr.Deref(held.Spec.AcquireTime, meta.MicroTime{}).Local().Format(time.TimeOnly))
		}
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.renew(ctx)
	return l, nil
}

// tryAcquire sets l.lease, or returns the Lease of a live holder, or deletes the Lease of a dead one.
func (l *Lock) tryAcquire(ctx context.Context, wanted *coordination.Lease) (*coordination.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*deadAfter)
	defer cancel()
	// Ignore an interrupt during Create, or a Lease might be created and never released.
	creating, done := context.WithTimeout(context.WithoutCancel(ctx), deadAfter)
	defer done()
	created, err := l.api.Create(creating, wanted, meta.CreateOptions{})
	if err == nil {
		l.lease = created
	}
	if !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	var first *coordination.Lease
	for began := time.Now(); time.Since(began) < deadAfter; time.Sleep(renewEvery / 8) {
		current, err := l.api.Get(ctx, wanted.Name, meta.GetOptions{})
		if err != nil {
			return wanted, err
		}
		if first == nil {
			first = current
		}
		if !current.Spec.RenewTime.Equal(first.Spec.RenewTime) {
			return current, nil
		}
	}
	if err := l.api.Delete(ctx, first.Name, *meta.NewPreconditionDeleteOptions(string(first.UID))); err != nil {
		return first, err
	}
	return nil, nil
}

func identity() string {
	name := "someone"
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname()
	return fmt.Sprintf("%s@%s (process %d)", name, host, os.Getpid())
}

func (l *Lock) renew(ctx context.Context) {
	defer close(l.stopped)
	// The uid makes the patch fail on a Lease that another run has made since.
	metadata := map[string]any{"uid": l.lease.UID}
	for {
		select {
		case <-ctx.Done():
			return
		case owner := <-l.owners:
			metadata["ownerReferences"] = []meta.OwnerReference{owner}
		case <-time.After(renewEvery):
		}
		patch, _ := json.Marshal(map[string]any{"metadata": metadata, "spec": map[string]any{"renewTime": meta.NowMicro()}})
		attempt, cancel := context.WithTimeout(ctx, renewEvery)
		_, err := l.api.Patch(attempt, l.lease.Name, types.MergePatchType, patch, meta.PatchOptions{})
		cancel()
		// Other failures are retried at the next renewal. The workload's watch reports a lost API server.
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
			l.lost.Store(true)
			return
		}
	}
}

// Lost returns an error once the Lease has been deleted or taken over.
func (l *Lock) Lost() error {
	if l == nil || !l.lost.Load() {
		return nil
	}
	return fmt.Errorf("lease/%s was deleted or taken over, so another run may have the workload", l.lease.Name)
}

// TieTo makes Kubernetes delete the Lease with owner, should this process be killed.
func (l *Lock) TieTo(owner meta.OwnerReference) {
	if l != nil {
		l.owners <- owner
	}
}

// Release gives the lock up. If it cannot, the next run takes it over.
func (l *Lock) Release() {
	if l == nil {
		return
	}
	l.stop()
	<-l.stopped
	ctx, cancel := context.WithTimeout(context.Background(), 2*renewEvery)
	defer cancel()
	_ = l.api.Delete(ctx, l.lease.Name, *meta.NewPreconditionDeleteOptions(string(l.lease.UID)))
}

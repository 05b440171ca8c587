package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// ErrEdited means that someone else has changed a workload that is on loan.
var ErrEdited = tuning.ErrEdited

// RoomAfterSleep is how many seconds of the grace period a sleep of Settings leaves. A shorter period is raised.
const RoomAfterSleep = tuning.RoomAfterSleep

// Settings are changes to a workload as it was found.
type Settings struct {
	// Sleeps are preStop sleeps in seconds, by container. An existing hook keeps its work, after the sleep.
	Sleeps map[string]int
	// Patches are strategic merge patches for the grace period, the strategy, minReadySeconds and readiness probes.
	Patches []map[string]any
}

// Loan lets a workload's rollout settings be changed for a while. Its own are saved on the cluster
// first, so that Restore can bring them back even if this process is killed.
type Loan struct {
	// Warnings name the controllers that would work against a change.
	Warnings []string
	// Cluster is for the runs made during the loan, which share its lock.
	Cluster Cluster
	// Restore is the command that puts the workload back if this process is killed.
	Restore string
	// Identity says which cluster an abandoned loan is in, and as whom it would be ended.
	Identity string

	options  Options
	workload *workload.Workload
	loan     *tuning.Loan
	lock     *lock.Lock
}

// Loan checks that the plan's workload can be borrowed, and changes nothing.
func (p *Plan) Loan(ctx context.Context) (*Loan, error) {
	ctx, cancel := p.workload.Client.Bound(ctx)
	defer cancel()
	if _, err := tuning.Resume(ctx, p.workload); err == nil {
		return nil, errors.New(tuning.Warning(p.workload))
	} else if !errors.Is(err, tuning.ErrNothingSaved) {
		return nil, err
	}
	l := &Loan{Cluster: p.cluster, options: p.options, workload: p.workload, loan: tuning.New(p.workload), Restore: tuning.RestoreCommand(p.workload)}
	l.Cluster.locked, l.loan.Native = true, p.Header.Workload.HasSleepAction()
	l.Warnings, l.loan.Autoscaled = tuning.Owners(ctx, p.workload)
	return l, l.loan.Save(ctx, meta.DryRunAll)
}

// Begin takes the workload's lock and saves its settings. Unless it fails, call End.
func (l *Loan) Begin(ctx context.Context) (err error) {
	if l.lock, err = lock.Acquire(ctx, l.workload); err != nil && !errors.Is(err, lock.ErrNotPermitted) {
		return err
	}
	ctx, cancel := l.uninterrupted(ctx)
	defer cancel()
	if err = l.loan.Verify(ctx); err == nil {
		err = l.loan.Save(ctx)
	}
	if l.Cluster.lock = l.lock; err == nil {
		if err = l.loan.Mark(ctx); err != nil {
			_ = l.loan.Forget(ctx) // what it leaves, the next command notices
		}
	}
	if err != nil {
		l.unlock()
	}
	return err
}

// uninterrupted keeps an interrupt from leaving it unknown whether a change was made.
func (l *Loan) uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return l.workload.Client.Bound(context.WithoutCancel(ctx))
}

func (l *Loan) unlock() {
	if l.lock != nil {
		l.lock.Release()
	}
}

// Patch returns the strategic merge patch that gives the workload, as it was found, these settings.
func (l *Loan) Patch(s Settings) (map[string]any, error) { return l.loan.Patch(tuning.Settings(s)) }

// Verify returns ErrEdited if the workload is not as the loan left it.
// It also fails once the lock is lost.
func (l *Loan) Verify(ctx context.Context) error {
	ctx, cancel := l.workload.Client.Bound(ctx)
	defer cancel()
	return cmp.Or(l.loan.Verify(ctx), l.lock.Lost())
}

// Set gives the workload, as it was found, these settings, and waits until every pod has them.
// It reports whether that took a rollout. progress may be nil.
func (l *Loan) Set(ctx context.Context, s Settings, progress func(Progress)) (rolled bool, err error) {
	if err := cmp.Or(ctx.Err(), l.lock.Lost()); err != nil {
		return false, err
	}
	writing, cancel := l.uninterrupted(ctx)
	defer cancel()
	if rolled, err = l.loan.Set(writing, tuning.Settings(s)); err != nil || !rolled {
		return rolled, err
	}
	return true, l.await(ctx, "rolling the settings in", progress)
}

func (l *Loan) await(ctx context.Context, purpose string, progress func(Progress)) error {
	began := time.Now()
	return watch.AwaitSteady(ctx, l.workload, l.options.Timeout, l.options.StallTimeout, func(s watch.Snapshot) {
		orSilent(progress)(Progress{Phase: "prepare", Elapsed: time.Since(began), Waiting: purpose + ": " + s.Waiting})
	})
}

// End puts the workload's own settings back, unless keep is set. A field that someone else has
// changed stays as they left it. It reports whether that takes a rollout, which it awaits until ctx ends.
func (l *Loan) End(ctx context.Context, keep bool, progress func(Progress)) (rolled bool, err error) {
	defer l.unlock()
	writing, cancel := l.uninterrupted(ctx)
	defer cancel()
	if keep {
		return false, l.loan.Forget(writing)
	}
	if rolled, err = l.loan.Restore(writing); errors.Is(err, tuning.ErrDeleted) {
		return false, fmt.Errorf("%s was deleted, so there is nothing to put back", l.workload)
	} else if err != nil {
		return rolled, fmt.Errorf("%s still has trial settings (%w): run: %s", l.workload, err, tuning.RestoreCommand(l.workload))
	}
	if rolled {
		_ = l.await(ctx, "rolling its own settings back in", progress) // the spec is back, whatever its pods do
	}
	return rolled, nil
}

// Abandoned returns the loan that a killed tuning left on o's workload, or nil if there is none.
// Call Reclaim on it. Context and Namespace of its Cluster say where it is.
func Abandoned(ctx context.Context, in Cluster, o Options) (*Loan, error) {
	client, err := in.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := client.Bound(ctx)
	defer cancel()
	l := &Loan{Cluster: Cluster{Context: client.Context, Namespace: client.Namespace}, options: o}
	if l.workload, err = workload.Find(ctx, client, o.Workload); err != nil {
		return nil, err
	}
	identity := client.Identity(ctx)
	l.Identity = "cluster " + identity.Cluster + ", user " + identity.User
	if l.loan, err = tuning.Resume(ctx, l.workload); errors.Is(err, tuning.ErrNothingSaved) {
		return nil, nil
	}
	return l, err
}

// Reclaim ends an abandoned loan. It fails if the tuning is still alive.
func (l *Loan) Reclaim(ctx context.Context, progress func(Progress)) (err error) {
	if l.lock, err = lock.Acquire(ctx, l.workload); err != nil && !errors.Is(err, lock.ErrNotPermitted) {
		return err
	}
	_, err = l.End(ctx, false, progress)
	return err
}

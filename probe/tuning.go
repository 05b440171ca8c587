package probe

import (
	"context"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// ErrEdited means that someone else has changed a workload while it was being tuned.
var ErrEdited = tuning.ErrEdited

// RoomAfterSleep is how many seconds of the grace period a sleep of Settings leaves. A shorter period is raised.
const RoomAfterSleep = tuning.RoomAfterSleep

// Settings are changes to a workload as it was found.
type Settings = tuning.Settings

// Loan is a tuning session: it lets a workload's rollout settings be changed for a while. The workload's own
// are saved on the cluster first, so that Restore can bring them back even if this process is killed.
type Loan struct {
	// Warnings name the controllers that would work against a change.
	Warnings []string
	// Cluster is for the runs made during the session, which share its lock.
	Cluster Cluster
	// Restore is the command that puts the workload back if this process is killed.
	Restore string
	// Identity says which cluster an abandoned session is in, and as whom it would be ended.
	Identity string

	session *tuning.Session
}

// Loan checks that the plan's workload can be tuned, and changes nothing.
func (p *Plan) Loan(ctx context.Context) (*Loan, error) {
	w := p.checked.Targets[0].Workload
	session, warnings, err := tuning.Prepare(ctx, w, p.checked.Options, p.Header.Workload.HasSleepAction())
	if err != nil {
		return nil, err
	}
	l := &Loan{Warnings: warnings, Cluster: p.cluster, Restore: tuning.RestoreCommand(w), session: session}
	l.Cluster.tuning = session
	return l, nil
}

// Begin takes the workload's lock and saves its settings. Unless it fails, call End.
func (l *Loan) Begin(ctx context.Context) error { return l.session.Begin(ctx) }

// Patch returns the strategic merge patch that gives the workload, as it was found, these settings.
func (l *Loan) Patch(s Settings) (map[string]any, error) { return l.session.Patch(s) }

// Verify returns ErrEdited if the workload is not as the session left it. It also fails once the lock is lost.
func (l *Loan) Verify(ctx context.Context) error { return l.session.Verify(ctx) }

// Set gives the workload, as it was found, these settings, and waits until every pod has them.
// It reports whether that took a rollout. progress may be nil.
func (l *Loan) Set(ctx context.Context, s Settings, progress func(Progress)) (rolled bool, err error) {
	return l.session.Set(ctx, s, showWaiting(progress))
}

// End puts the workload's own settings back, unless keep is set. A field that someone else has
// changed stays as they left it. It reports whether that takes a rollout, which it awaits until ctx ends.
func (l *Loan) End(ctx context.Context, keep bool, progress func(Progress)) (rolled bool, err error) {
	return l.session.End(ctx, keep, showWaiting(progress))
}

func showWaiting(progress func(Progress)) func(string) {
	began := time.Now()
	return func(text string) {
		orSilent(progress)(Progress{Phase: "prepare", Elapsed: time.Since(began), Waiting: text})
	}
}

// Abandoned returns the session that a killed tuning left on o's workload, or nil if there is none.
// Call Reclaim on it. Context and Namespace of its Cluster say where it is.
func Abandoned(ctx context.Context, in Cluster, o Options) (*Loan, error) {
	client, err := in.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := client.Bound(ctx)
	defer cancel()
	w, err := workload.Find(ctx, client, o.Workload)
	if err != nil {
		return nil, err
	}
	session, err := tuning.Resume(ctx, w, options.Options(o))
	if session == nil || err != nil {
		return nil, err
	}
	identity := client.Identity(ctx)
	return &Loan{
		Cluster:  Cluster{Context: client.Context, Namespace: client.Namespace},
		Identity: "cluster " + identity.Cluster + ", user " + identity.User, session: session,
	}, nil
}

// Reclaim ends an abandoned session. It fails if the tuning is still running.
func (l *Loan) Reclaim(ctx context.Context, progress func(Progress)) error {
	if err := l.session.Acquire(ctx); err != nil {
		return err
	}
	_, err := l.End(ctx, false, progress)
	return err
}

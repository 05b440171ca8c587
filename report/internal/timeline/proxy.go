package timeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Logs is what the proxies' access logs show.
type Logs struct {
	AccessLogs []recording.AccessLog
	// Retried counts the good requests whose first attempt failed, and RetriedAt those of them by that attempt's pod.
	Retried   int
	RetriedAt map[*Pod]int

	logged map[uint64]*recording.Logged
	// marks has the peers for which a request was the first or the last that was tried.
	marks    map[uint64][]string
	accepted map[uint64]*Pod
	// ownLog is set when a log is from the workload's own pods.
	ownLog bool
}

func (r *Run) readLogs(facts []recording.Fact) {
	r.Logs = Logs{RetriedAt: map[*Pod]int{}, logged: map[uint64]*recording.Logged{}, marks: map[uint64][]string{}, accepted: map[uint64]*Pod{}}
	namesPod := func(a recording.Attempt) bool { return r.podAt(a.Peer, Never) != nil }
	for _, fact := range facts {
		switch {
		case fact.AccessLog != nil:
			r.AccessLogs = append(r.AccessLogs, *fact.AccessLog)
			if w := r.Workload; w != nil {
				r.ownLog = r.ownLog || strings.EqualFold(fact.AccessLog.Source, w.Kind+"/"+w.Name)
			}
			for _, upstream := range fact.AccessLog.Upstreams {
				r.marks[upstream.First] = append(r.marks[upstream.First], upstream.Peer)
				r.marks[upstream.Last] = append(r.marks[upstream.Last], upstream.Peer)
			}
		// Of two proxies in a row, the one next to the pods knows best.
		case fact.Logged != nil && (r.logged[fact.Logged.Seq] == nil || fact.Logged.NoBackend || slices.ContainsFunc(fact.Logged.Attempts, namesPod)):
			r.logged[fact.Logged.Seq] = fact.Logged
		case fact.Accepted != nil:
			for _, seq := range fact.Accepted.Seqs {
				r.accepted[seq] = r.byUID[fact.Accepted.Pod]
			}
		}
	}
}

// podAt returns the pod with a name or an address, or nil. Both are reused, so it picks the newest that existed at t.
func (r *Run) podAt(peer string, t time.Duration) *Pod {
	if peer == "" {
		return nil
	}
	candidates := r.byName[peer]
	if len(candidates) == 0 {
		candidates = r.byPeer[peer]
	}
	for _, pod := range slices.Backward(candidates) {
		if r.seenAt(pod.Created).From <= t || pod == candidates[0] {
			return pod
		}
	}
	return nil
}

// identify returns the pod that a request is known to have reached, or nil.
func (r *Run) identify(request *recording.Request) *Pod {
	opened := request.Start - request.ConnectionAge
	if r.Load.Route != recording.Direct {
		opened = request.End
	}
	pod := cmp.Or(r.podAt(request.Pod, opened), r.podAt(request.Peer, opened))
	if pod != nil || request.Error == "" {
		return pod
	}
	return cmp.Or(r.podAt(r.lastAttempt(request.Seq).Peer, request.End), r.accepted[request.Seq])
}

func (l *Logs) lastAttempt(seq uint64) (last recording.Attempt) {
	if logged := l.logged[seq]; logged != nil && len(logged.Attempts) > 0 {
		last = logged.Attempts[len(logged.Attempts)-1]
	}
	return last
}

// upstreamOutcome is what became of a proxy's last attempt at a pod. A proxy within the pod logs its attempt at
// another container, and its error is then the pod's answer.
func (r *Run) upstreamOutcome(seq uint64) string {
	attempt := r.lastAttempt(seq)
	if attempt.Outcome != "" && (r.Load.Route == recording.Direct || r.ownLog && r.byName[attempt.Peer] != nil) {
		return ""
	}
	return attempt.Outcome
}

// countLogged notes when a proxy tried each pod, and the requests that its retry saved.
func (r *Run) countLogged(request *recording.Request) {
	if len(r.AccessLogs) == 0 {
		return
	}
	for _, peer := range r.marks[request.Seq] {
		if pod := r.podAt(peer, request.End); pod != nil && r.Load.Route != recording.Direct {
			pod.Proxied = Span{min(pod.Proxied.From, request.Start), max(pod.Proxied.To, request.Start)}
		}
	}
	if logged := r.logged[request.Seq]; logged != nil && len(logged.Attempts) > 1 && request.Error == "" {
		r.Retried++
		if pod := r.podAt(logged.Attempts[0].Peer, request.End); pod != nil {
			r.RetriedAt[pod]++
		}
	}
}

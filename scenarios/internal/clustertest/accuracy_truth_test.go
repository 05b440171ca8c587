//go:build accuracy

package clustertest

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// fate is what really happened to one dropped request. It rests on the observer, and on the request's own record.
type fate struct {
	// Pod is the name of the pod that it went to, if that is known. NoPod is set when it is known that none was tried.
	Pod   string `json:",omitempty"`
	NoPod bool   `json:",omitempty"`
	// Stale is set when it followed the NAT entry of an earlier connection.
	Stale bool `json:",omitempty"`
	// Old, Deleted and Killed describe the pod: it ran before the rollout, was deleted before the request ended, and ended by SIGKILL.
	Old, Deleted, Killed bool `json:",omitempty"`
	// NotConnected is set when it is known that no connection to the pod was made, Taken when the application
	// logged the request or began to answer, and Answered when the bad answer came from the pod.
	NotConnected, Taken, Answered bool `json:",omitempty"`
	// KeptLate is set when it was sent after the pod's deletion, on a connection that had carried an earlier request.
	KeptLate bool `json:",omitempty"`
	// Prompt is set when it failed without a wait.
	TimedOut, Prompt bool `json:",omitempty"`
	// BeforeTrigger and BeforeDeletions say that it ended before the trigger, and before any pod was deleted.
	BeforeTrigger, BeforeDeletions bool `json:",omitempty"`
}

// trueCause applies the definitions in docs/causes.md, given the fault that the example injects.
// It returns "" where the fate does not settle the cause.
func trueCause(injected string, f fate) string {
	among := func(causes ...string) string {
		if slices.Contains(causes, injected) {
			return injected
		}
		return ""
	}
	switch {
	case f.Stale:
		return "stale-route"
	case f.BeforeTrigger:
		return "background"
	case injected == "unexplained" && f.BeforeDeletions && !f.Taken:
		return injected
	case f.NoPod:
		return among("no-endpoints", "traffic-switch", "late-registration")
	case f.Pod == "" && injected == "endpoint-race" && f.Prompt && !f.BeforeDeletions:
		// No application took it, and an address that has gone does not fail promptly. So a pod refused it, and in these
		// examples only a stopping one does.
		return injected
	case f.Pod == "":
		return ""
	case f.Answered && f.Deleted:
		return among("background", "rejects-while-draining", "sidecar-order")
	case f.Answered && f.Old:
		return among("background")
	case f.Answered:
		return among("background", "bad-revision", "not-ready")
	case injected == "overload" && f.TimedOut && (!f.NotConnected || !f.Deleted):
		return injected
	case !f.Deleted && f.Old:
		return ""
	case !f.Deleted && injected == "stale-route" && !f.Taken:
		return "not-ready" // that example's Service routes to pods that do not listen yet
	case !f.Deleted:
		return among("crash", "not-ready")
	}
	return causeAtStoppingPod(injected, f)
}

func causeAtStoppingPod(injected string, f fate) string {
	switch {
	case injected == "no-endpoints" && f.NotConnected:
		return injected // with no ready endpoint, kube-proxy goes on routing to the stopping ones
	case f.NotConnected:
		return "endpoint-race"
	case injected == "grace-exceeded" && f.Killed:
		return injected
	case injected == "in-flight-cut" && f.KeptLate && f.Taken:
		return "" // it fits the definitions of both in-flight-cut and keepalive-cut
	case injected == "keepalive-cut" && f.KeptLate:
		return injected
	case injected == "in-flight-cut" && f.Taken:
		return injected
	case injected != "endpoint-race" && injected != "stale-route":
		return ""
	case f.Taken:
		return "in-flight-cut"
	}
	// The application never took it. nginx logs nothing, but finishes what it has taken.
	return "endpoint-race"
}

// fates returns the fate of each dropped request. front is the name of the proxy that load went through, or "".
func (o *observer) fates(rec *recording.Recording, front, frontAddress string) map[uint64]fate {
	made := o.finish()
	var requests []recording.Request
	if err := rec.EachRequest(func(r recording.Request) { requests = append(requests, r) }); err != nil {
		o.at.Fatal(err)
	}
	slices.SortFunc(requests, func(a, b recording.Request) int { return cmp.Compare(a.Start, b.Start) })
	epoch := rec.Header.Started
	trigger := slices.IndexFunc(rec.Facts, func(f recording.Fact) bool { return f.Trigger != nil })
	if trigger < 0 {
		o.at.Fatal("the run ended before its trigger")
	}
	perRequest := connectionsByRequest(requests, epoch, frontAddress, made)

	fates, unanswered := map[uint64]fate{}, map[int]bool{}
	for i, r := range requests {
		if !r.Dropped() {
			continue
		}
		f := fate{BeforeTrigger: r.End < rec.Facts[trigger].At, BeforeDeletions: true, TimedOut: r.Error == recording.Timeout}
		f.Prompt = r.End-r.Start < eventSlack
		var peer string
		switch front {
		case "":
			peer = f.followPort(r, epoch, made, unanswered[r.Port])
			unanswered[r.Port] = peer != "" && f.NotConnected && r.Error != recording.Refused
		case "balancer":
			a := o.balanced[r.Seq]
			peer, f.NoPod, f.NotConnected, f.Answered = a.peer, a.outcome == "no-pod", a.outcome == "not-connected", a.outcome == "answered"
		default:
			peer, f.Stale = pairByTime(requests, perRequest, i)
		}
		if logged := o.taken[r.Seq]; logged != "" {
			peer, f.Taken, f.Stale, f.NoPod = logged, true, false, false
		}
		for address, pod := range o.pods {
			deleted := !pod.deleted.IsZero() && pod.deleted.Before(epoch.Add(r.End+eventSlack))
			f.BeforeDeletions = f.BeforeDeletions && !deleted
			if address == peer {
				f.Pod, f.Old, f.Deleted, f.Killed = pod.name, pod.old, deleted, pod.killed
				f.KeptLate = front == "" && r.Reused && deleted && pod.deleted.Before(epoch.Add(r.Start))
			}
		}
		fates[r.Seq] = f
	}
	return fates
}

// eventSlack is how far the time of a conntrack or watch event may be from its request's, as both are stamped in user space on a busy machine.
// A source port comes round again only after thousands of connections, so it can be generous.
const eventSlack = 500 * time.Millisecond

// followPort finds the conntrack entry of a request that went straight to a Service, and returns the pod's address.
// portUnanswered says that a pod left an earlier connection from the same port unanswered, as only such an entry is reused.
func (f *fate) followPort(r recording.Request, epoch time.Time, made []connection, portUnanswered bool) string {
	f.NotConnected, f.Taken, f.Answered = r.Stage == recording.Connecting, r.Stage >= recording.Reading, r.Stage == recording.Answered
	opened, ended := epoch.Add(r.Start-r.ConnectionAge-eventSlack), epoch.Add(r.End+eventSlack)
	var own []string
	var earlier string
	for _, c := range made {
		switch {
		case c.port != r.Port || c.at.After(ended):
		case c.at.After(opened):
			own = append(own, c.peer)
		default:
			earlier = c.peer
		}
	}
	switch own = slices.Compact(own); {
	case len(own) == 1:
		return own[0]
	case len(own) > 1, r.Port == 0, !f.NotConnected:
	case earlier != "" && portUnanswered:
		f.Stale = true
		return earlier
	default:
		f.NoPod = true // kube-proxy's rule for an empty Service rejects a connection before it has an entry
	}
	return ""
}

// connectionsByRequest lists, for each request, where the connections went that a proxy made between its start and the next one's.
func connectionsByRequest(requests []recording.Request, epoch time.Time, proxy string, made []connection) [][]string {
	peers := make([][]string, len(requests))
	for _, c := range made {
		next := sort.Search(len(requests), func(i int) bool { return epoch.Add(requests[i].Start).After(c.at) })
		if next > 0 && c.source == proxy {
			peers[next-1] = append(peers[next-1], c.peer)
		}
	}
	return peers
}

// pairByTime is for nginx, which does not log its source ports. It makes one connection for each request, so the times are
// trusted where they show just that, up to two good requests on each side. A dropped one with no new entry followed an old one.
func pairByTime(requests []recording.Request, peers [][]string, i int) (peer string, stale bool) {
	for _, step := range []int{-1, 1} {
		for j, good := i, 0; good < 2; j += step {
			if j < 0 || j >= len(requests) || len(peers[j]) > 1 || len(peers[j]) == 0 && !requests[j].Dropped() {
				return "", false
			}
			if !requests[j].Dropped() {
				good++
			}
		}
	}
	if len(peers[i]) == 1 {
		return peers[i][0], false
	}
	// An old entry leads to a pod that has gone, so the failure is never prompt. An empty Service's is.
	return "", requests[i].End-requests[i].Start > eventSlack
}

package cause

import (
	"slices"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// The variants in which the origin of the stale route is known.
const ProxyKeptAddresses, EarlierRollout Variant = "proxy-kept-addresses", "earlier-rollout"

// staleRoute: a stale NAT entry or load balancer target sent traffic to a pod that had long gone.
var staleRoute = cause{
	name: "stale-route",
	inRun: func(a *analysis, d *path.Drop) strength {
		switch {
		case d.StaleNAT, d.PortUse == path.RepeatedPort, a.LeftByEarlierRollout(d) && a.PredatesTrigger(d):
			return certain
		case a.Proxy.KeptOldAddresses && d.MayBeProxyError() && d.End >= a.FirstStop-a.Slack:
			return certain
		case !d.MetSilence() && !a.MayBeStale(d), d.Reached != nil && d.Start < d.Reached.Gone:
			return ruledOut
		case !a.EarlierStops && d.Start < a.FirstStop, (a.StaleRate == 0 || d.PortUse == path.FreshPort) && a.mayBeRace(d):
			return ruledOut
		case d.Class.Before > 0 && a.EarlierStops && a.StaleRate > 0 && !a.mayBeRace(d):
			return plausible
		}
		return possible
	},
	seen: func(a *analysis, d *path.Drop, _ *candidate) bool {
		return d.StaleNAT || a.Proxy.KeptOldAddresses && d.Class.PodsCleared
	},
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		return []Clue{
			symptomClue(d, path.Silence, "a route to an address that no pod has"),
			clue(d.StaleNAT, "the kernel sent it by a NAT entry from an earlier connection", ""),
			clue(d.PortUse == path.RepeatedPort, "an earlier connection from its source port went unanswered", ""),
			against(d.PortUse == path.FreshPort, "no earlier connection from its source port went unanswered"),
			clue(a.EarlierStops || d.Start > a.FirstStop, "pods had stopped before it was sent", "no pod had stopped before it was sent"),
			against(a.mayBeRace(d), "routes may still have led to a pod that had just stopped"),
		}
	},
	explain: func(a *analysis, f *Finding) {
		if a.Proxy.KeptOldAddresses {
			f.Variant = ProxyKeptAddresses
			f.addf("Requests began to fail as the old pods stopped, and nearly all still failed with %s ready (%s). "+
				"service/%s is headless, so that fits a proxy that looked the pods' addresses up once and kept them.",
				words.Count(a.ReadyAt(a.Steady.To), "new pod"), f.Drops.errors(), a.Workload.Service)
			return
		}
		f.addf("%s got no answer at times when no stopping pod explains it.", words.Count(len(f.Drops), "new connection"))
		if confirmed := f.Drops.Count(func(d *Drop) bool { return d.StaleNAT }); confirmed > 0 {
			f.addf("The kernel sent %s of them by NAT entries left from earlier connections.", words.Number(confirmed))
		}
		if repeated := f.Drops.Count(func(d *Drop) bool { return d.PortUse == path.RepeatedPort }); repeated > 0 {
			f.addf("%s of them came from the source port of an earlier one that got none.", words.Number(repeated))
		}
		if a.EarlierStops {
			f.Variant = EarlierRollout
			f.addf("Pods stopped shortly before this run, and a connection to a dead pod leaves its NAT entry for 2 minutes.")
		} else {
			f.addf("That fits a NAT entry, or a load balancer's target, that still points at a pod that has gone.")
		}
	},
}

// followEntry gives a drop that followed a NAT entry the pod of the connection that left it.
func followEntry(d *path.Drop, matches []match, earlier []Drop) []match {
	if d.PortUse != path.RepeatedPort || matches[0].cause != &staleRoute {
		return matches
	}
	followed := match{&staleRoute, nil, certain}
	if first := earlier[d.EntryLeftBy]; first.Confidence == Exact || first.Confidence == Likely {
		followed.pod = first.Pods[0]
	}
	return []match{followed}
}

func (a *analysis) mayBeRace(d *path.Drop) bool {
	stopped, _ := a.candidatesInScope(&endpointRace, d)
	return slices.ContainsFunc(stopped, func(p *candidate) bool { return endpointRace.inPod(a, d, p) != ruledOut })
}

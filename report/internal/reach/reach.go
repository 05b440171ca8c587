// Package reach weighs the evidence that a run's good answers came from the workload's pods.
package reach

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

const (
	Shown   = "shown"
	Assumed = "assumed"
	Refuted = "refuted"
)

// fewestAnswers is how many answers it takes to refute reach, so that one with a wrong time decides nothing.
const fewestAnswers = 3

// Judge returns the state, and the evidence in words. Evidence against reach outweighs evidence for it: a cached
// answer can name a pod, and load that reached the pods before the rollout can miss them later.
func Judge(run *timeline.Run) (state, evidence string) {
	odd := findOddAnswers(run)
	switch {
	case run.End.Abort == recording.LoadMissedPods:
		return Refuted, describeMiss(run)
	case run.WithNoPod >= fewestAnswers:
		return Refuted, fmt.Sprintf("%s came while service/%s was empty and no pod was serving, so something else gave them. %s",
			words.Count(run.WithNoPod, "good answer"), run.Workload.Service, cmp.Or(redirectAdvice(run), fallbackAdvice))
	case odd.foreign:
		return Refuted, odd.String() + " " + fallbackAdvice
	case odd.count > 0:
		return Assumed, odd.String() + " If they are a proxy's fallback page, they hide drops: --expect-body would count them."
	}
	if evidence := describeProof(run); evidence != "" {
		return Shown, evidence
	}
	return Assumed, describeDoubt(run)
}

const fallbackAdvice = "If that is a proxy's fallback page or cache, pass --expect-body with text that only the application sends, " +
	"or a --path that is not cached. Otherwise check --url and --service."

func describeProof(run *timeline.Run) string {
	routed := slices.ContainsFunc(run.Pods, func(pod *timeline.Pod) bool { return len(pod.Routed) > 0 })
	switch {
	case run.Total.Sent == run.Total.Dropped:
		return ""
	case run.ByAddress > 0:
		return "The connections of " + words.Count(run.ByAddress, "good answer") + " are known to have ended at its pods."
	case run.ByName > 0:
		return words.Count(run.ByName, "good answer") + " named its pods in the pod header."
	case roseWithLoad(run.Counters):
		return fmt.Sprintf("Its pods received %.0f TCP segments a second under load, and %.0f at rest.", stats.Mean(run.Counters.Load), stats.Mean(run.Counters.Rest))
	case run.Load.Route == recording.Direct && routed && (run.Foreign == 0 || len(run.Load.Limits) == 0):
		return "Load went to " + cmp.Or(run.Load.Via, "its Service") + ", whose endpoints are its pods."
	}
	return ""
}

// roseWithLoad requires a tenth of a TCP segment for each answer. One request takes 1 to 6, so a share of the load is enough.
// On busy pods the rise must also be a quarter of the rate without load, which other traffic seldom adds by chance.
func roseWithLoad(c *recording.Counters) bool {
	if c == nil || len(c.Load) < 2 || len(c.Rest) < 2 || c.Answers == 0 {
		return false
	}
	low := slices.Sorted(slices.Values(c.Load))[len(c.Load)/4]
	return low-c.RestHigh() >= max(c.Answers/10, c.RestHigh()/4, 1)
}

func describeMiss(run *timeline.Run) string {
	c := cmp.Or(run.Counters, &recording.Counters{})
	return fmt.Sprintf("While %.0f good answers came a second, its pods received %.0f TCP segments a second, and %.0f at rest. %s",
		c.Answers, stats.Mean(c.Load), stats.Mean(c.Rest), cmp.Or(redirectAdvice(run),
			"Something else answers, such as another server, a static page or a cache: check --url, --service, --host and --path. "+
				"If the pods are to get traffic only later, pass --witness off."))
}

func describeDoubt(run *timeline.Run) string {
	why := "The pods' counters were not read."
	switch c := run.Counters; {
	case run.Total.Sent == run.Total.Dropped:
		return "No answer was good."
	case c == nil:
	case c.Read == 0 && c.Problem != "":
		why = "The pods' counters were not read: " + c.Problem + "."
	case len(c.Load) < 2:
		why = "The rollout began before the pods' counters had been read."
	case c.Read < c.Pods:
		why = fmt.Sprintf("The counters of only %d of %d pods were read (%s).", c.Read, c.Pods, c.Problem)
	default:
		why = fmt.Sprintf("The pods received %.0f TCP segments a second at rest and %.0f under load, which settles nothing: raise --rate.",
			stats.Mean(c.Rest), stats.Mean(c.Load))
	}
	return why + " " + cmp.Or(redirectAdvice(run), "If the application names its pod in a header, --pod-header would show it.")
}

// redirectAdvice is empty unless most good answers were redirects.
func redirectAdvice(run *timeline.Run) string {
	var location string
	for _, index := range slices.Sorted(maps.Keys(run.Senders)) {
		location = cmp.Or(location, run.Senders[index].Redirect)
	}
	to, err := url.Parse(location)
	if 2*run.Redirects <= run.Total.Sent-run.Total.Dropped || location == "" || err != nil || len(run.Load.Targets) == 0 {
		return ""
	}
	flag := "--url " + shellescape.Quote(location)
	if from, err := url.Parse(run.Load.Targets[0].URL); err == nil && from.Scheme == to.Scheme && from.Host == to.Host {
		flag = "--path " + shellescape.Quote(to.RequestURI())
	}
	return fmt.Sprintf("The answers were redirects (%d) to %s, which load does not follow by itself: to follow them, pass %s.",
		run.RedirectStatus, location, flag)
}

// Limits says where the load could reach only some pods, or did not take the users' path.
func Limits(run *timeline.Run) []string {
	limits := slices.Clone(run.Load.Limits)
	if run.Foreign > 0 {
		limits = append(limits, fmt.Sprintf("service/%s also has %s of other workloads, which took a share of the load.",
			run.Workload.Service, words.Count(run.Foreign, "ready endpoint")))
	}
	return limits
}

const (
	// minUsual is how many answers of a target it takes, before the rollout and after it, to know what is usual.
	minUsual = 20
	// sizeSteps is how many steps of 5% a size may be from a usual one, and still be usual.
	sizeSteps = 2
	// byChance is the p-value below which answers that came only during the rollout are not taken for merely rare ones.
	byChance = 0.001
)

// oddAnswers are good answers during the rollout that were unlike both the old pods' before it and the new pods' after it,
// as when a proxy serves a fallback page for a failed request.
type oddAnswers struct {
	count      int
	difference string
	// foreign is set when they are too different to have come from a pod.
	foreign bool
}

func (o oddAnswers) String() string {
	return fmt.Sprintf("During the rollout, %s were unlike the usual ones before and after it, with %s.",
		words.Count(o.count, "good answer"), o.difference)
}

type targetAnswers struct {
	all timeline.FormCount
	// unnamed counts those with no pod header, and byHeaders all by Form.OtherHeaders.
	unnamed   timeline.FormCount
	byHeaders map[bool]*timeline.FormCount
	// statuses and sizes are the usual ones.
	statuses, sizes map[int]bool
}

// onlyInRollout reports whether a kind of answer began and ended with the rollout. Stale routes may cause a few afterwards.
func (t *targetAnswers) onlyInRollout(kind timeline.FormCount) bool {
	return kind.Before == 0 && 2*kind.After*t.all.During < kind.During*t.all.After
}

func (t *targetAnswers) hasOddHeaders(form timeline.Form) bool {
	return t.onlyInRollout(*t.byHeaders[form.OtherHeaders])
}

func (t *targetAnswers) hasOddContent(form timeline.Form) bool {
	for size := form.Size - sizeSteps; size <= form.Size+sizeSteps; size++ {
		if t.sizes[size] {
			return !t.statuses[form.Status]
		}
	}
	return true
}

func splitByTarget(forms map[timeline.Form]*timeline.FormCount) map[int]*targetAnswers {
	targets := map[int]*targetAnswers{}
	for form, count := range forms {
		t := targets[form.Target]
		if t == nil {
			t = &targetAnswers{byHeaders: map[bool]*timeline.FormCount{}, statuses: map[int]bool{}, sizes: map[int]bool{}}
			targets[form.Target] = t
		}
		if t.all.Add(*count); !form.Named {
			t.unnamed.Add(*count)
		}
		stats.Entry(t.byHeaders, form.OtherHeaders).Add(*count)
	}
	for form, count := range forms {
		if t := targets[form.Target]; count.Before+count.After > 0 && !t.hasOddHeaders(form) {
			t.statuses[form.Status], t.sizes[form.Size] = true, true
		}
	}
	return targets
}

func findOddAnswers(run *timeline.Run) oddAnswers {
	// A revision that came and went may have had answers of its own.
	if run.Load.ExpectsBody || len(run.Revisions) > 2 {
		return oddAnswers{}
	}
	var unnamed, otherServer, otherContent, all timeline.FormCount
	targets := splitByTarget(run.Forms)
	for form, count := range run.Forms {
		t := targets[form.Target]
		if t.all.Before < minUsual || t.all.After < minUsual {
			continue
		}
		switch all.Add(*count); {
		case form.Named:
		case t.onlyInRollout(t.unnamed):
			unnamed.Add(*count)
		case t.hasOddContent(form) && t.hasOddHeaders(form):
			otherServer.Add(*count)
		case t.hasOddContent(form):
			otherContent.Add(*count)
		}
	}
	// The old pods' answers show what is usual for the new ones only after a restart, when both run the same code.
	if run.Workload.Trigger != "restart" {
		all.Before = 0
	}
	switch {
	case unnamed.During >= fewestAnswers:
		return oddAnswers{unnamed.During, "no pod header", true}
	case otherServer.During >= fewestAnswers:
		return oddAnswers{otherServer.During, "other headers and another size or status", chanceOf(otherServer, all) < byChance}
	case otherContent.During >= fewestAnswers && chanceOf(otherContent, all) < byChance:
		return oddAnswers{otherContent.During, "another size or status", false}
	}
	return oddAnswers{}
}

// chanceOf is the binomial probability that so few of the odd answers would fall outside the rollout, were they spread evenly.
func chanceOf(odd, all timeline.FormCount) (chance float64) {
	outside := float64(all.Before+all.After) / float64(all.Before+all.During+all.After)
	total := float64(odd.During + odd.After)
	logTerm := total * math.Log1p(-outside)
	for i := range odd.After + 1 {
		chance += math.Exp(logTerm)
		logTerm += math.Log((total - float64(i)) / float64(i+1) * outside / (1 - outside))
	}
	return chance
}

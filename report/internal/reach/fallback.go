package reach

import (
	"fmt"
	"math"

	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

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

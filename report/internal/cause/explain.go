package cause

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Clue is one piece of evidence about a cause of a drop.
type Clue struct {
	For  bool
	Text string
}

// clue words a condition for when it holds and for when it does not. An empty text means that it then tells nothing.
func clue(holds bool, ifSo, ifNot string) Clue {
	if holds {
		return Clue{true, ifSo}
	}
	return Clue{false, ifNot}
}

// against is a clue that can only speak against a cause.
func against(holds bool, text string) Clue { return clue(!holds, "", text) }

// Assessment is how well one cause fits a drop, in the pod where it fits best.
type Assessment struct {
	Cause, Strength string
	Pod             *timeline.Pod
	Clues           []Clue

	strength strength
}

var strengthNames = [...]string{"ruled out", "possible", "plausible", "strong", "certain"}

// Assess weighs every cause of one drop again, and returns them with the strongest first.
func Assess(p *path.Path, d *Drop) (all []Assessment) {
	a := newAnalysis(p)
	for _, c := range causes {
		var found strength
		var pod *candidate
		if c.inRun != nil {
			found = c.inRun(a, d.Drop)
		} else {
			found, pod = a.bestPod(c, d.Drop)
		}
		assessment := Assessment{Cause: c.name, Strength: strengthNames[found], strength: found}
		clues := []Clue{{Text: "no pod can have had the request"}}
		if pod != nil {
			assessment.Pod = pod.Pod
		}
		if pod != nil || c.inRun != nil {
			clues = c.clues(a, d.Drop, pod)
		}
		if c.name == d.Cause {
			assessment.strength++ // the winner comes first in a tie
		}
		assessment.Clues = slices.DeleteFunc(clues, func(c Clue) bool { return c.Text == "" })
		all = append(all, assessment)
	}
	slices.SortStableFunc(all, func(a, b Assessment) int { return cmp.Compare(b.strength, a.strength) })
	return all
}

// bestPod returns the pod in which a cause is strongest or, among equals, has the most clues for it.
func (a *analysis) bestPod(c *cause, d *path.Drop) (best strength, pod *candidate) {
	most := 0
	for _, p := range a.candidatesFor(d) {
		found, supporting := c.inPod(a, d, p), 0
		for _, clue := range c.clues(a, d, p) {
			if clue.For {
				supporting++
			}
		}
		if pod == nil || found > best || found == best && supporting > most {
			best, pod, most = found, p, supporting
		}
	}
	return best, pod
}

// These clues are common to several causes.

func symptomClue(d *path.Drop, symptoms path.Symptom, what string) Clue {
	return clue(d.Is(symptoms), d.Error+" fits "+what, d.Error+" does not fit "+what)
}

func reachedClue(d *path.Drop) Clue {
	return clue(d.Reached != nil, "it is known to have gone to this pod", "")
}

func signalClue(d *path.Drop, p *candidate) Clue {
	if !p.Deleted.Happened() {
		return Clue{Text: "the pod was never deleted"}
	}
	return Clue{d.End >= p.Signalled.From, "it failed " + offset(d.End, p.SignalAt) + " the pod's stop signal"}
}

func askedClue(a *analysis, d *path.Drop, p *candidate) Clue {
	same := a.askedAndFailed(d, p)
	if !same && a.askedDirectly(d, p) != ruledOut {
		return Clue{}
	}
	return clue(same, "a direct request to the pod failed in the same way", "direct requests to the pod were good then")
}

// offset gives "40 ms after" or "1.2 s before".
func offset(t, event time.Duration) string {
	if t < event {
		return fmt.Sprint(words.Duration(event-t), " before")
	}
	return fmt.Sprint(words.Duration(t-event), " after")
}

package reach

import (
	"fmt"
	"math"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

const (
	// fewestUsual is how many answers of a target it takes, before the rollout and after it, to know what is usual.
	fewestUsual = 20
	// sizeSteps is how far from every usual size an odd one is: two steps of 5%.
	sizeSteps = 2
	// byChance is the highest probability with which a form that is merely rare would show during the rollout alone.
	byChance = 0.001
)

// oddAnswers are good answers during the rollout that were like neither the old pods' before it nor the new pods' after it.
// A proxy that serves a fallback page for a failed request gives those.
type oddAnswers struct {
	count      int
	difference string
	// foreign is set when no pod can be taken to have given them.
	foreign bool
}

func (o oddAnswers) String() string {
	return fmt.Sprintf("During the rollout, %s were unlike every answer before and after it, with %s.",
		words.Count(o.count, "good answer"), o.difference)
}

// usual is what one target's answers are like outside the rollout.
type usual struct {
	timeline.FormCount
	statuses, sizes     map[int]bool
	otherHeaders, named map[bool]bool
}

func (u *usual) hasSizeNear(size int) bool {
	for near := size - sizeSteps; near <= size+sizeSteps; near++ {
		if u.sizes[near] {
			return true
		}
	}
	return false
}

func findUsual(forms map[timeline.Form]*timeline.FormCount) map[int]*usual {
	byTarget := map[int]*usual{}
	for form, count := range forms {
		u := byTarget[form.Target]
		if u == nil {
			u = &usual{statuses: map[int]bool{}, sizes: map[int]bool{}, otherHeaders: map[bool]bool{}, named: map[bool]bool{}}
			byTarget[form.Target] = u
		}
		u.Before, u.During, u.After = u.Before+count.Before, u.During+count.During, u.After+count.After
		if count.Before+count.After > 0 {
			u.statuses[form.Status], u.sizes[form.Size], u.otherHeaders[form.OtherHeaders], u.named[form.Named] = true, true, true, true
		}
	}
	return byTarget
}

func findOddAnswers(run *timeline.Run) oddAnswers {
	// A revision that came and went may have had answers of its own.
	if run.Load.ExpectsBody || len(run.Revisions) > 2 {
		return oddAnswers{}
	}
	var unnamed, otherServer, otherContent, during, all int
	byTarget := findUsual(run.Forms)
	for form, count := range run.Forms {
		u := byTarget[form.Target]
		if u.Before < fewestUsual || u.After < fewestUsual {
			continue
		}
		during, all = during+count.During, all+count.Before+count.During+count.After
		switch newContent := !u.statuses[form.Status] || !u.hasSizeNear(form.Size); {
		case form.Named:
		case !u.named[false]:
			unnamed += count.During
		case newContent && !u.otherHeaders[form.OtherHeaders]:
			otherServer += count.During
		case newContent:
			otherContent += count.During
		}
	}
	unlikely := func(count int) bool {
		return count >= fewestAnswers && math.Pow(float64(during)/float64(all), float64(count)) < byChance
	}
	switch {
	case unnamed >= fewestAnswers:
		return oddAnswers{unnamed, "no pod header", true}
	case otherServer >= fewestAnswers:
		return oddAnswers{otherServer, "other headers and another size or status", unlikely(otherServer)}
	case unlikely(otherContent):
		return oddAnswers{otherContent, "another size or status", false}
	}
	return oddAnswers{}
}

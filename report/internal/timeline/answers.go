package timeline

import (
	"math"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/stats"
)

const (
	// routeLead is how long before the watch shows an endpoint a proxy may have begun to use it: five times watchDelay.
	routeLead = 500 * time.Millisecond
	// routeLag is how long routes commonly outlive an endpoint: kube-proxy's least sync period, and half as much again.
	routeLag  = 1500 * time.Millisecond
	mostForms = 1 << 14
)

// Answers sums up the evidence of which server gave the good answers.
type Answers struct {
	// ByName and ByAddress count those known to be from one of the workload's pods, by the pod header and by the peer's address.
	ByName, ByAddress int
	// Redirects counts those with a status of 3xx that has a Location, and RedirectStatus is the highest of their statuses.
	Redirects, RedirectStatus int
	// WithNoPod counts those that were asked for and given while the workload had no pod that could answer.
	WithNoPod int
	// Forms counts them by Form. It is nil if there are more than mostForms.
	Forms map[Form]*FormCount

	noPod []Span
	// rerouted is when the last old pod was gone, and routes had had time to drop it.
	rerouted time.Duration
}

// Form is what is known of a good answer without its content.
type Form struct {
	Target, Status int
	// Size is the body's, in steps of 5%.
	Size int
	// Named is set when it had the pod header, and OtherHeaders when its header names differed from the first answer's.
	Named, OtherHeaders bool
}

// FormCount counts answers before the trigger, until routes had dropped the last old pod, and after that.
type FormCount struct{ Before, During, After int }

func (c *FormCount) Add(other FormCount) {
	*c = FormCount{c.Before + other.Before, c.During + other.During, c.After + other.After}
}

func (r *Run) prepareAnswers() {
	r.Forms, r.rerouted = map[Form]*FormCount{}, r.Settled()
	for _, pod := range r.Pods {
		if pod.Old && pod.Deleted.Happened() {
			r.rerouted = max(r.rerouted, pod.Deleted.To+routeLag)
		}
	}
	r.findNoPodSpans()
}

// findNoPodSpans finds the parts of Empty in which no pod can have answered, even on a kept connection or by a late route.
func (r *Run) findNoPodSpans() {
	// If no Service was watched, it is not known which pods a proxy may use.
	if r.Workload == nil || r.Workload.Service == "" {
		return
	}
	mayAnswer := slices.Clone(r.Blind)
	for _, pod := range r.Pods {
		from := min(pod.FirstRouted.From, pod.firstReady)
		if !pod.New {
			from = -Never
		}
		if from < Never {
			mayAnswer = append(mayAnswer, Span{from - routeLead, min(pod.Exited.To, pod.Gone)})
		}
	}
	mayAnswer = merge(mayAnswer)
	for _, empty := range r.Empty {
		left := empty.Widen(-routeLead - r.Slack)
		for left.From < left.To {
			next, _ := Find(mayAnswer, left)
			if until := min(left.To, next.From-r.Slack); until > left.From {
				r.noPod = append(r.noPod, Span{left.From, until})
			}
			left.From = next.To + r.Slack
		}
	}
}

func (r *Run) countAnswer(request *recording.Request, pod *Pod) {
	switch {
	case pod != nil && pod.Name == request.Pod:
		r.ByName++
	case pod != nil:
		r.ByAddress++
	}
	if request.Status/100 == 3 && request.Status != 304 {
		r.Redirects, r.RedirectStatus = r.Redirects+1, max(r.RedirectStatus, request.Status)
	}
	span, found := Find(r.noPod, Span{request.Start, request.End})
	if found && span.From <= request.Start && request.End <= span.To && (pod == nil || pod.Exited.To < request.Start) {
		r.WithNoPod++
	}
	if r.Forms == nil || r.Workload == nil || r.Load.Route == recording.Direct {
		return
	}
	form := Form{
		Target: request.Target, Status: request.Status, Size: int(math.Log1p(float64(request.BytesIn)) / math.Log(1.05)),
		Named: request.Pod != "", OtherHeaders: request.Detail == recording.OtherHeaders,
	}
	count := stats.Entry(r.Forms, form)
	if len(r.Forms) > mostForms {
		r.Forms = nil
	}
	switch {
	case request.End < r.Trigger:
		count.Before++
	case request.Start < r.rerouted:
		count.During++
	default:
		count.After++
	}
}

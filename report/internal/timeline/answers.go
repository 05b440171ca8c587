package timeline

import (
	"math"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// routeLead is how long before the watch shows an endpoint a proxy may have begun to use it: five times watchDelay.
	routeLead = 500 * time.Millisecond
	// routeLag is how long routes commonly outlive an endpoint: kube-proxy's least sync period, and half as much again.
	routeLag = 1500 * time.Millisecond
	// mostForms bounds the memory for Forms.
	mostForms = 1 << 14
)

// Answers sums up what the good answers say of who gave them.
type Answers struct {
	// ByName and ByAddress count those known to be from one of the workload's pods, by the pod header and by the peer's address.
	ByName, ByAddress int
	// Redirects counts those with a status of 3xx that has a Location, and RedirectStatus is the highest of their statuses.
	Redirects, RedirectStatus int
	// Podless counts those that were asked for and given while the workload had no pod that could answer.
	Podless int
	// Forms counts them by their outward form. It is nil if there are too many forms.
	Forms map[Form]*FormCount

	podless []Span
	// rerouted is when the last old pod was gone, and routes had had time to drop it.
	rerouted time.Duration
}

// Form is what can be told of a good answer with no sight of its content.
type Form struct {
	Target, Status int
	// Size is the body's, in steps of 5%.
	Size int
	// Named is set when it had the pod header, and OtherHeaders when its header names differed from the first answer's.
	Named, OtherHeaders bool
}

// FormCount counts answers before the trigger, until routes had dropped the last old pod, and after that.
type FormCount struct{ Before, During, After int }

// Add adds other to c.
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
	r.findPodless()
}

// findPodless finds the parts of Empty in which no pod can have been serving an earlier connection or a late route.
func (r *Run) findPodless() {
	// Without a Service to watch, nothing says which pods the front may use.
	if r.Workload == nil || r.Workload.Service == "" {
		return
	}
	able := slices.Clone(r.Blind)
	for _, pod := range r.Pods {
		from := min(pod.FirstRouted.From, pod.firstReady)
		if !pod.New {
			from = -Never
		}
		if from < Never {
			able = append(able, Span{from - routeLead, min(pod.Exited.To, pod.Gone)})
		}
	}
	able = merge(able)
	for _, empty := range r.Empty {
		rest := empty.Widen(-routeLead - r.Slack)
		for rest.From < rest.To {
			next, _ := Find(able, rest)
			if until := min(rest.To, next.From-r.Slack); until > rest.From {
				r.podless = append(r.podless, Span{rest.From, until})
			}
			rest.From = next.To + r.Slack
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
	span, found := Find(r.podless, Span{request.Start, request.End})
	if found && span.From <= request.Start && request.End <= span.To && (pod == nil || pod.Exited.To < request.Start) {
		r.Podless++
	}
	if r.Forms != nil && r.Workload != nil && r.Load.Route != recording.Direct {
		r.countForm(request)
	}
}

func (r *Run) countForm(request *recording.Request) {
	form := Form{
		Target: request.Target, Status: request.Status, Size: int(math.Log1p(float64(request.BytesIn)) / math.Log(1.05)),
		Named: request.Pod != "", OtherHeaders: request.Detail == recording.OtherHeaders,
	}
	count := r.Forms[form]
	if count == nil {
		count = &FormCount{}
		if r.Forms[form] = count; len(r.Forms) > mostForms {
			r.Forms = nil
		}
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

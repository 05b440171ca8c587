package fakerun

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Spread is how a Large run's drops are distributed in time.
type Spread string

// With Even and Bursts, a tenth of the requests are dropped.
const (
	// Clean is load alone, with no drop.
	Clean Spread = "clean"
	// Even has five kinds of error at random, from the trigger to the end.
	Even Spread = "even"
	// Bursts has routes that outlive each pod by a minute, as behind a slow load balancer.
	Bursts Spread = "bursts"
)

const (
	largeLength  = 500 * time.Second
	largeTrigger = 20 * time.Second
	largeTimeout = 2 * time.Second
	// Pods are replaced a quarter at a time, as a Deployment does by default, so a drop has many candidate pods.
	waves     = 4
	waveEvery = 110 * time.Second
	waveTakes = 5 * time.Second
	// These count from an old pod's deletion.
	closesAfter = 40 * time.Millisecond
	exitsAfter  = 10 * time.Second
	routedFor   = 62500 * time.Millisecond
)

// Large describes a long rollout of pods with two containers, with direct checks, on both lanes.
type Large struct {
	Requests, Pods int
	Drops          Spread
	// Known gives each request the address of its pod.
	Known bool
	// Proxied puts a proxy in front, whose errors each fit more causes.
	Proxied bool
}

// Write streams the recording, with requests in the order in which they finish.
func (l Large) Write(out io.Writer) error {
	header := Run{LoadOnly: l.Drops == Clean}.header()
	header.Load.Rate, header.Load.Connections = float64(l.Requests)/largeLength.Seconds(), "both"
	header.Load.ResponseTimeout = largeTimeout
	if l.Proxied {
		header.Load.Route = recording.Proxied
	}
	w := recording.NewWriter(out, header)
	if l.Drops != Clean {
		l.writeRollout(w)
	}
	l.writeRequests(w)
	w.Fact(recording.Fact{At: largeLength + largeTimeout, End: &recording.End{}})
	return w.Flush()
}

func (l Large) deletion(i int) time.Duration {
	wave, place := i*waves/l.Pods, i*waves%l.Pods
	return largeTrigger + 5*time.Second + time.Duration(wave)*waveEvery + waveTakes*time.Duration(place)/time.Duration(l.Pods)
}

// address returns the IP of pod i. The old pods are numbered first, and then the new.
func address(i int) string { return fmt.Sprintf("10.244.%d.%d", i/250, i%250+2) }

func (l Large) writeRollout(w *recording.Writer) {
	const ms = time.Millisecond
	small := Run{Pods: l.Pods}
	w.Fact(small.status(0, 1, l.Pods))
	w.Fact(recording.Fact{At: largeTrigger, Trigger: &recording.Trigger{}})
	w.Fact(small.status(largeTrigger, 2, 0))
	for i := range l.Pods {
		pod := func(at time.Duration, age string, number int, state recording.Pod) {
			fact := small.pod(at, age, i, state)
			fact.Pod.IPs = []string{address(number)}
			fact.Pod.Spec.Containers = append(fact.Pod.Spec.Containers, recording.ContainerSpec{Name: "helper", Ports: []int{9000}})
			w.Fact(fact)
		}
		check := func(at time.Duration, age, failure string) {
			for _, port := range []int{80, 9000} {
				w.Fact(recording.Fact{At: at, Check: &recording.Check{Pod: uid(age, i), Port: port, Took: ms, Error: failure}})
			}
		}
		at := l.deletion(i)
		pod(0, "old", i, recording.Pod{Ready: true})
		w.Fact(endpoint(0, uid("old", i), true))

		pod(at-4*time.Second, "new", l.Pods+i, recording.Pod{})
		check(at-3*time.Second, "new", recording.Refused)
		check(at-2025*ms, "new", recording.Refused)
		check(at-2*time.Second, "new", "")
		check(at-200*ms, "new", "")
		pod(at-100*ms, "new", l.Pods+i, recording.Pod{Ready: true})
		w.Fact(endpoint(at-100*ms, uid("new", i), true))

		pod(at, "old", i, recording.Pod{Ready: true, Deleting: true})
		w.Fact(endpoint(at+20*ms, uid("old", i), false))
		check(at+closesAfter-25*ms, "old", "")
		for after := closesAfter; after < exitsAfter; after += time.Second {
			check(at+after, "old", recording.Refused)
		}
		check(at+exitsAfter, "old", recording.Timeout)
		pod(at+exitsAfter+500*ms, "old", i, recording.Pod{Deleting: true})
		pod(at+exitsAfter+time.Second, "old", i, recording.Pod{Deleting: true, Gone: true})
	}
	w.Fact(small.status(l.deletion(l.Pods-1)+time.Second, 2, l.Pods))
}

func (l Large) writeRequests(w *recording.Writer) {
	random := rand.New(rand.NewPCG(1, 2))
	var waiting []recording.Request
	for seq := range l.Requests {
		due := largeLength / time.Duration(l.Requests) * time.Duration(seq)
		r := recording.Request{
			Seq: uint64(seq), Due: due, Start: due + time.Duration(random.IntN(300))*time.Microsecond,
			Lane: recording.Lane(seq % 2), Stage: recording.Answered, Status: 200, BytesIn: 615,
		}
		r.End = r.Start + time.Duration(500+2000*random.ExpFloat64())*time.Microsecond
		if r.Reused = r.Lane == recording.ReuseLane; r.Reused {
			r.ConnectionAge = due % (3 * time.Second)
		}
		pod := l.route(&r, random)
		if l.Known {
			r.Peer = address(pod)
		}
		late := r.Error == recording.Timeout
		if l.Proxied && late {
			r.Error, r.Status, r.Stage = "http-504", 504, recording.Answered
		} else if l.Proxied && r.Error == recording.Refused {
			r.Error, r.Status, r.Stage = "http-502", 502, recording.Answered
		}
		for len(waiting) > 0 && waiting[0].End <= due {
			w.Request(waiting[0])
			waiting = waiting[1:]
		}
		if late {
			waiting = append(waiting, r)
		} else {
			w.Request(r)
		}
	}
	for _, r := range waiting {
		w.Request(r)
	}
}

// route picks the pod of a request, and decides whether the request fails.
func (l Large) route(r *recording.Request, random *rand.Rand) (pod int) {
	pod = random.IntN(l.Pods)
	since := r.Start - l.deletion(pod) - closesAfter
	// A wave's dead pods should get a fifth of the requests, and are a quarter of the picks, so 4 in 5 of those fail.
	if l.Drops == Bursts && since > 0 && since < routedFor && random.IntN(5) > 0 {
		if since < exitsAfter {
			fail(r, recording.Refused)
		} else {
			fail(r, recording.Timeout)
		}
		return pod
	}
	if l.Drops == Even && r.Due >= largeTrigger && random.Float64() < 0.1*largeLength.Seconds()/(largeLength-largeTrigger).Seconds() {
		failures := [...]string{recording.Refused, recording.Timeout, recording.EOF, "http-500", "http-503"}
		fail(r, failures[random.IntN(len(failures))])
	}
	if since > 0 {
		pod += l.Pods
	}
	return pod
}

func fail(r *recording.Request, failure string) {
	r.Error, r.Detail, r.Status, r.BytesIn = failure, "the request ended with "+failure, 0, 0
	switch failure {
	case recording.Timeout:
		r.End = r.Start + largeTimeout
		fallthrough
	case recording.Refused:
		r.Stage, r.Reused, r.ConnectionAge = recording.Connecting, false, 0
	case recording.EOF:
		r.Stage = recording.Waiting
	case "http-500":
		r.Status = 500
	default:
		r.Status = 503
	}
}

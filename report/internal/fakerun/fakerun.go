// Package fakerun writes made-up recordings for tests.
package fakerun

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Hostile is text that would become markup, a link or a terminal command in any format that failed to escape it.
const Hostile = "</script></pre><img src=data:, onerror=document.title='pwned'>]]><b>&amp;</b> \x1b[31m\x1b]0;x\a\u009b2J\u202e\r\n" +
	"# **bold** _it_ ~~gone~~ `code` ``` [link](x) ![image](y) | cell | http://127.0.0.1/ www.example.invalid a@example.invalid \\"

const (
	trigger = 3 * time.Second
	// Every is the time from one pod's replacement to the next.
	Every = 2 * time.Second
	// race is how long requests still reach a deleted pod.
	race = 250 * time.Millisecond
)

// Run describes a recording. Its zero value is a clean rollout of 3 pods at 100 requests a second.
type Run struct {
	Pods, Rate int
	// Text is added to every name and message.
	Text string
	// Race drops the requests that follow each deletion. Half of them name their pod.
	Race bool
	// Blind disconnects the watch around the last deletion.
	Blind bool
	// Noise is the share of requests, from the trigger on, that fail for no reason.
	Noise float64
	// Stall is the reason for which the first new pod never becomes ready.
	Stall                   string
	LoadOnly, DeadBase, Cut bool
	Budget                  recording.Budget
}

func (r Run) Record(t testing.TB) *recording.Recording {
	t.Helper()
	r.Pods, r.Rate = cmp.Or(r.Pods, 3), cmp.Or(r.Rate, 100)
	length := trigger + time.Duration(r.Pods+3)*Every
	var end recording.End
	var file bytes.Buffer
	w := recording.NewWriter(&file, r.header())
	switch {
	case r.LoadOnly:
	case r.DeadBase:
		r.writeStart(w)
		length, end.Abort = trigger, recording.DeadBaseline
	case r.Stall != "":
		r.writeStart(w)
		r.writeTrigger(w)
		w.Fact(r.pod(trigger, "new", 0, recording.Pod{}))
		end = recording.End{Stall: r.Stall, Message: "Back-off pulling image" + r.Text}
	default:
		r.writeStart(w)
		r.writeTrigger(w)
		r.writeReplacements(w)
	}
	r.writeRequests(w, length)
	w.Fact(recording.Fact{Note: &recording.Note{Text: "A note" + r.Text}})
	if !r.Cut {
		w.Fact(recording.Fact{At: length, End: &end})
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return Read(t, &file)
}

func Read(t testing.TB, file *bytes.Buffer) *recording.Recording {
	t.Helper()
	rec, err := recording.Read(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

func (r Run) header() recording.Header {
	header := recording.Header{
		Started: time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC), Name: "shop" + r.Text, Budget: r.Budget,
		Load: recording.Load{
			Protocol: "http", Targets: []recording.Target{{Method: "GET", URL: "http://127.0.0.1/#" + r.Text}}, Rate: float64(r.Rate),
			Connections: "new", ResponseTimeout: time.Second, From: "local", Route: recording.Direct,
		},
	}
	if !r.LoadOnly {
		header.Workload = &recording.Workload{Namespace: "shop" + r.Text, Kind: "Deployment", Name: "web" + r.Text, Service: "web", Trigger: "restart" + r.Text}
	}
	return header
}

func uid(age string, i int) string { return fmt.Sprintf("%s-%d", age, i) }

func (r Run) name(age string, i int) string { return "web" + r.Text + "-" + uid(age, i) }

func deletion(i int) time.Duration { return trigger + time.Second + time.Duration(i)*Every }

func (r Run) pod(at time.Duration, age string, i int, pod recording.Pod) recording.Fact {
	container := "app" + r.Text
	pod.UID, pod.Name, pod.Node = uid(age, i), r.name(age, i), "node"+r.Text
	pod.Spec = &recording.PodSpec{Grace: 30 * time.Second, Port: 80, Containers: []recording.ContainerSpec{{Name: container, Ports: []int{80}}}}
	pod.Containers = []recording.ContainerState{{Name: container, Running: pod.Ready}}
	if pod.Deleting && !pod.Ready {
		pod.Containers[0].Exit = &recording.Exit{}
	}
	return recording.Fact{At: at, Initial: at == 0, Pod: &pod}
}

func endpoint(at time.Duration, uid string, ready bool) recording.Fact {
	return recording.Fact{At: at, Initial: at == 0, Endpoint: &recording.Endpoint{Pod: uid, Ready: ready}}
}

func (r Run) status(at time.Duration, template, updated int) recording.Fact {
	return recording.Fact{At: at, Initial: at == 0, Status: &recording.Status{
		Template: template, Revision: fmt.Sprint("rev-", template, r.Text), Images: []string{fmt.Sprint("web:", template, r.Text)},
		Desired: r.Pods, Updated: updated, Available: r.Pods, Complete: updated == r.Pods, Strategy: "RollingUpdate",
	}}
}

func (r Run) writeStart(w *recording.Writer) {
	w.Fact(r.status(0, 1, r.Pods))
	for i := range r.Pods {
		w.Fact(r.pod(0, "old", i, recording.Pod{Ready: true}))
		w.Fact(endpoint(0, uid("old", i), true))
	}
}

func (r Run) writeTrigger(w *recording.Writer) {
	w.Fact(recording.Fact{At: trigger, Trigger: &recording.Trigger{}})
	w.Fact(r.status(trigger, 2, 0))
	w.Fact(recording.Fact{At: trigger + 300*time.Millisecond, Event: &recording.Event{
		Pod: uid("new", 0), Object: "pod", Reason: "BackOff" + r.Text, Message: "Not yet" + r.Text, Warning: true,
	}})
}

func (r Run) writeReplacements(w *recording.Writer) {
	const ms = time.Millisecond
	for i := range r.Pods {
		at := deletion(i)
		w.Fact(r.pod(at-time.Second, "new", i, recording.Pod{}))
		w.Fact(r.pod(at-100*ms, "new", i, recording.Pod{Ready: true}))
		w.Fact(endpoint(at-100*ms, uid("new", i), true))
		w.Fact(r.pod(at, "old", i, recording.Pod{Ready: true, Deleting: true}))
		w.Fact(endpoint(at+50*ms, uid("old", i), false))
		w.Fact(r.pod(at+400*ms, "old", i, recording.Pod{Deleting: true}))
		w.Fact(r.pod(at+900*ms, "old", i, recording.Pod{Deleting: true, Gone: true}))
	}
	last := deletion(r.Pods - 1)
	w.Fact(r.status(last+100*ms, 2, r.Pods))
	if r.Blind {
		w.Fact(recording.Fact{At: last + 300*ms, Gap: &recording.Gap{From: last - 50*ms, Resource: "pods"}})
	}
}

func (r Run) writeRequests(w *recording.Writer, length time.Duration) {
	random := rand.New(rand.NewPCG(1, 2))
	interval := time.Second / time.Duration(r.Rate)
	for seq := range uint64(length / interval) {
		due := time.Duration(seq) * interval
		request := recording.Request{
			Seq: seq, Due: due, Start: due, End: due + time.Duration(1000+random.IntN(4000))*time.Microsecond,
			Stage: recording.Answered, Status: 200,
		}
		pod := int((due - deletion(0)) / Every)
		racing := r.Race && due > deletion(pod)+20*time.Millisecond && due < deletion(pod)+race && pod >= 0 && pod < r.Pods
		switch {
		case r.DeadBase || racing:
			request.Stage, request.Status, request.Error, request.Detail = recording.Connecting, 0, recording.Refused, "connection refused"+r.Text
			if racing && seq%2 == 0 {
				request.Pod = r.name("old", pod)
			}
		case due >= trigger && random.Float64() < r.Noise:
			request.Status = 500 + random.IntN(8)
			request.Error, request.Detail = fmt.Sprint("http-", request.Status, r.Text), "an error page"+r.Text
		}
		w.Request(request)
	}
}

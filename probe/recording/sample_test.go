package recording

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// contents is everything that a recording holds.
type contents struct {
	Header   Header
	Facts    []Fact
	Requests []Request
}

func contentsOf(t interface{ Fatal(...any) }, rec *Recording) contents {
	got := contents{Header: rec.Header, Facts: rec.Facts}
	if err := rec.EachRequest(func(r Request) { got.Requests = append(got.Requests, r) }); err != nil {
		t.Fatal(err)
	}
	return got
}

func (c contents) diff(got contents) string { return cmp.Diff(c, got, cmpopts.EquateEmpty()) }

// encode writes two sets of chunks, so that a cut can fall between them.
func (c contents) encode(t testing.TB) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, c.Header)
	for half := range 2 {
		for _, request := range c.Requests[half*len(c.Requests)/2 : (half+1)*len(c.Requests)/2] {
			w.Request(request)
		}
		for _, fact := range c.Facts[half*len(c.Facts)/2 : (half+1)*len(c.Facts)/2] {
			w.Fact(fact)
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	return file.Bytes()
}

// sample is what testdata/version1.rec holds, with every field of that version set.
// Users keep recordings, so that file is never written again: a new version gets a file of its own.
func sample() contents {
	const ms, s = time.Millisecond, time.Second
	probe := func(kind string, port int) *Probe {
		return &Probe{Kind: kind, Port: port, Delay: s, Period: 2 * s, Failures: 3}
	}
	return contents{
		Header: Header{
			Started: time.Date(2026, 3, 4, 5, 6, 7, 8, time.UTC), Tool: "v0.1.0", Name: "café",
			Load: Load{
				Protocol: "http", Targets: []Target{{Method: "GET", URL: "http://web/"}, {Method: "PUT", URL: "http://web/?k=REDACTED", HasBody: true}},
				Rate: 200.5, Connections: "both", ResponseTimeout: 5 * s, From: "cluster", Route: Direct, Via: "service/web:80",
			},
			Workload: &Workload{
				Context: "lab", Namespace: "shop", Kind: "Deployment", Name: "web", Trigger: "restart", Kubernetes: "v1.34.3",
				Service: "front", Headless: true, PublishesNotReady: true,
			},
			Budget: Budget{
				MaxDropped: new(1), MaxDroppedRatio: new(0.01), MaxDroppedIn: map[string]int{Replace: 2},
				MaxOutage: s, MaxP99Ratio: 1.5, MaxRolloutTime: 60 * s,
			},
		},
		Facts: []Fact{
			{At: 1, Initial: true, Status: &Status{
				Template: 1, Revision: "r7", Images: []string{"web:1"}, Desired: 4, Updated: 3, Available: 2, Complete: true, Step: "1/2",
				Strategy: "RollingUpdate", MaxSurge: "25%", MaxUnavailable: "1", MinReady: 3 * s,
			}},
			{At: 2, Trigger: &Trigger{}},
			{At: 3, Pod: &Pod{
				UID: "u1", Name: "web-1", Revision: "r7", Node: "n1", IPs: []string{"10.0.0.1"},
				Ready: true, Deleting: true, Evicted: true, Gone: true, Grace: 20 * s,
				Containers: []ContainerState{{
					Name: "app", Running: true, Restarts: 2, Waiting: "CrashLoopBackOff",
					Exit: &Exit{Code: 143, Reason: "Error"}, LastExit: &Exit{Code: 137, Reason: "OOMKilled"},
				}},
				Spec: &PodSpec{Grace: 30 * s, Port: 8080, Containers: []ContainerSpec{{
					Name: "app", Image: "web:1", Program: "nginx", Ports: []int{8080}, Sidecar: true,
					PreStop:   &Hook{Kind: "exec", Sleep: 3 * s, DoesMore: true},
					Readiness: probe("http", 1), Liveness: probe("tcp", 2), Startup: probe("grpc", 3),
				}}},
			}},
			{At: 4, Endpoint: &Endpoint{Pod: "u1", Ready: true, Serving: true}},
			{At: 5, Event: &Event{Pod: "u1", Object: "pod/web-1", Reason: "Killing", Message: "Stopping", Warning: true, Age: 9 * s}},
			{At: 6, Check: &Check{Pod: "u1", Port: 8080, Took: ms, Asked: true, Error: Refused}},
			{At: 8, Gap: &Gap{From: 7, Resource: "pods", Reason: "expired"}},
			{At: 9, Sender: &Sender{Index: 1, Node: "n2", ClockError: 2 * ms, Software: "PHP/8"}},
			{At: 10, Note: &Note{Text: "A note."}},
			{At: 11, Turnover: &Turnover{Closed: 1, Cut: 2, Resent: 3, Reconnected: 4, Away: 9 * ms, LongestAway: 5 * ms, StillAway: 6}},
			{At: 9 * s, End: &End{Abort: Interrupted, Stall: ImagePull, Failed: true, Message: "why"}},
		},
		Requests: []Request{
			{
				Seq: 7, Due: 35 * ms, Start: 35*ms + time.Microsecond, End: 40 * ms, ConnectionAge: 12 * ms,
				Lane: ReuseLane, Stage: Reading, Reused: true, Status: 200, BytesIn: 300, BytesOut: 5,
				Target: 1, Source: 2, Error: Truncated, Detail: "EOF", Pod: "web-1", Peer: "10.0.0.1",
			},
			{Seq: 2, Due: 10 * ms, Start: 11 * ms, End: 50 * ms, Stage: Answered, Reused: true, Status: 204, Pod: "web-1"},
			{Seq: 8, Due: 40 * ms, Start: 40 * ms, End: 40 * ms, Unsent: true, Error: "out-of-ports"},
			{Seq: 1 << 40, Due: s, Start: s, End: 6 * s, Stage: Waiting, StaleNAT: true, Error: Timeout},
		},
	}
}

// sampleWithReach is what testdata/version1-reach.rec holds: the fields that were added to version 1, which older readers pass over.
func sampleWithReach() contents {
	c := sample()
	c.Header.Load.Limits, c.Header.Load.ExpectsBody, c.Header.Budget.RequireReach = []string{"A limit."}, true, true
	c.Facts = append([]Fact{
		{Status: &Status{Containers: []string{"app"}}},
		{Sender: &Sender{Redirect: "https://web/"}},
		{Counters: &Counters{Pods: 3, Read: 2, Rest: []float64{1, 2}, Load: []float64{30.5, 40}, Probes: 5, Answers: 10, Problem: "no shell"}},
		{Deleted: &Deleted{Object: "service/web"}},
	}, c.Facts...)
	return c
}

// sampleWithWorkloads is what testdata/version1-workloads.rec holds: a list of workloads, each with its kind described.
func sampleWithWorkloads() contents {
	c := sampleWithReach()
	c.Header.Workload.KindInfo = Kind{APIVersion: "apps/v1", Strategy: "strategy", Limits: "limits", Type: "Rolling", Excludes: "other", NoSurge: true}
	c.Header.Others = []*Workload{{Namespace: "shop", Kind: "DaemonSet", Name: "cache"}}
	c.Facts = append([]Fact{{Workload: 1, Status: &Status{Desired: 2}}}, c.Facts...)
	return c
}

// sampleVersion2 is what testdata/version2.rec holds: the inside view, access logs, and what else a release changed.
func sampleVersion2() contents {
	c := sampleWithWorkloads()
	c.Header.Load.Marker = "k3x9"
	c.Facts = append([]Fact{
		{Status: &Status{Labels: map[string]string{"app": "web"}}},
		{Pod: &Pod{Spec: &PodSpec{
			Gates: []string{"example.invalid/registered"}, Claims: []string{"data"}, HostPort: 80,
			Containers: []ContainerSpec{{Variables: []string{"SERVER_SHUTDOWN"}, Readiness: &Probe{Path: "/ready"}, PreStop: &Hook{OnlyStops: true}}},
		}}},
		{Sender: &Sender{Server: "nginx", RoundTrip: time.Millisecond, Address: "10.0.0.9"}},
		{Service: &Service{Name: "web", Selector: map[string]string{"app": "web"}, TargetPort: "http"}},
		{Autoscaler: &Autoscaler{Name: "web", Min: 2, Max: 5, Gone: true}},
		{Inside: &Inside{
			Pod: "u1", Container: "app", Since: 1, Listeners: []Listener{{Port: 8080, Queued: 2}}, Shell: true, Stopped: true, Problem: "why",
			Processes: []Process{{PID: 7, Parent: 1, First: true, Name: "python3", Runs: "gunicorn", Catches: 1 << 63, Ignores: 2, Blocks: 4}},
		}},
		{Accepted: &Accepted{Pod: "u1", Seqs: []uint64{7}}},
		{AccessLog: &AccessLog{Source: "a.log", Format: "nginx", Matched: 4, Upstreams: []Upstream{{"10.0.0.1", 1, 7}}, Problem: "why"}},
		{Logged: &Logged{Seq: 7, Attempts: []Attempt{{"10.0.0.1", Refused}}, NoBackend: true}},
	}, c.Facts...)
	c.Requests[0].Port, c.Requests[0].Author = 40000, "nginx"
	return c
}

func TestWorkloadsAreListedWithTheirKinds(t *testing.T) {
	workloads := sampleWithWorkloads().Header.Workloads()
	if len(workloads) != 2 || workloads[0].DescribeKind().Limits != "limits" || workloads[1].DescribeKind().Strategy != "updateStrategy" {
		t.Errorf("got %+v, want the first kind as recorded and the second from its name", workloads)
	}
	if alone := (Header{}); alone.Workloads() != nil || alone.Workload.DescribeKind() != (Kind{}) {
		t.Error("load that ran alone has a workload")
	}
}

func TestEachVersionStaysReadable(t *testing.T) {
	for file, want := range map[string]contents{
		"version1.rec": sample(), "version1-reach.rec": sampleWithReach(), "version1-workloads.rec": sampleWithWorkloads(),
		"version2.rec": sampleVersion2(),
	} {
		rec, err := Open("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		defer rec.Close()
		if diff := want.diff(contentsOf(t, rec)); diff != "" || rec.Cut || rec.Length != 9*time.Second {
			t.Errorf("%s: got Cut %t and Length %s, want a whole 9s (-want +got):\n%s", file, rec.Cut, rec.Length, diff)
		}
	}
}

// A field that is added later needs a stored sample of its own.
func TestSampleSetsEveryField(t *testing.T) {
	set := map[string]bool{}
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		switch v = reflect.Indirect(v); {
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				visit(v.Index(i))
			}
		case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
			for field, value := range v.Fields() {
				name := v.Type().Name() + "." + field.Name
				set[name] = set[name] || !value.IsZero()
				visit(value)
			}
		}
	}
	visit(reflect.ValueOf(sampleVersion2()))
	for name, isSet := range set {
		if !isSet {
			t.Errorf("the sample leaves %s unset", name)
		}
	}
}

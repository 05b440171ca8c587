//go:build accuracy

package clustertest

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

var rescore = flag.String("rescore", "", "score the recordings that an earlier run kept in this folder, with no new rollout")

// score counts drops. The truth is the pod that the kernel's connection tracking saw each connection go to.
type score struct {
	drops, withCause int
	// known counts the drops whose true pod is known, named those of them that name one pod, and right those that name the true one.
	known, named, right int
	// alone counts the known drops of the runs in which one pod stopped at a time.
	alone, aloneNamed int
}

func (s *score) add(other score) {
	*s = score{s.drops + other.drops, s.withCause + other.withCause, s.known + other.known, s.named + other.named,
		s.right + other.right, s.alone + other.alone, s.aloneNamed + other.aloneNamed}
}

func share(part, whole int) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%% of %d", 100*float64(part)/float64(whole), whole)
}

func (s score) row(name string) string {
	return fmt.Sprintf("| %s | %s | %s | %s | %s |\n", name, share(s.withCause, s.drops), share(s.named, s.known),
		share(s.right, s.named), share(s.aloneNamed, s.alone))
}

// accuracyCases are the catalog's broken examples. Those about stopping pods are also run with one pod stopping at a time.
func accuracyCases(t *testing.T) []*scenarios.Scenario {
	cases := slices.DeleteFunc(catalog(t), func(s *scenarios.Scenario) bool { return s.ExpectCause == "" })
	for _, s := range catalog(t) {
		if slices.Contains([]string{"endpoint-race", "keepalive-cut", "rejects-while-draining", "sidecar-order", "in-flight-cut"}, s.ExpectCause) {
			s.Name += ", spaced"
			s.Patch = "{spec: {minReadySeconds: 7, strategy: {rollingUpdate: {maxUnavailable: 0}}, template: {metadata: {annotations: {spaced: out}}}}}"
			cases = append(cases, s)
		}
	}
	return cases
}

func TestAccuracy(t *testing.T) {
	var mu sync.Mutex
	scores := map[string]score{}
	t.Run("runs", func(t *testing.T) {
		for _, s := range accuracyCases(t) {
			t.Run(s.Name, func(t *testing.T) {
				t.Parallel()
				path := filepath.Join(cmp.Or(*rescore, *keep, t.TempDir()), s.Name+".rec")
				if *rescore == "" {
					recordWithTruth(t, s, path)
				}
				result := scoreRecording(t, open(t, path))
				mu.Lock()
				defer mu.Unlock()
				scores[strings.Replace(s.Name, " broken", "", 1)] = result
			})
		}
	})

	var total score
	table := "| Example | Has a cause | Names one pod | That pod is right | Names one, stopping alone |\n| --- | ---: | ---: | ---: | ---: |\n"
	for _, name := range slices.Sorted(maps.Keys(scores)) {
		table += scores[name].row(name)
		// The example for unexplained has no cause in the workload, so finding none is right.
		if name != "unexplained" {
			total.add(scores[name])
		}
	}
	fmt.Print("\n", table, total.row("**all but unexplained**"), "\n")
	if total.right*100 < total.named*99 || total.withCause*100 < total.drops*95 || total.aloneNamed*100 < total.alone*90 || total.alone == 0 {
		t.Error("want 99% of the pods named right, a cause for 95% of the drops, and one pod named for 90% where one stops at a time")
	}
}

// recordWithTruth makes a recording in which each request's Peer is the pod that it really went to.
func recordWithTruth(t *testing.T, s *scenarios.Scenario, path string) {
	at := deployScenario(t, s)
	s.Record = path
	if s.Service == "" || strings.HasPrefix(s.Service, filepath.Base(s.Workload)+":") {
		runScenario(t, s) // the prober's own connections are in its node's conntrack
		return
	}
	node := at.kubectl("get", "pods", "-l", "app="+s.Service, "-o", "jsonpath={.items[0].spec.nodeName}")
	events := start(t, lab, "on", node, "conntrack", "-E", "-e", "NEW", "-o", "timestamp", "-b", "8000000", "-p", "tcp",
		"--orig-dst", at.field("svc/"+filepath.Base(s.Workload), ".spec.clusterIP"))
	runScenario(t, s)

	rec := open(t, path)
	peers := matchProxyConnections(t, rec, events.stdout.String())
	rewritten := rewrite(t, rec, func(r *recording.Request) { r.Peer = peers[r.Seq] })
	if err := os.WriteFile(path, rewritten, 0o600); err != nil {
		t.Fatal(err)
	}
}

var conntrackEvent = regexp.MustCompile(`\[(\d+)\.(\d+)\s*\].*\[UNREPLIED\] src=(\S+)`)

// matchProxyConnections pairs each request with the connection that the proxy made for it. It does
// so only where exactly one was made between that request and the next, and likewise for its neighbours.
func matchProxyConnections(t *testing.T, rec *recording.Recording, log string) map[uint64]string {
	var requests []recording.Request
	if err := rec.EachRequest(func(r recording.Request) { requests = append(requests, r) }); err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(requests, func(a, b recording.Request) int { return cmp.Compare(a.Start, b.Start) })
	made := make([][]string, len(requests))
	for _, match := range conntrackEvent.FindAllStringSubmatch(log, -1) {
		seconds, _ := strconv.ParseInt(match[1], 10, 64)
		micros, _ := strconv.ParseInt(match[2], 10, 64)
		next, _ := slices.BinarySearchFunc(requests, time.Unix(seconds, micros*1e3).Sub(rec.Header.Started),
			func(r recording.Request, at time.Duration) int { return cmp.Compare(r.Start, at) })
		if next > 0 {
			made[next-1] = append(made[next-1], match[3])
		}
	}
	peers := map[uint64]string{}
	for i := 1; i+1 < len(requests); i++ {
		if len(made[i-1]) == 1 && len(made[i]) == 1 && len(made[i+1]) == 1 {
			peers[requests[i].Seq] = made[i][0]
		}
	}
	return peers
}

func rewrite(t *testing.T, rec *recording.Recording, change func(*recording.Request)) []byte {
	var out bytes.Buffer
	writer := recording.NewWriter(&out, rec.Header)
	err := rec.EachRequest(func(r recording.Request) {
		change(&r)
		writer.Request(r)
	})
	for _, fact := range rec.Facts {
		writer.Fact(fact)
	}
	if err := errors.Join(err, writer.Flush()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// scoreRecording hides the truth, analyses what is left, and compares.
func scoreRecording(t *testing.T, rec *recording.Recording) (s score) {
	pods, truth := map[string]string{}, map[uint64]string{}
	for _, fact := range rec.Facts {
		for i := 0; fact.Pod != nil && i < len(fact.Pod.IPs); i++ {
			pods[fact.Pod.IPs[i]] = fact.Pod.Name
		}
	}
	hidden := rewrite(t, rec, func(r *recording.Request) {
		truth[r.Seq] = pods[r.Peer]
		r.Peer, r.Pod, r.StaleNAT = "", "", false
	})
	blind, err := recording.Read(bytes.NewReader(hidden), int64(len(hidden)))
	if err != nil {
		t.Fatal(err)
	}
	r, err := report.Analyze(blind)
	if err != nil {
		t.Fatal(err)
	}
	for _, drop := range r.Drops {
		if s.drops++; drop.Cause != "unexplained" {
			s.withCause++
		}
		if truth[drop.Seq] == "" {
			continue
		}
		if s.known++; drop.Pod != "" {
			s.named++
		}
		if drop.Pod == truth[drop.Seq] {
			s.right++
		} else if drop.Pod != "" {
			t.Logf("request %d went to %s: %+v", drop.Seq, truth[drop.Seq], drop)
		}
	}
	if stopsOneAtATime(r) {
		s.alone, s.aloneNamed = s.known, s.named
	}
	return s
}

// stopsOneAtATime holds for an example about stopping pods in which each was gone before the next was deleted.
func stopsOneAtATime(r *report.Report) bool {
	aboutStopping := []string{"endpoint-race", "in-flight-cut", "keepalive-cut", "grace-exceeded", "rejects-while-draining", "sidecar-order"}
	for i, a := range r.Pods {
		for _, b := range r.Pods[:i] {
			if a.Gone != nil && b.Gone != nil && *a.Deleted < *b.Gone && *b.Deleted < *a.Gone {
				return false
			}
		}
	}
	return slices.ContainsFunc(aboutStopping, func(cause string) bool { return strings.HasPrefix(r.Name, cause) })
}

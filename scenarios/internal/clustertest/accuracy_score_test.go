//go:build accuracy

package clustertest

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// ratio counts how often something held.
type ratio struct{ part, whole int }

func (r *ratio) count(held bool) {
	if r.whole++; held {
		r.part++
	}
}

func (r *ratio) add(other ratio) { r.part, r.whole = r.part+other.part, r.whole+other.whole }

func (r ratio) String() string {
	if r.whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%% of %d", 100*float64(r.part)/float64(r.whole), r.whole)
}

// score counts drops. Each ratio is of those whose truth is known.
type score struct {
	drops, noTruth   int
	cause, seenCause ratio
	named, podRight  ratio
	// falseFindings are those with over 2% of their run's drops.
	falseFindings []string
}

func (s *score) add(other score) {
	s.drops, s.noTruth = s.drops+other.drops, s.noTruth+other.noTruth
	s.cause.add(other.cause)
	s.seenCause.add(other.seenCause)
	s.named.add(other.named)
	s.podRight.add(other.podRight)
	s.falseFindings = append(s.falseFindings, other.falseFindings...)
}

const scoreHeading = `| Example | Drops | No truth | Cause right | Where seen | Names one pod | That pod is right | False findings | Drops after the patch |
| --- | ---: | ---: | ---: | ---: | ---: | ---: | --- | ---: |
`

func (s score) row(name, after string) string {
	return fmt.Sprintf("| %s | %d | %d | %s | %s | %s | %s | %s | %s |\n",
		name, s.drops, s.noTruth, s.cause, s.seenCause, s.named, s.podRight, strings.Join(s.falseFindings, ", "), after)
}

// scoreReport compares each drop with the truth, and logs those that differ.
func scoreReport(t *testing.T, r *report.Report, truth outcome) (s score) {
	if len(r.Drops) != len(truth.Fates) {
		t.Errorf("the report lists %d drops of %d", len(r.Drops), len(truth.Fates))
	}
	seen, byFinding := map[string]bool{}, map[string]*ratio{}
	for _, finding := range r.Findings {
		seen[finding.Cause], byFinding[finding.Cause] = finding.Basis == "seen", new(ratio)
	}
	for _, drop := range r.Drops {
		f := truth.Fates[drop.Seq]
		cause := trueCause(truth.Injected, f)
		if s.drops++; cause == "" {
			s.noTruth++
		} else {
			s.cause.count(drop.Cause == cause)
			byFinding[drop.Cause].count(drop.Cause == cause)
			if seen[drop.Cause] {
				s.seenCause.count(drop.Cause == cause)
			}
		}
		wrongPod := false
		if f.Pod != "" {
			s.named.count(drop.Pod != "")
		}
		if drop.Pod != "" && (f.Pod != "" || f.NoPod) {
			wrongPod = drop.Pod != f.Pod
			s.podRight.count(!wrongPod)
		}
		if wrongPod || cause != "" && drop.Cause != cause {
			t.Logf("request %d (%s): truth %s %s, answer %s %s", drop.Seq, drop.Error, cause, encode(t, f), drop.Cause, drop.Pod)
		}
	}
	for _, finding := range r.Findings {
		// A finding is false when most of its drops have another cause. unexplained claims none.
		right := byFinding[finding.Cause]
		if right.part*2 < right.whole && finding.Dropped*50 > s.drops && finding.Cause != "unexplained" {
			s.falseFindings = append(s.falseFindings, fmt.Sprintf("%s (%d)", finding.Cause, finding.Dropped))
		}
	}
	return s
}

// analyse gives the analysis what a user has by default: no conntrack, no pod header, and the access log only if asked.
func analyse(t *testing.T, rec *recording.Recording, withLog bool) *report.Report {
	var out bytes.Buffer
	header := rec.Header
	header.Name = ""
	writer := recording.NewWriter(&out, header)
	err := rec.EachRequest(func(r recording.Request) {
		r.Peer, r.Pod, r.StaleNAT = "", "", false
		writer.Request(r)
	})
	for _, fact := range rec.Facts {
		if withLog || fact.AccessLog == nil && fact.Logged == nil {
			writer.Fact(fact)
		}
	}
	if err := errors.Join(err, writer.Flush()); err != nil {
		t.Fatal(err)
	}
	blind, err := recording.Read(bytes.NewReader(out.Bytes()), int64(out.Len()))
	if err != nil {
		t.Fatal(err)
	}
	r, err := report.Analyze(blind)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

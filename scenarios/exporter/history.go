package exporter

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

// historyBytes limits the total size of the recordings that are kept. Reports and pages are made from them on request.
const historyBytes = 16 << 20

// history keeps the latest recordings of each target. Recordings of drops between rollouts have a limit of
// their own, so that a target that keeps failing does not evict its rollouts.
type history struct {
	perTarget int

	mu sync.Mutex
	// entries have the newest first.
	entries []*entry
	added   int
}

type entry struct {
	metrics.Identity
	ID      string
	Started time.Time
	Rollout bool
	Verdict report.Verdict
	Dropped int
	Causes  string
	file    []byte
}

// Path is the URL of the entry's timeline, relative to the landing page.
func (e *entry) Path() string { return "rollouts/" + e.ID + "/" }

func (h *history) add(id metrics.Identity, r *report.Report, file []byte) *entry {
	var causes []string
	for _, finding := range r.Findings {
		causes = append(causes, finding.Cause)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.added++
	added := &entry{
		Identity: id, Started: r.Started, Rollout: r.OfRollout(), Verdict: r.Verdict, Dropped: r.Requests.Dropped,
		Causes: strings.Join(causes, ", "), file: file,
		// The time keeps a link from before a restart of the exporter from leading to another rollout.
		ID: fmt.Sprintf("%s-%d", r.Started.Format("20060102-150405"), h.added),
	}
	alike, size := 0, 0
	h.entries = slices.DeleteFunc(slices.Insert(h.entries, 0, added), func(e *entry) bool {
		if e.Identity == id && e.Rollout == added.Rollout {
			if alike++; alike > h.perTarget {
				return true
			}
		}
		size += len(e.file)
		return size > historyBytes
	})
	return added
}

func (h *history) list() []*entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.entries)
}

package exporter

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

//go:embed landing.html
var landingText string

var landing = template.Must(template.New("").Parse(landingText))

// newServer serves only what is in memory. No request reaches the cluster or a target.
func (e *Exporter) newServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 20}))
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "Healthy.\n") })
	mux.HandleFunc("GET /-/ready", e.serveReady)
	mux.HandleFunc("GET /{$}", e.serveLanding)
	mux.HandleFunc("GET /rollouts/{id}/recording.rec", func(w http.ResponseWriter, request *http.Request) {
		if kept := e.findEntry(w, request); kept != nil {
			w.Header().Set("Content-Disposition", `attachment; filename="`+kept.ID+`.rec"`)
			send(w, "application/octet-stream", kept.file, nil)
		}
	})
	// Making a report takes CPU from the load, so only one is made at a time.
	busy := semaphore.NewWeighted(1)
	mux.HandleFunc("GET /rollouts/{id}/report.json", e.serveReport(busy, "application/json", (*report.Report).WriteJSON))
	mux.HandleFunc("GET /rollouts/{id}/{$}", e.serveReport(busy, "text/html; charset=utf-8",
		func(r *report.Report, w io.Writer) error { return r.Alone().WriteHTML(w) }))
	return &http.Server{
		Handler: mux, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
	}
}

// send answers with the content, or with err if making the content failed.
func send(w http.ResponseWriter, contentType string, content []byte, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(content)
}

// findEntry returns the entry that the request names. If that is no longer kept, it answers 404 and returns nil.
func (e *Exporter) findEntry(w http.ResponseWriter, request *http.Request) *entry {
	for _, kept := range e.history.list() {
		if kept.ID == request.PathValue("id") {
			return kept
		}
	}
	http.Error(w, "No such rollout is kept. The landing page lists those that are.", http.StatusNotFound)
	return nil
}

func (e *Exporter) serveReport(busy *semaphore.Weighted, contentType string, write func(*report.Report, io.Writer) error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		kept := e.findEntry(w, request)
		if kept == nil || busy.Acquire(request.Context(), 1) != nil {
			return
		}
		var content bytes.Buffer
		r, err := analyze(kept.file)
		if err == nil {
			err = write(r, &content)
		}
		busy.Release(1)
		send(w, contentType, content.Bytes(), err)
	}
}

type targetView struct {
	metrics.Identity
	probe.Condition
}

func (e *Exporter) view() (targets []targetView, discovered bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, t := range e.targets {
		targets = append(targets, targetView{id, t.state()})
	}
	slices.SortFunc(targets, func(a, b targetView) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Scenario, b.Scenario))
	})
	return targets, e.discovered
}

// serveReady turns ready once every target has been tried, and stays ready, so that a failing target is still scraped.
func (e *Exporter) serveReady(w http.ResponseWriter, _ *http.Request) {
	targets, discovered := e.view()
	if !e.ready.Load() && (!discovered || slices.ContainsFunc(targets, func(t targetView) bool { return t.Problem == starting })) {
		http.Error(w, "Starting.", http.StatusServiceUnavailable)
		return
	}
	e.ready.Store(true)
	_, _ = io.WriteString(w, "Ready.\n")
}

func (e *Exporter) serveLanding(w http.ResponseWriter, _ *http.Request) {
	targets, _ := e.view()
	var content bytes.Buffer
	err := landing.Execute(&content, map[string]any{
		"Version": probe.Version(), "Targets": targets, "Entries": e.history.list(), "PerTarget": e.History, "MiB": historyBytes >> 20,
	})
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	send(w, "text/html; charset=utf-8", content.Bytes(), err)
}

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

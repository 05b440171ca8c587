package exporter

import (
	"bytes"
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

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
	mux.HandleFunc("GET /rollouts/{id}/recording.rec", e.kept(func(w http.ResponseWriter, _ *http.Request, kept *entry) {
		w.Header().Set("Content-Disposition", `attachment; filename="`+kept.ID+`.rec"`)
		send(w, "application/octet-stream", kept.file)
	}))
	// Making pages takes CPU from the load, so one is made at a time.
	turn := make(chan struct{}, 1)
	mux.HandleFunc("GET /rollouts/{id}/report.json", e.kept(analysed(turn, "application/json", (*report.Report).WriteJSON)))
	mux.HandleFunc("GET /rollouts/{id}/{$}", e.kept(analysed(turn, "text/html; charset=utf-8",
		func(r *report.Report, w io.Writer) error { return r.Alone().WriteHTML(w) })))
	return &http.Server{
		Handler: mux, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
	}
}

func send(w http.ResponseWriter, contentType string, content []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(content)
}

type entryHandler func(http.ResponseWriter, *http.Request, *entry)

func (e *Exporter) kept(serve entryHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		kept := e.history.find(request.PathValue("id"))
		if kept == nil {
			http.Error(w, "No such rollout is kept. The landing page lists those that are.", http.StatusNotFound)
			return
		}
		serve(w, request, kept)
	}
}

func analysed(turn chan struct{}, contentType string, write func(*report.Report, io.Writer) error) entryHandler {
	return func(w http.ResponseWriter, request *http.Request, kept *entry) {
		select {
		case turn <- struct{}{}:
		case <-request.Context().Done():
			return
		}
		var content bytes.Buffer
		r, err := analyze(kept.file)
		if err == nil {
			err = write(r, &content)
		}
		if <-turn; err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		send(w, contentType, content.Bytes())
	}
}

type targetView struct {
	metrics.Identity
	probe.Condition
}

func (e *Exporter) view() (targets []targetView, started bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, t := range e.targets {
		targets = append(targets, targetView{id, t.state()})
	}
	slices.SortFunc(targets, func(a, b targetView) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Scenario, b.Scenario))
	})
	return targets, e.started
}

// serveReady turns ready once every target has been tried, and stays so: a bad target must not stop the scrapes that tell of it.
func (e *Exporter) serveReady(w http.ResponseWriter, _ *http.Request) {
	targets, started := e.view()
	if !e.ready.Load() && (!started || slices.ContainsFunc(targets, func(t targetView) bool { return t.Problem == starting })) {
		http.Error(w, "Starting.", http.StatusServiceUnavailable)
		return
	}
	e.ready.Store(true)
	_, _ = io.WriteString(w, "Ready.\n")
}

func (e *Exporter) serveLanding(w http.ResponseWriter, _ *http.Request) {
	targets, _ := e.view()
	var content bytes.Buffer
	if err := landing.Execute(&content, map[string]any{
		"Version": probe.Version(), "Targets": targets, "Entries": e.history.list(), "PerTarget": e.History, "MiB": historyBytes >> 20,
	}); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	send(w, "text/html; charset=utf-8", content.Bytes())
}

// Package exporter probes workloads continuously, and serves what their rollouts cost as Prometheus metrics.
package exporter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/exporter-toolkit/web"
	"github.com/robfig/cron/v3"
	"golang.org/x/sync/semaphore"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

// Exporter probes targets and serves their metrics. Start from Default, and run it once.
type Exporter struct {
	// Read returns the targets that are given by name or in files. It is called again on each reload, and may be nil.
	Read func() ([]*scenarios.Scenario, error)
	// Selector, if set, adds the workloads with these labels, each probed as Selected says.
	Selector string
	Selected scenarios.Scenario
	// Cluster returns the cluster of a kubeconfig context, as for a scenarios.Runner. It may be nil.
	Cluster func(context string) probe.Cluster
	// Drill is a cron schedule on which each workload is restarted. Without it nothing is changed.
	Drill string
	// History is how many rollouts of each target the landing page keeps.
	History int
	// ListenAddress and WebConfig are --web.listen-address and --web.config.file.
	ListenAddress, WebConfig string
	Log                      *slog.Logger

	registry  *prometheus.Registry
	reloaded  prometheus.Gauge
	schedule  cron.Schedule
	selection *probe.Selection
	history   *history
	running   sync.WaitGroup
	// drilling is held while a drill runs, so that there is one at a time.
	drilling *semaphore.Weighted

	named    []targetSpec
	selected map[string]*targetSpec
	// targets is written by Run's goroutine only, and read by others under mu.
	mu      sync.Mutex
	targets map[metrics.Identity]*target
	// discovered is set once the selector has been tried.
	discovered bool
	ready      atomic.Bool
}

// Default returns an exporter with every flag's default, and no target.
func Default() *Exporter {
	selected := scenarios.Default()
	// A rollout in production may well take longer than a pipeline would wait.
	selected.Rate, selected.Timeout = 20, time.Hour
	return &Exporter{Selected: selected, History: 10, ListenAddress: fmt.Sprint(":", probe.ExporterPort), Log: slog.Default()}
}

// Check validates the exporter's own settings. It reads no target and asks no cluster.
func (e *Exporter) Check() (err error) {
	if e.History < 1 || e.History > 1000 {
		return fmt.Errorf("--history cannot be %d: give 1 to 1000", e.History)
	}
	if e.Drill != "" {
		if e.schedule, err = cron.ParseStandard(e.Drill); err == nil && e.schedule.Next(time.Now()).IsZero() {
			err = errors.New("that day never comes")
		}
		if err != nil {
			return fmt.Errorf("--drill cannot be %q (%w): write a cron schedule, such as '0 10 * * 1-5' or '@every 6h'", e.Drill, err)
		}
	}
	if err := web.Validate(e.WebConfig); err != nil {
		return fmt.Errorf("--web.config.file cannot be used (%w): correct it as for other exporters", err)
	}
	return nil
}

// configure reads and validates the targets, without asking the cluster.
func (e *Exporter) configure() (err error) {
	if err := e.Check(); err != nil {
		return err
	}
	if e.named, err = e.readNamed(); err != nil {
		return err
	}
	if e.selected = map[string]*targetSpec{}; e.Selector != "" {
		e.selection, err = probe.NewSelection(e.Selected.Cluster(e.Cluster), e.Selector, e.Selected.Options)
	} else if len(e.named) == 0 {
		err = errors.New("there is nothing to probe: name a workload such as deploy/web, a scenario file, or pass --selector")
	}
	return err
}

// Prepare checks every target against its cluster as it is now, and changes nothing.
func (e *Exporter) Prepare(ctx context.Context) (plans []*probe.Plan, err error) {
	if err := e.configure(); err != nil {
		return nil, err
	}
	if err := e.discover(ctx); err != nil {
		return nil, err
	}
	for _, w := range e.wanted() {
		plan, err := w.monitor.Prepare(ctx)
		if err != nil {
			return nil, err
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

// Run probes and serves until ctx ends. It reads the named targets again on each signal from reload.
// A target that fails shows in the log and the metrics, and does not make Run fail.
func (e *Exporter) Run(ctx context.Context, reload <-chan os.Signal) error {
	if err := e.configure(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", e.ListenAddress)
	if err != nil {
		return fmt.Errorf("cannot serve (%w): pass --web.listen-address with a free HOST:PORT", err)
	}
	e.setUp()
	server, served := e.newServer(), make(chan error, 1)
	defer func() { _ = server.Close() }()
	go func() { served <- web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &e.WebConfig}, e.Log) }()

	ctx, stop := context.WithCancel(ctx)
	defer e.running.Wait()
	defer stop()
	if e.selection != nil {
		e.reconcile(ctx, false) // start the named targets without waiting for the selector's list
	}
	var lastError string
	for ticks := time.Tick(discoverEvery); ; {
		err := e.discover(ctx)
		if err != nil && err.Error() != lastError && ctx.Err() == nil {
			e.Log.Warn("The selector's workloads cannot be listed", "why", err)
		}
		lastError = fmt.Sprint(err)
		e.reconcile(ctx, true)
		select {
		case <-ticks:
		case <-reload:
			e.reload()
		case err := <-served:
			return fmt.Errorf("the web server stopped: %w", err)
		case <-ctx.Done():
			return nil
		}
	}
}

func (e *Exporter) setUp() {
	e.registry, e.history, e.targets = prometheus.NewRegistry(), &history{perTarget: e.History}, map[metrics.Identity]*target{}
	e.drilling = semaphore.NewWeighted(1)
	e.reloaded = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "rollprobe_config_last_reload_successful", Help: "Whether the files were good when they were last read.",
	})
	e.reloaded.Set(1)
	e.registry.MustRegister(e.reloaded, metrics.BuildInfo(), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

func (e *Exporter) reload() {
	named, err := e.readNamed()
	if err != nil {
		e.Log.Error("The scenario files are invalid, so the old targets stay", "why", err)
		e.reloaded.Set(0)
		return
	}
	e.named = named
	e.Log.Info("The files were read again", "targets", len(named))
	e.reloaded.Set(1)
}

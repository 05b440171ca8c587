package clustertest

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

var keep = flag.String("keep", "", "keep the catalog's recordings in this folder")

func catalog(t *testing.T) []*scenarios.Scenario {
	t.Helper()
	all, err := scenarios.Read(filepath.Join(root, "scenarios/catalog"))
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// deployScenario deploys a scenario's manifests, and unlike a suite does not wait for their removal.
func deployScenario(t *testing.T, s *scenarios.Scenario) fixture {
	t.Helper()
	cluster, remove, err := s.Setup.Deploy(t.Context(), probe.Cluster{}, s.Options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { go func() { _ = remove() }() })
	s.Setup, s.Namespace, s.From = probe.Setup{}, cluster.Namespace, "local"
	deployed := fixture{t, cluster.Namespace}
	deployed.awaitRoutes()
	return deployed
}

// runScenario runs a deployed scenario through the library, and checks that it did as it expects.
func runScenario(t *testing.T, s *scenarios.Scenario) {
	t.Helper()
	suite, err := new(scenarios.Runner).Run(t.Context(), []*scenarios.Scenario{s})
	if err != nil {
		t.Fatal(err)
	}
	if suite.Verdict != report.Pass {
		var text strings.Builder
		_ = suite.WriteText(&text, false)
		t.Error(text.String())
	}
}

func TestCatalog(t *testing.T) {
	t.Parallel()
	all := catalog(t)
	if !full {
		// The other causes are tested on their stored recordings.
		sample := []string{"keepalive-cut-grpc broken", "keepalive-cut-h2c broken", "keepalive-cut-websocket broken"}
		all = slices.DeleteFunc(all, func(s *scenarios.Scenario) bool { return !slices.Contains(sample, s.Name) })
		if len(all) != len(sample) {
			t.Fatalf("the catalog has %d of %q", len(all), sample)
		}
	}
	for _, s := range all {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			deployScenario(t, s)
			if *keep != "" && !strings.HasSuffix(s.Name, "fixed") {
				s.Record = *keep + string(os.PathSeparator)
			}
			// Most users may not read conntrack, so the diagnosis must hold without it.
			s.NoConntrack = true
			runScenario(t, s)
		})
	}
}

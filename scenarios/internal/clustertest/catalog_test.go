package clustertest

import (
	"flag"
	"os"
	"path/filepath"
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

// stage deploys a scenario's manifests, and unlike a suite does not wait for their removal.
func stage(t *testing.T, s *scenarios.Scenario) site {
	t.Helper()
	cluster, remove, err := s.Setup.Deploy(t.Context(), probe.Cluster{}, s.Options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { go func() { _ = remove() }() })
	s.Setup, s.Namespace, s.From = probe.Setup{}, cluster.Namespace, "local"
	staged := site{t, cluster.Namespace}
	staged.awaitRoutes()
	return staged
}

// play runs a staged scenario through the library, and checks that it did as it expects.
func play(t *testing.T, s *scenarios.Scenario) {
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
	for _, s := range catalog(t) {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			stage(t, s)
			if *keep != "" && !strings.HasSuffix(s.Name, "fixed") {
				s.Record = *keep + string(os.PathSeparator)
			}
			// Most users may not read conntrack, so the diagnosis must hold without it.
			s.NoConntrack = true
			play(t, s)
		})
	}
}

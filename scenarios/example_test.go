package scenarios_test

import (
	"context"
	"log"
	"os"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

// This gates on a rollout from Go. In a test, use t.Context and t.Fatal.
func ExampleRunner() {
	scenario := scenarios.Default()
	scenario.Workload, scenario.Namespace = "deploy/web", "staging"
	// Load comes from this process. For an agent, set scenario.Agent.Binary to a Linux build of rollprobe.
	scenario.URL = "https://web.staging.example/health"

	suite, err := new(scenarios.Runner).Run(context.Background(), []*scenarios.Scenario{&scenario})
	if err != nil {
		log.Fatal(err)
	}
	if suite.Verdict != report.Pass {
		_ = suite.WriteText(os.Stderr, false)
		log.Fatal(suite.Cases[0].Summary)
	}
}

package cause

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Risk is a cause that a spec invites.
type Risk struct{ Cause, Text string }

// Risks lists what can be seen without a rollout.
func Risks(kind string, status recording.Status, spec recording.PodSpec) []Risk {
	if len(spec.Containers) == 0 {
		return nil
	}
	var risks []Risk
	add := func(c *cause, format string, args ...any) {
		risks = append(risks, Risk{c.name, fmt.Sprintf(format, args...)})
	}
	server := spec.Server()
	if server.PreStop == nil && !server.Sidecar {
		add(&endpointRace, "Container %s has no preStop hook, so it is signalled while routes still lead to it.", server.Name)
	}
	if server.Readiness == nil && server.Startup == nil {
		instead := ""
		if server.Liveness != nil || status.MinReady > 0 {
			instead = " Neither a liveness probe nor minReadySeconds holds traffic back."
		}
		add(&notReady, "Container %s has no readiness probe, so it gets traffic as soon as it starts.%s", server.Name, instead)
	}
	if sleep := server.Sleep(); sleep > 0 && sleep >= spec.Grace {
		add(&graceExceeded, "The preStop sleep of %s spends the whole grace period of %s.", words.Duration(sleep), words.Duration(spec.Grace))
	}
	for _, other := range spec.Containers {
		if !other.Sidecar && other.Sleep() < server.Sleep() && (other.PreStop == nil || !other.PreStop.DoesMore) {
			add(&sidecarOrder, "Container %s is signalled before %s, which matters if %[2]s depends on it.", other.Name, server.Name)
		}
	}
	if allMayStop(kind, status) {
		add(&noEndpoints, "With %s and %s, the Service can be left with no ready pod.", words.Count(status.Desired, "replica"), describeStrategy(status))
	}
	return risks
}

func allMayStop(kind string, status recording.Status) bool {
	count, err := strconv.Atoi(status.MaxUnavailable)
	return status.Strategy == "Recreate" || kind == "StatefulSet" && status.Desired == 1 ||
		strings.HasPrefix(status.MaxUnavailable, "100%") || err == nil && count >= status.Desired
}

package advice

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Risks calls found for each cause that a spec makes likely. It needs no rollout.
func Risks(kind recording.Kind, status recording.Status, spec recording.PodSpec, found func(cause, text string)) {
	if len(spec.Containers) == 0 {
		return
	}
	server := spec.Server()
	if server.PreStop == nil && !server.Sidecar {
		found("endpoint-race", fmt.Sprintf("Container %s has no preStop hook, so it is signalled while routes still lead to it.", server.Name))
	}
	if server.Readiness == nil && server.Startup == nil {
		text := fmt.Sprintf("Container %s has no readiness probe, so it gets traffic as soon as it starts.", server.Name)
		if server.Liveness != nil || status.MinReady > 0 {
			text += " Neither a liveness probe nor minReadySeconds holds traffic back."
		}
		found("not-ready", text)
	}
	if sleep := server.Sleep(); sleep > 0 && sleep >= spec.Grace {
		found("grace-exceeded", fmt.Sprintf("The preStop sleep of %s spends the whole grace period of %s.", words.Duration(sleep), words.Duration(spec.Grace)))
	}
	for _, other := range spec.Containers {
		if !other.Sidecar && other.Sleep() < server.Sleep() && (other.PreStop == nil || !other.PreStop.DoesMore) {
			found("sidecar-order", fmt.Sprintf("Container %s is signalled before %s, which matters if %[2]s depends on it.", other.Name, server.Name))
		}
	}
	unavailable, err := strconv.Atoi(status.MaxUnavailable)
	allMayStop := status.Strategy == "Recreate" || strings.HasPrefix(status.MaxUnavailable, "100%") || err == nil && unavailable >= status.Desired
	if allMayStop || kind.NoSurge && status.Desired == 1 {
		found("no-endpoints", fmt.Sprintf("With %s, the Service can be left with no ready pod.", cause.DescribeCapacity(status)))
	}
}

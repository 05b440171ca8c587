package agent

import (
	"context"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

// Architectures lists those for which there is a program to copy in. It is empty when no node is known to have
// one of them: the agent then starts anywhere, and the error names the build that is missing.
func Architectures(ctx context.Context, client *cluster.Client, spec Spec) (found []string) {
	for _, machine := range slices.Sorted(maps.Keys(goArch)) {
		if _, err := findProgram(spec.Binary, machine); err == nil {
			found = append(found, goArch[machine])
		}
	}
	if len(found) == 0 || spec.NodeSelector[core.LabelArchStable] != "" {
		return nil
	}
	nodes, err := client.CoreV1().Nodes().List(ctx,
		meta.ListOptions{LabelSelector: core.LabelArchStable + " in (" + strings.Join(found, ",") + ")", Limit: 1})
	if err == nil && len(nodes.Items) == 0 {
		return nil
	}
	return found
}

// affinity keeps the agent on nodes that its program runs on. Another image may bring a program of its own.
func (s Spec) affinity() *core.Affinity {
	if len(s.Architectures) == 0 {
		return nil
	}
	term := core.NodeSelectorTerm{MatchExpressions: []core.NodeSelectorRequirement{
		{Key: core.LabelArchStable, Operator: core.NodeSelectorOpIn, Values: s.Architectures},
	}}
	if s.Binary == "" && s.Image != "" && s.Image != DefaultImage {
		return &core.Affinity{NodeAffinity: &core.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []core.PreferredSchedulingTerm{{Weight: 100, Preference: term}},
		}}
	}
	return &core.Affinity{NodeAffinity: &core.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &core.NodeSelector{NodeSelectorTerms: []core.NodeSelectorTerm{term}},
	}}
}

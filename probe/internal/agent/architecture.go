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

// Architectures lists the CPU architectures for which there is a build to copy in. If no node has one of them
// it returns none, so that the agent starts anywhere and its error names the missing build.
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

// affinity keeps the agent on nodes that a build exists for. It is only a preference with a custom image, which may have its own.
func (s Spec) affinity() *core.Affinity {
	if len(s.Architectures) == 0 {
		return nil
	}
	term := core.NodeSelectorTerm{MatchExpressions: []core.NodeSelectorRequirement{
		{Key: core.LabelArchStable, Operator: core.NodeSelectorOpIn, Values: s.Architectures},
	}}
	nodes := &core.NodeAffinity{}
	if s.Binary == "" && s.Image != "" && s.Image != DefaultImage {
		nodes.PreferredDuringSchedulingIgnoredDuringExecution = []core.PreferredSchedulingTerm{{Weight: 100, Preference: term}}
	} else {
		nodes.RequiredDuringSchedulingIgnoredDuringExecution = &core.NodeSelector{NodeSelectorTerms: []core.NodeSelectorTerm{term}}
	}
	return &core.Affinity{NodeAffinity: nodes}
}

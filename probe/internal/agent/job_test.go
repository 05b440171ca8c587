package agent

import (
	"fmt"
	"testing"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestADefaultResourceGivesWayToOneThatIsGiven(t *testing.T) {
	memory := func(amount string) core.ResourceList {
		return core.ResourceList{core.ResourceMemory: resource.MustParse(amount)}
	}
	for want, spec := range map[string]Spec{
		"128Mi 512Mi": {}, "1Gi 1Gi": {Requests: memory("1Gi")}, "64Mi 64Mi": {Limits: memory("64Mi")}, "128Mi 2Gi": {Limits: memory("2Gi")},
	} {
		spec.Count = 1
		r := spec.job("a", true).Spec.Template.Spec.Containers[0].Resources
		if got := fmt.Sprint(r.Requests.Memory(), " ", r.Limits.Memory()); got != want {
			t.Errorf("request and limit = %s, want %s", got, want)
		}
	}
}

func TestOnlyACopiedProgramRulesNodesOut(t *testing.T) {
	for spec, required := range map[*Spec]bool{{Image: DefaultImage}: true, {Image: "own", Binary: "file"}: true, {Image: "own"}: false} {
		spec.Architectures = []string{"arm64"}
		nodes := spec.affinity().NodeAffinity
		if (nodes.RequiredDuringSchedulingIgnoredDuringExecution != nil) != required || (nodes.PreferredDuringSchedulingIgnoredDuringExecution == nil) != required {
			t.Errorf("%+v gives %v", spec, nodes)
		}
	}
}

package route

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// meshProxy matches the sidecars of Istio, Linkerd, Kuma, Consul and App Mesh. Other sidecars, such as a CI runner's, do not count.
var meshProxy = regexp.MustCompile(`^(istio-proxy|linkerd-proxy|kuma-sidecar|consul-dataplane|envoy(-sidecar)?)$`)

// OwnMeshProxies names the mesh sidecars of the pod that this process runs in, if that is in the client's namespace.
func OwnMeshProxies(ctx context.Context, client *cluster.Client) (names []string) {
	host, _ := os.Hostname() // with none, no pod is found
	pods, err := client.CoreV1().Pods(client.Namespace).List(ctx, meta.ListOptions{FieldSelector: "metadata.name=" + host})
	if err != nil || len(pods.Items) != 1 {
		return nil
	}
	for _, container := range workload.DescribePod(&pods.Items[0].Spec, intstr.IntOrString{}).Containers {
		if meshProxy.MatchString(container.Name) {
			names = append(names, container.Name)
		}
	}
	return names
}

// SidecarLimit warns that load crosses sidecars, if there are any.
func SidecarLimit(whose string, sidecars []string) []string {
	if len(sidecars) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The sidecar %s was injected into %s pod. A mesh's proxy may retry a failed request, and so hide a drop "+
		"that a client outside the mesh would get: turn injection off for that pod.", strings.Join(sidecars, ", "), whose)}
}

//go:build full

package clustertest

import (
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// nginx looks the name of its upstream up once, as it starts.
func TestAProxyPinnedToTheOldPods(t *testing.T) {
	t.Parallel()
	s := deploy(t, "deploy/php", "{spec: {replicas: 2}}", "php-fpm")
	s.kubectl("delete", "svc/php")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: php}, spec: {clusterIP: None, selector: {app: php}, ports: [{port: 9000}]}}")
	eventually(t, time.Minute, "the name to stand for both pods", func() bool {
		return len(s.readyEndpoints(core.Service{ObjectMeta: meta.ObjectMeta{Name: "php"}})) == 2
	})
	s.kubectl("apply", "-f", app("nginx-front"))
	s.kubectl("rollout", "status", "deploy/nginx")
	s.awaitRoutes()
	r := s.run("deploy/php", "--service", "nginx", "--settle-time", "1s", "--rate", "50").failsFor("stale-route")
	wantText(t, r.Findings[0].Fix, "Restart the proxy")
}

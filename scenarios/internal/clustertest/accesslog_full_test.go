//go:build full

package clustertest

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// frontOf runs nginx in a namespace of its own. It sends to the present pods, and to their Service once they all fail.
func frontOf(t *testing.T, podIPs []string, serviceIP string) fixture {
	options := probe.DefaultOptions()
	options.Workload = "deploy/front"
	config := fmt.Sprintf(`daemon off; user nobody nogroup; pid /tmp/nginx.pid; error_log stderr; events {}
		http { log_format up '$remote_addr - - [$time_local] "$request" $status $body_bytes_sent "-" "-" $upstream_addr $upstream_status';
		access_log /dev/stdout up; proxy_connect_timeout 500ms; upstream web { server %s:8080; server %s:80 backup max_fails=0; }
		server { listen 8080; location / { proxy_pass http://web; } } }`, strings.Join(podIPs, ":8080; server "), serviceIP)
	manifest := write(t, "front.yaml", fmt.Sprintf(`---
{apiVersion: v1, kind: ConfigMap, metadata: {name: front}, data: {nginx.conf: %q}}
---
{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {selector: {app: front}, ports: [{port: 80, targetPort: 8080}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: front}, spec: {replicas: 2, selector: {matchLabels: {app: front}}, template: {
  metadata: {labels: {app: front}}, spec: {volumes: [{name: app, configMap: {name: front}}], containers: [{name: nginx, image: "nginx:stable",
  command: [nginx, -c, /app/nginx.conf], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}, volumeMounts: [{name: app, mountPath: /app}]}]}}}}
`, config))
	cluster, remove, err := probe.Setup{Manifests: []string{manifest}}.Deploy(t.Context(), probe.Cluster{}, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = remove() })
	front := fixture{t, cluster.Namespace}
	front.awaitRoutes()
	return front
}

func logFacts(rec *recording.Recording) (logs []recording.AccessLog, logged map[uint64]recording.Logged) {
	logged = map[uint64]recording.Logged{}
	for _, fact := range rec.Facts {
		if fact.AccessLog != nil {
			logs = append(logs, *fact.AccessLog)
		} else if fact.Logged != nil {
			logged[fact.Logged.Seq] = *fact.Logged
		}
	}
	return logs, logged
}

func TestAccessLogOfAProxyInAnotherNamespace(t *testing.T) {
	t.Parallel()
	s := goServer(t, containerPatch("web", "args: [-work=300ms, -on-signal=exit]"))
	podIPs, serviceIP := strings.Fields(s.field("pods", ".items[*].status.podIP")), s.field("svc/web", ".spec.clusterIP")
	front := frontOf(t, podIPs, serviceIP)
	source, recorded := front.namespace+"/deployment/front", filepath.Join(t.TempDir(), "run.rec")
	// nginx retries a POST that it could not connect for, and not one that was cut.
	flags := []string{
		"deploy/web", "--url", "http://" + front.field("svc/front", ".spec.clusterIP") + "/?token=hush", "--method", "POST", "--rate", "30",
		"--as", "system:serviceaccount:" + s.namespace + ":rollprobe", "--record", recorded, "--access-log", source,
	}
	grant := func(more ...string) {
		must(t, must(t, "", append([]string{binary, "manifests", "rbac", "deploy/web", "-n", s.namespace}, more...)...), "kubectl", "apply", "-f", "-")
	}
	grant()
	s.run(flags...).refuses("pods/log", "manifests rbac --access-log "+source)
	s.run("deploy/web", "--access-log", "deploy/front").refuses("was not found", "NAMESPACE/deployment/front")
	grant("--access-log", source)
	<-s.run(flags...).ended

	rec := open(t, recorded)
	logs, logged := logFacts(rec)
	var sent, dropped, retried int
	if err := rec.EachRequest(func(r recording.Request) {
		found, has := logged[r.Seq]
		switch sent++; {
		case r.Error == "http-502":
			dropped++
			if !has || r.Author != "nginx" || r.Port == 0 {
				t.Errorf("the drop %+v has %+v in the log", r, found)
			}
		case has && !r.Dropped():
			retried++
		}
		if has && (len(found.Attempts) == 0 || !slices.Contains(append(podIPs, serviceIP), found.Attempts[0].Peer) || found.Attempts[0].Outcome == recording.Application) {
			t.Errorf("got %+v, want a failed attempt at one of %v", found, podIPs)
		}
	}); err != nil {
		t.Fatal(err)
	}
	if len(logs) != 1 || logs[0].Source != source || logs[0].Problem != "" || logs[0].Matched != sent || dropped == 0 {
		t.Fatalf("got %+v, for %d requests with %d dropped and %d retried", logs, sent, dropped, retried)
	}
	for _, ip := range podIPs {
		if !slices.ContainsFunc(logs[0].Upstreams, func(u recording.Upstream) bool { return u.Peer == ip && u.First < u.Last }) {
			t.Errorf("the pod at %s is not in %+v", ip, logs[0].Upstreams)
		}
	}
	if strings.Contains(encode(t, rec), "hush") {
		t.Error("a query value is in the recording")
	}
	t.Logf("%d requests, %d dropped, %d retried: %+v", sent, dropped, retried, logs[0])

	// Reading the pods' logs afterwards, or a copy that kubectl saved, gives the same facts.
	saved := write(t, "front.log", front.kubectl("logs", "-l", "app=front", "--tail=-1", "--prefix", "--timestamps"))
	for _, later := range []string{source, saved} {
		rec.Facts = nil
		if err := probe.AddAccessLogs(t.Context(), probe.Cluster{}, rec, later); err != nil {
			t.Fatal(err)
		}
		if again, same := logFacts(rec); again[0].Matched != sent || !reflect.DeepEqual(same, logged) {
			t.Errorf("%s: got %+v and %+v, want %+v", later, again, same, logged)
		}
	}
}

package clustertest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

// addFront deploys deploy/nginx before service/web, and returns its URL from outside the cluster.
func (s fixture) addFront() string {
	s.Helper()
	const locations = `location /redirect { return 301 https://shop.test/cart?token=hush; }
        location /static { return 200 "<html>We will be back soon. Thank you for your patience.</html>"; }
        location /fallback { proxy_pass http://web; proxy_connect_timeout 500ms; error_page 502 504 =200 /static; }
        location / { proxy_pass http://web; }`
	s.apply(regexp.MustCompile(`(?s)location / \{.*?\}`).ReplaceAllLiteralString(
		strings.Replace(read(s.T, app("nginx-front")), "image: nginx:stable", "image: nginx:stable\n          "+sleepThree, 1), locations))
	s.patch("svc/nginx", "{spec: {type: NodePort}}")
	s.kubectl("rollout", "status", "deploy/nginx")
	s.awaitRoutes()
	return "http://10.200.0.11:" + s.field("svc/nginx", ".spec.ports[0].nodePort")
}

func wantReach(t *testing.T, r *report.Report, state string, evidence ...string) {
	t.Helper()
	if wantText(t, r.Reach.Evidence, evidence...); r.Reach.State != state {
		t.Errorf("reach = %+v, want %s", r.Reach, state)
	}
}

// missesPods checks for refuted reach, and that the summary says so with each of texts.
func (p *process) missesPods(texts ...string) {
	p.t.Helper()
	r := p.gives(report.Inconclusive)
	if wantText(p.t, r.Summary, texts...); r.Reason != "load-missed-pods" || r.Reach.State != "refuted" {
		p.t.Errorf("reason = %s with reach %+v, want load-missed-pods", r.Reason, r.Reach)
	}
}

func TestLoadThatMissesThePodsRollsNothing(t *testing.T) {
	t.Parallel()
	s := goServer(t, abrupt)
	front, check := s.addFront(), s.unchanged("deploy/web")
	redirected := s.runOutside("deploy/web", "--url", front+"/redirect")
	redirected.missesPods("redirects (301)", "--url 'https://shop.test/cart?token=REDACTED'")
	wantText(t, redirected.stderr.String(), "witness", "TCP counters")
	s.runOutside("deploy/web", "--service", "nginx", "--path", "/static").missesPods("nothing was triggered", "--service")
	s.run("deploy/web", "--url", front+"/static", "--rate", "30").missesPods("nothing was triggered")
	// Load goes straight to web, another healthy server, so the nginx pods that are measured get none of it.
	s.run("deploy/nginx", "--service", "web").missesPods("deployment/nginx")
	check()
	// Only the server's own processes are left in a pod.
	processes := s.kubectl("exec", "deploy/web", "--", "sh", "-c", `for p in /proc/[0-9]*; do read -r line <$p/cmdline; echo "$line"; done`)
	if wantText(t, processes, "/bin/sample"); strings.Contains(processes, "left=") {
		t.Errorf("a shell was left in the pod:\n%s", processes)
	}
}

func TestThePlanSaysWhatTheLoadCannotSee(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	for _, c := range []struct{ spec, flags, want string }{
		{"internalTrafficPolicy: Local", "", "internalTrafficPolicy Local"},
		{"trafficDistribution: PreferClose", "", "trafficDistribution PreferClose"},
		{"sessionAffinity: ClientIP", "", "ClientIP affinity"},
		{"type: NodePort", "--via nodeport", "a node port is routed as internal traffic"},
		{"externalTrafficPolicy: Local", "--via nodeport --from local", "reaches only that node's pods"},
		{"type: LoadBalancer", "", "skips the load balancer"},
	} {
		arguments := append([]string{"deploy/web", "--dry-run"}, strings.Fields(c.flags)...)
		if before := s.runOutside(arguments[:2]...).exits(0); strings.Contains(before, c.want) {
			t.Errorf("%q is said with no %s", c.want, c.spec)
		}
		s.patch("svc/web", "{spec: {"+c.spec+"}}")
		wantText(t, s.runOutside(arguments...).exits(0), c.want)
	}
}

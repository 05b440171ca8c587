package probe

import (
	"fmt"
	"strings"
	"testing"

	networking "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"
)

func parseFlags(t *testing.T, flags string) Options {
	o := DefaultOptions()
	if err := o.FlagsOf("target").Parse(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	return o
}

func clusterWithIngress(t *testing.T) *fakeCluster {
	front, ingress := webService("front"), &networking.Ingress{}
	front.Spec.Selector, front.Spec.ClusterIPs = map[string]string{"app": "nginx"}, []string{"192.0.2.2"}
	if err := yaml.Unmarshal([]byte(`{metadata: {name: shop, namespace: shop}, status: {loadBalancer: {ingress: [{ip: 192.0.2.9}]}},
		spec: {tls: [{}], rules: [{host: shop.example, http: {paths: [{path: /cart, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`), ingress); err != nil {
		t.Fatal(err)
	}
	return newFakeCluster(t, readyPod("web-1-a"), webService("web"), front, ingress)
}

func TestRouteAndEvidenceFollowTheFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                       "direct service/web:80 http://web.shop.svc/ at 192.0.2.1:80: checks requests conntrack counters",
		"--no-conntrack --witness off":           "direct service/web:80 http://web.shop.svc/ at 192.0.2.1:80: checks",
		"--pod-checks off --pod-header X-Pod":    "direct service/web:80 http://web.shop.svc/ at 192.0.2.1:80: conntrack counters X-Pod",
		"--service svc/front":                    "proxied service/front:80 http://front.shop.svc/ at 192.0.2.2:80: checks requests counters",
		"--ingress shop":                         "proxied ingress/shop https://shop.example/cart at 192.0.2.9:443: counters",
		"--url http://192.0.2.1/":                "direct service/web:80 http://192.0.2.1/ at : checks requests conntrack counters",
		"--url http://a.example --pod-checks on": "unknown  http://a.example/ at : checks requests counters",
	} {
		public, err := clusterWithIngress(t).prepare(t.Context(), parseFlags(t, flags))
		if err != nil {
			t.Fatalf("%q: %v", flags, err)
		}
		p := public.checked
		got := fmt.Sprintf("%s %s %s at %s:", p.Header.Load.Route, p.Header.Load.Via, p.Header.Load.Targets[0].URL, p.Sender.Load.Address)
		used := []bool{p.Sender.Check, p.Sender.Lanes.Ask != nil, p.Sender.Trace.IsValid(), p.Evidence.Collectors != nil, p.Sender.Load.PodHeader != ""}
		for i, name := range []string{"checks", "requests", "conntrack", "counters", p.Sender.Load.PodHeader} {
			if used[i] {
				got += " " + name
			}
		}
		if got != want {
			t.Errorf("%q:\n got %s\nwant %s", flags, got, want)
		}
	}
}

func TestPlanIsRefusedWithTheCause(t *testing.T) {
	for _, test := range []struct{ flags, denied, want string }{
		{"--service web --url http://a.example", "", "--service and --url do not go together"},
		{"--via nodeport --ingress shop", "", "--ingress and --via do not go together"},
		{"--via node", "", `--via cannot be "node": choose from clusterip, nodeport, loadbalancer`},
		{"--pod-header X:Pod", "", `--pod-header cannot be "X:Pod"`},
		{"--service db", "", "choose from front, web"},
		{"--ingress none", "", "ingress/none was not found"},
		{"", "endpointslices", "no permission to list endpointslices"},
		{"--witness on", "pods/exec", "--witness on needs the permission"},
	} {
		c := clusterWithIngress(t)
		c.Denied = []string{test.denied}
		if _, err := c.prepare(t.Context(), parseFlags(t, test.flags)); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%q: got %v, want %q", test.flags, err, test.want)
		}
	}
}

func TestAMonitorChangesNothingAndRunsNothingInAPod(t *testing.T) {
	o := parseFlags(t, "--witness on --from local")
	o.Workload, o.Exec, o.RollbackOnFailure = "deploy/web", "helm upgrade", true
	m, err := NewMonitor(Cluster{client: clusterWithIngress(t).Client}, o)
	if err != nil {
		t.Fatal(err)
	}
	p, err := m.Prepare(t.Context())
	if err != nil || p.Changes || p.Witness != "" || p.checked.Evidence.Collectors != nil || len(p.checked.Evidence.Facts) == 0 {
		t.Errorf("got %+v and %v, want no change, and a fact that says why nothing is read", p, err)
	}
}

func TestOnlyACommandOrAPatchIsASecretAction(t *testing.T) {
	for flag, want := range map[string]bool{"--exec=true": true, "--patch={}": true, "--set-image=app=x": false, "--no-trigger": false} {
		o := DefaultOptions()
		if err := o.FlagsOf("trigger").Parse([]string{flag}); err != nil {
			t.Fatal(err)
		}
		if p, err := clusterWithIngress(t).prepare(t.Context(), o); err != nil || p.SecretAction != want {
			t.Errorf("%s: got %+v and %v, want SecretAction to be %t", flag, p, err, want)
		}
	}
}

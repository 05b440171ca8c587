package plan

import (
	"fmt"
	"strings"
	"testing"

	networking "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/probe/internal/fakecluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
)

func makePlan(t *testing.T, c *fakecluster.Cluster, env Env, flags string) (*Plan, error) {
	o := Defaults()
	o.Workload, o.From, env.Client = "deploy/web", "local", c.Client
	if err := options.Bind(&o, Flags()).Parse(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	in, err := Read(o)
	if err != nil {
		return nil, err
	}
	return Make(t.Context(), in, env)
}

func clusterWithIngress(t *testing.T) *fakecluster.Cluster {
	front, ingress := fakecluster.Service("front"), &networking.Ingress{}
	front.Spec.Selector, front.Spec.ClusterIPs = map[string]string{"app": "nginx"}, []string{"192.0.2.2"}
	if err := yaml.Unmarshal([]byte(`{metadata: {name: shop, namespace: shop}, status: {loadBalancer: {ingress: [{ip: 192.0.2.9}]}},
		spec: {tls: [{}], rules: [{host: shop.example, http: {paths: [{path: /cart, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`), ingress); err != nil {
		t.Fatal(err)
	}
	return fakecluster.New(t, fakecluster.Pod("web-1-a"), fakecluster.Service("web"), front, ingress)
}

func TestRouteAndEvidenceFollowTheFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                       "direct service/web:80 http://web.shop.svc/ at 192.0.2.1:80: checks requests conntrack counters",
		"--no-conntrack --witness off":           "direct service/web:80 http://web.shop.svc/ at 192.0.2.1:80: checks requests",
		"--pod-checks off --pod-header X-Pod":    "direct service/web:80 http://web.shop.svc/ at 192.0.2.1:80: conntrack counters X-Pod",
		"--service svc/front":                    "proxied service/front:80 http://front.shop.svc/ at 192.0.2.2:80: checks counters",
		"--ingress shop":                         "proxied ingress/shop https://shop.example/cart at 192.0.2.9:443: counters",
		"--url http://192.0.2.1/":                "direct service/web:80 http://192.0.2.1/ at : checks requests conntrack counters",
		"--url http://a.example --pod-checks on": "unknown  http://a.example/ at : checks counters",
	} {
		p, err := makePlan(t, clusterWithIngress(t), Env{}, flags)
		if err != nil {
			t.Fatalf("%q: %v", flags, err)
		}
		got := fmt.Sprintf("%s %s %s at %s:", p.Header.Load.Route, p.Header.Load.Via, p.Header.Load.Targets[0].URL, p.Sender.Load.Address)
		used := []bool{p.Sender.Check, p.Sender.Ask, p.Sender.Trace.IsValid(), p.Evidence.Collectors != nil, p.Sender.Load.PodHeader != ""}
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
		if _, err := makePlan(t, c, Env{}, test.flags); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%q: got %v, want %q", test.flags, err, test.want)
		}
	}
}

func TestTheExporterRunsNothingInAPod(t *testing.T) {
	p, err := makePlan(t, clusterWithIngress(t), Env{ReadOnly: true}, "--witness on")
	if err != nil || p.Evidence.Collectors != nil || p.Evidence.Actions != nil || len(p.Evidence.Facts) != 1 {
		t.Errorf("got %+v and %v, want only a fact that says why", p, err)
	}
}

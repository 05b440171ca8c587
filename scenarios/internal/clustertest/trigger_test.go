package clustertest

import (
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

const oneReplica = "{spec: {replicas: 1}}"

func TestTriggers(t *testing.T) {
	t.Parallel()
	t.Run("patch, then apply", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, `{spec: {replicas: 1, template: {spec: {containers: [{name: web, args: [-work=1ms]}]}}}}`)
		s.run("deploy/web", "--patch", containerPatch("web", "env: [{name: A, value: hush}]")).passes(1)
		// As with kubectl apply, what the manifest no longer has goes, and what it never had stays.
		s.run("deploy/web", "--apply", write(t, "web.yaml", strings.Replace(read(t, app("go-server")), "replicas: 3", "replicas: 1", 1))).passes(1)
		const container = ".spec.template.spec.containers[0]"
		if args, env := s.field("deploy/web", container+".args"), s.field("deploy/web", container+".env[0].name"); args != "" || env != "A" {
			t.Errorf("args = %q and env = %q, want none and A", args, env)
		}
	})
	t.Run("someone else's", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, oneReplica)
		waiting := s.run("deploy/web", "--no-trigger")
		waiting.await("waiting for a rollout to begin")
		s.kubectl("rollout", "restart", "deploy/web")
		waiting.passes(1)
	})
	t.Run("helm upgrade", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, oneReplica)
		s.installChart()
		// The command names no namespace: it gets the run's.
		p := s.run("deploy/shop", "--exec", "helm upgrade shop "+root+"/"+chart+" --wait --set password=hush")
		if r := p.passes(2); r.Workload.Trigger != "exec helm" || strings.Contains(p.stdout.String()+p.stderr.String(), "hush") {
			t.Errorf("trigger = %q, want exec helm with no argument anywhere", r.Workload.Trigger)
		}
	})
	runIfFull(t, "that roll nothing", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, oneReplica)
		for _, c := range []struct{ reason, flag, value string }{
			{"no-pod-replaced", "--set-image", "web=lab.local/sample:1"},
			{"trigger-failed", "--exec", "exit 7"},
			{"dead-baseline", "--expect-status", "204"},
		} {
			if r := s.run("deploy/web", c.flag, c.value).gives(report.Inconclusive); r.Reason != c.reason || r.Rollout.State != "not-started" {
				t.Errorf("with %s: reason = %s and state = %s, want %s and not-started", c.flag, r.Reason, r.Rollout.State, c.reason)
			}
		}
		if generation := s.field("deploy/web", ".metadata.generation"); generation != "1" {
			t.Errorf("generation = %s, want 1", generation)
		}
	})
}

func TestRefusesBeforeAnythingChanges(t *testing.T) {
	t.Parallel()
	s := deploy(t, "deploy/php", oneReplica, "php-fpm", "odd-targets")
	generations := func() string {
		return s.kubectl("get", "deploy,sts,configmap", "-o", "jsonpath={.items[*].metadata.name} {.items[*].metadata.generation}")
	}
	s.kubectl("rollout", "pause", "deploy/paused")
	before := generations()
	legacy := write(t, "legacy.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}\n---\n"+
		strings.Replace(read(t, app("go-server")), "apps/v1", "extensions/v1beta1", 1))

	twoDocuments := write(t, "patch.yaml", "spec: {minReadySeconds: 1}\n---\nspec: {replicas: 2}\n")

	const php = "deploy/php --script /app/index.php "
	for arguments, texts := range map[string][]string{
		"deploy/phq":                          {"deployment/phq was not found", "choose from", "php"},
		"pod/php":                             {"cannot roll", "use deployment"},
		"deploy/php --service php:81":         {"no TCP port 81", "php:9000"},
		"deploy/php --service nope":           {"service/nope was not found", "choose from"},
		"deploy/php --script /app/nope.php":   {"no script /app/nope.php", "--script"},
		"deploy/php --protocol fastcgi":       {"needs a script", "--script"},
		"deploy/paused --service paused-a:80": {"is paused", "resume"},
		"deploy/paused":                       {"several Services", "paused-a, paused-b"},
		"deploy/paused --service paused-a":    {"several ports", "paused-a:80 (http), paused-a:9090 (metrics)"},
		"deploy/empty":                        {"no replicas", "scale it up"},
		"sts/manual":                          {"OnDelete", "RollingUpdate"},
		php + "--rate 0":                      {"--rate", "such as 200"},
		php + "--as nobody":                   {"no permission to get deployments", "manifests rbac"},
		php + "--context nope":                {"nope"},
		php + "--set-image app=x":             {`no container "app"`, "choose from php"},
		php + "--patch {spec:{replica:1}}":    {"patch"},
		php + "--apply " + legacy:             {"extensions/v1beta1", "use apps/v1"},
		php + "--exec no-such-program":        {"not found"},
		php + "--patch " + twoDocuments:       {"several documents"},
		php + "-n a,b":                        {"cannot be a namespace"},
		php + "--yes=false":                   {"no terminal", "--yes"},
		php + "--record /proc/run.rec":        {"--record"},
	} {
		t.Run(arguments, func(t *testing.T) { fixture{t, s.namespace}.run(strings.Fields(arguments)...).refuses(texts...) })
	}

	plan := s.run(strings.Fields(php + "--dry-run -o table")...).exits(0)
	wantText(t, plan, "deployment/php", "restart", "service/php:9000", "no preStop hook")
	if r := s.run("deploy/php").gives(report.Inconclusive); r.Reason != "dead-baseline" {
		t.Errorf("reason = %s for HTTP to php-fpm, want dead-baseline", r.Reason)
	} else {
		wantText(t, r.Summary, "--script")
	}
	if after := generations(); after != before {
		t.Errorf("objects and generations went from %s to %s", before, after)
	}
}

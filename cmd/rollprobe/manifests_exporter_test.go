package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apps "k8s.io/api/apps/v1"
	rbac "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

// printedExporter lists the objects, the verbs of all roles, and the container's arguments.
func printedExporter(t *testing.T, args ...string) (objects, verbs, arguments []string) {
	t.Helper()
	got := invoke(t, append([]string{"manifests", "exporter"}, args...)...)
	got.expect(t, 0, "")
	for _, document := range strings.Split("\n"+got.out, "\n---\n")[1:] {
		var object struct {
			apps.Deployment `json:",inline"`
			Rules           []rbac.PolicyRule
		}
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, fmt.Sprintf("%s in %s", object.Kind, object.Namespace))
		for _, rule := range object.Rules {
			verbs = append(verbs, rule.Verbs...)
		}
		for _, container := range object.Spec.Template.Spec.Containers {
			arguments = container.Args
		}
	}
	return objects, slices.Compact(slices.Sorted(slices.Values(verbs))), arguments
}

func TestExporterOnlyReadsUnlessItDrills(t *testing.T) {
	_, verbs, arguments := printedExporter(t, "deployment", "web", "api", "--path", "/$(x)")
	if diff := cmp.Diff([][]string{{"get", "list", "watch"}, {"export", "--path=/$$(x)", "deployment/web", "deployment/api"}}, [][]string{verbs, arguments}); diff != "" {
		t.Error(diff)
	}
	if _, verbs, arguments = printedExporter(t, "-l", "team=shop", "--drill", "@daily"); !slices.Contains(verbs, "patch") || !slices.Contains(arguments, "--yes") {
		t.Errorf("verbs %q and arguments %q cannot drill", verbs, arguments)
	}
}

func TestExporterTakesScenarioFilesForSeveralNamespaces(t *testing.T) {
	file := saveFile(t, "all.yaml", "{name: a, workload: deploy/web, namespace: shop}\n---\n{name: b, workload: sts/db}\n")
	objects, _, arguments := printedExporter(t, file, "--exporter-namespace", "ops", "--service-monitor", "--web-config-secret", "web")
	if diff := cmp.Diff([][]string{{
		"ServiceAccount in ops", "Role in ops", "RoleBinding in ops", "Role in shop", "RoleBinding in shop",
		"ConfigMap in ops", "Deployment in ops", "Service in ops", "ServiceMonitor in ops",
	}, {"export", "/etc/rollprobe/scenarios/all.yaml", "--web.config.file=/etc/rollprobe/web/web-config.yml"}}, [][]string{objects, arguments}); diff != "" {
		t.Error(diff)
	}
	for content, want := range map[string]string{
		"{workload: deploy/web, namespace: shop}": "--exporter-namespace",
		"{workload: deploy/web, context: prod}":   "drop context",
		"{workload: deploy/web, manifests: a}":    "drop manifests",
		"{path: /}":                               "no workload",
	} {
		if got := invoke(t, "manifests", "exporter", saveFile(t, "one.yaml", content)); got.code != exitBadInput || !strings.Contains(got.err, want) {
			t.Errorf("%s: got %+v, want a refusal with %q", content, got, want)
		}
	}
}

func TestCredentialsArePrintedOnlyInASecret(t *testing.T) {
	for _, args := range [][]string{
		{"exporter", "deploy/web", "-H", "Authorization: hush"},
		{"exporter", "deploy/web", "--url", "http://ann:hush@web/"},
		{"exporter", saveFile(t, "web.yaml", "{workload: deploy/web, header: {X-Key: hush}}")},
		{"exporter", saveFile(t, "web.yaml", "{workload: deploy/web, x-unused: {token: hush}}")},
		{"job", "deploy/web", "--path", "/?key=hush", "--body", "hush"},
	} {
		got := invoke(t, append([]string{"manifests"}, args...)...)
		got.expect(t, 0, "hush")
		for document := range strings.SplitSeq(got.out, "---\n") {
			if strings.Contains(document, "hush") && !strings.Contains(document, "\nkind: Secret\n") || strings.Contains(document, "runAsUser") {
				t.Errorf("%q prints:\n%s", args, document)
			}
		}
	}
}

func TestServiceMonitorLabelsAndUser(t *testing.T) {
	got := invoke(t, "manifests", "exporter", "deploy/web", "--service-monitor-label", "release=prometheus", "--run-as-user", "1000")
	got.expect(t, 0, "runAsUser: 1000")
	if others, monitor, _ := strings.Cut(got.out, "kind: ServiceMonitor"); strings.Contains(others, "release") || strings.Count(monitor, "release: prometheus") != 1 {
		t.Errorf("the label is not on the ServiceMonitor alone:\n%s", got.out)
	}
	invoke(t, "manifests", "exporter", "deploy/web", "--service-monitor-label", "a=b,c=d").expect(t, exitBadInput, "")
}

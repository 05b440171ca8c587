package main

import (
	"os"
	"strings"
	"testing"
)

func TestAccessLogMistakesAreRefused(t *testing.T) {
	t.Parallel()
	log := saveFile(t, "front.log", "")
	for want, args := range map[string][]string{
		"neither a file nor a workload": {"run", "deploy/web", "--access-log", log + ".1"},
		"the pod will not have":         {"manifests", "job", "deploy/web", "--access-log", "deploy/front", "--access-log", log},
		"pass -n":                       {"manifests", "rbac", "--access-log", "edge/deploy/front"},
		"--record would overwrite":      {"run", "deploy/web", "--access-log", log, "--record", log},
		"--json":                        {"report", "../../probe/recording/testdata/version1.rec", "--access-log", log, "--json", log},
		"is a folder":                   {"report", "../../probe/recording/testdata/version1.rec", "--access-log", os.TempDir()},
	} {
		if got := invoke(t, args...); got.code != exitBadInput || !strings.Contains(got.err, want) {
			t.Errorf("%q: got %+v, want %q", args, got, want)
		}
	}
}

func TestRoleForAnotherNamespacesLog(t *testing.T) {
	t.Parallel()
	got := invoke(t, "manifests", "rbac", "deploy/web", "-n", "shop", "--access-log", "edge/deploy/front")
	got.expect(t, 0, "name: rollprobe-logs-shop\n  namespace: edge")
	for document := range strings.SplitSeq(got.out, "---\n") {
		if strings.Contains(document, "pods/log") && !strings.Contains(document, "namespace: edge") {
			t.Errorf("it may read logs in its own namespace:\n%s", document)
		}
	}
}

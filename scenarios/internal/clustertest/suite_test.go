package clustertest

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func goodAndBad(t *testing.T) string {
	return write(t, "rollouts.yaml", fmt.Sprintf(`x-common: &common
  workload: deployment/web
  manifests: %q
  rate: 300/s
  connections: new
  baselineTime: 1s
  responseTimeout: 2s
<<: *common
name: good
---
<<: *common
name: bad
setupPatch: %s
`, app("go-server"), abrupt))
}

func wantNamespacesGone(t *testing.T, p *process, count int) {
	t.Helper()
	used := regexp.MustCompile(`deleting namespace (\S+)`).FindAllStringSubmatch(p.stderr.String(), -1)
	seen, existing := map[string]bool{}, must(t, "", "kubectl", "get", "namespaces", "-o", "name")
	for _, match := range used {
		if seen[match[1]] = true; strings.Contains(existing, match[1]) {
			t.Errorf("namespace %s is left", match[1])
		}
	}
	if len(seen) != count {
		t.Errorf("it used namespaces %v, want %d", seen, count)
	}
}

func TestSuiteWithAGoodAndABadScenario(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	p := start(t, lab, "laptop", binary, "suite", goodAndBad(t), "--yes", "--junit", out+"/junit.xml", "--html", out+"/index.html",
		"--markdown", out+"/summary.md", "--json", out+"/results.json", "--record", out+"/recordings/")
	wantText(t, p.exits(1), "1 of 2 scenarios passed", "endpoint-race")
	wantNamespacesGone(t, p, 2)

	var junit struct {
		Tests []struct {
			Name     string   `xml:"name,attr"`
			Failures []string `xml:"failure"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(read(t, out+"/junit.xml")), &junit); err != nil {
		t.Fatal(err)
	}
	if len(junit.Tests) != 2 || len(junit.Tests[0].Failures) != 0 || len(junit.Tests[1].Failures) != 1 {
		t.Fatalf("JUnit has %+v, want the second of two tests to fail", junit.Tests)
	}
	for _, text := range []string{junit.Tests[1].Failures[0], read(t, out+"/index.html"), read(t, out+"/summary.md"), read(t, out+"/results.json")} {
		wantText(t, text, "endpoint-race")
	}
	wantText(t, start(t, binary, "compare", out+"/recordings/good.rec", out+"/recordings/bad.rec").exits(0), "preStop", "sleep 3s", "dropped by endpoint-race")
}

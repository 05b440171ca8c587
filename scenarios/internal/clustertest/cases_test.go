//go:build accuracy

package clustertest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

// TestCases runs the cases from public reports. It fails only where a case is not what it claims, as when
// its fixed form drops requests. The answers are for a reader to judge.
func TestCases(t *testing.T) {
	all, err := scenarios.Read(filepath.Join(root, "scenarios/cases"))
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var rows, fixes []string
	var right, cured ratio
	t.Cleanup(func() {
		slices.Sort(rows)
		slices.Sort(fixes)
		fmt.Print("\n| Case | True cause | First finding | Basis | Drops | Drops after the patch |\n| --- | --- | --- | --- | ---: | ---: |\n",
			strings.Join(rows, ""), "\n", strings.Join(fixes, ""))
		fmt.Printf("The first cause is right in %d of %d, and the patch alone cured %d.\n\n", right.part, right.whole, cured.part)
	})
	for _, s := range all {
		name, truth := strings.TrimSuffix(s.Name, " broken"), s.ExpectCause
		if truth == "" {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				deployScenario(t, s)
				runScenario(t, s)
			})
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(cmp.Or(*keep, t.TempDir()), name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			e := scenarioExample(t, s)
			e.roll(path + ".rec")
			r := analyse(t, open(t, path+".rec"), false)
			if len(r.Findings) == 0 {
				t.Fatalf("the broken case dropped nothing: %s", r.Summary)
			}
			first, after := r.Findings[0], "the patch did not apply"
			defer func() {
				mu.Lock()
				defer mu.Unlock()
				right.count(first.Cause == truth)
				cured.count(after == "0")
				rows = append(rows, fmt.Sprintf("| %s | %s | %s | %s | %d | %s |\n", name, truth, first.Cause, first.Basis, r.Requests.Dropped, after))
				fixes = append(fixes, describeFixes(t, name, r))
			}()
			after = e.rollWithPatch(r, path+"-patched.rec")
		})
	}
}

func describeFixes(t *testing.T, name string, r *report.Report) string {
	text := name + "\n"
	for _, finding := range r.Findings {
		text += fmt.Sprintf("- %s (%d): %s\n", finding.Cause, finding.Dropped, finding.Fix)
	}
	if r.Patch != nil {
		text += "- patch: " + encode(t, r.Patch) + "\n"
	}
	return text + "\n"
}

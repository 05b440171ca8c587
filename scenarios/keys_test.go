package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
)

func TestOverrideReplacesKeys(t *testing.T) {
	t.Parallel()
	got := mustReadText(t, bareScenario+"rate: 5\npath: /kept\nheader: ['A: 1']\nmaxDroppedIn: {drain: 9}\ninsecure: true\n")[0]
	want := *got
	want.Rate, want.Headers, want.Insecure, want.Timeout = 0.5, []string{"B: 2,3", "C: 4"}, false, 90*time.Minute
	want.Budget.MaxDroppedIn, want.Budget.MaxDroppedRatio = map[string]int{"replace": 1}, new(0.5)
	want.Body, want.Patch, want.Record = "@"+disk.Abs("body.txt"), "{a: b}", disk.Abs("out")+"/"

	flags := new(Default()).allFlags()
	if err := flags.Parse([]string{
		"--rate=30/m", "-H", "B: 2,3", "-H", "C: 4", "--insecure=false", "--timeout=1h30m", "--max-dropped-in=replace=1",
		"--max-dropped-ratio=50%", "--body=@body.txt", "--patch={a: b}", "--record=out/",
	}); err != nil {
		t.Fatal(err)
	}
	flags.Visit(func(flag *pflag.Flag) {
		if err := got.Override(flag); err != nil {
			t.Error(err)
		}
	})
	if diff := cmp.Diff(&want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSettingsAndNamesHoldNoSecret(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		"header: 'A: SECRET'", "path: /a?key=SECRET", "url: http://a:SECRET@web/", "setupPatch: {env: SECRET}",
		"patch: {env: SECRET}", "param: A=SECRET", "body: SECRET", "exec: login SECRET", "matrix: {path: ['/a?key=SECRET']}",
	} {
		settings := mustReadText(t, bareScenario+line)[0].Settings()
		if len(settings) != 3 || strings.Contains(fmt.Sprint(settings), "SECRET") {
			t.Errorf("%s: got %v, want the name, the workload and that key, with no secret", line, settings)
		}
	}
}

package scenarios

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
	"github.com/rollprobe/rollprobe/scenarios/internal/scenariofile"
)

const (
	bareScenario = "workload: deploy/web\n"
	someManifest = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n"
	plainForm    = `name: shop 🚀
workload: deployment/web
path: /a
rate: 200
responseTimeout: 1m30s
connections: reuse
insecure: true
expectStatus: 200,204
header:
  - "X-Tag: blue"
maxDroppedRatio: 0.001
maxDroppedIn: replace=2
`
	jsonForm = `{"name": "shop \ud83d\ude80", "workload": "deployment\/web", "path": "/a", "rate": 2e2,
	"responseTimeout":"90s", "connections": "reuse", "insecure": true, "expectStatus": [200, 204],
	"header": {"X-Tag": "blue"}, "maxDroppedRatio": 0.001, "maxDroppedIn": {"replace": 2}}`
)

// typedForms all mean the same as plainForm.
func typedForms() map[string]string {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plainForm) }
	wide := func(order binary.AppendByteOrder, text string) string {
		var saved []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			saved = order.AppendUint16(saved, unit)
		}
		return string(saved)
	}
	return map[string]string{
		"plain":           plainForm,
		"BOM and CRLF":    "\ufeff" + with("\n", "\r\n"),
		"UTF-16":          wide(binary.LittleEndian, "\ufeff"+plainForm),
		"UTF-16 BE":       wide(binary.BigEndian, "\ufeff"+jsonForm),
		"empty documents": "---\n# nothing\n---\n" + plainForm + "---\n",
		"JSON":            jsonForm,
		"JSON list":       "\t[" + jsonForm + "]",
		"quoted":          with("rate: 200", `rate: "200"`, "true", `"yes"`, "0.001", "'0.001'"),
		"units":           with("rate: 200", "rate: 200/s", "1m30s", "1 min 30 sec", "0.001", "0.1%"),
		"other units":     with("rate: 200", "rate: 12000 req/min", "1m30s", "90000 milliseconds"),
		"capitals":        with("reuse", "Reuse", "true", "True"),
		"pairs":           with(`"X-Tag: blue"`, "X-Tag: blue", "replace=2", "{replace: 2}"),
		"no-break spaces": with("rate: 200", "rate:\u00a0200", "  - ", "\u00a0\u00a0-\u00a0", "/a", "/a\u00a0"),
		"anchors":         "$schema: s.json\nx-base: &base {rate: 1, path: /a}\n.rate: &rate 200\n<<: *base\n" + with("path: /a\n", "", "rate: 200", "rate: *rate"),
	}
}

// saveFiles takes names and contents in turn, and returns their folder.
func saveFiles(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := disk.Replace(filepath.Join(dir, files[i]), []byte(files[i+1])); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func readText(t *testing.T, text string) ([]*Scenario, error) {
	return Read(filepath.Join(saveFiles(t, "gate.yaml", text), "gate.yaml"))
}

func mustReadText(t *testing.T, text string) []*Scenario {
	t.Helper()
	all, err := readText(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestFilesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for name, text := range typedForms() {
		t.Run(name, func(t *testing.T) {
			got, want := mustReadText(t, text), Default()
			want.Name, want.Workload, want.Path, want.Rate = "shop 🚀", "deployment/web", "/a", 200
			want.ResponseTimeout, want.Connections, want.Insecure, want.ExpectStatus = 90*time.Second, "reuse", true, "200,204"
			want.Headers, want.Budget.MaxDroppedRatio, want.Budget.MaxDroppedIn = []string{"X-Tag: blue"}, new(0.001), map[string]int{"replace": 2}
			want.Dir, want.Source = got[0].Dir, got[0].Source
			if diff := cmp.Diff([]*Scenario{&want}, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if err := got[0].Check(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestValuesStayAsTyped(t *testing.T) {
	t.Parallel()
	got := mustReadText(t, bareScenario+"expectBody: prêt\u00a0!\nagentLabel: {v: 1.10}\npatch: {data: {since: 2026-01-02, 8080: web, replicas: 3}}\n")[0]
	want := []string{"prêt\u00a0!", "v=1.10", `{"data":{"8080":"web","replicas":3,"since":"2026-01-02"}}`}
	if diff := cmp.Diff(want, []string{got.ExpectBody, got.Agent.Labels[0], got.Patch}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDocumentsAndMatrices(t *testing.T) {
	t.Parallel()
	var got []string
	for _, s := range mustReadText(t, bareScenario+"---\n"+bareScenario+"rate: 1\nmatrix:\n  rate: [10, 20/s]\n  header: ['Key: a', 'Key: b']\n") {
		got = append(got, fmt.Sprintln(filepath.Base(s.Source), s.Name, s.Rate, s.Headers))
	}
	want := `gate.yaml:1 gate 100 []
gate.yaml:3 gate 2 (rate=10, header=#1) 10 [Key: a]
gate.yaml:3 gate 2 (rate=10, header=#2) 10 [Key: b]
gate.yaml:3 gate 2 (rate=20/s, header=#1) 20 [Key: a]
gate.yaml:3 gate 2 (rate=20/s, header=#2) 20 [Key: b]
`
	if diff := cmp.Diff(want, strings.Join(got, "")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	bomb := "x-0: &a0 [a, a]\n"
	for i := range 25 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, test := range []struct{ text, want string }{
		{"rtae: 5", `gate.yaml:2: unknown key "rtae": did you mean rate?`},
		{"max-dropped: 5", "did you mean maxDropped?"},
		{"headers: []", "did you mean header?"},
		{"timeout: 30", `gate.yaml:2: timeout cannot be "30": a duration needs a unit: write 30s`},
		{"timeout: 1 5s", "give a duration"},
		{"rate: 1,500", "a comma is ambiguous"},
		{"rate: 5/0s", "give requests a second"},
		{"repeat: 1.5", "give a whole number"},
		{"rate:", "rate has no value"},
		{"rate: [1, 2]", "put several under matrix"},
		{"insecure: maybe", "write true or false"},
		{"yes: true", "pass it on the command line"},
		{bareScenario, "set on line 1 too"},
		{"header:\n\t- a", "indent with spaces"},
		{"name: caf\xe9 noir", "save the file as UTF-8"},
		{"body: @b.json", `in quotes, as "@b.json"`},
		{"maxRolloutTime: 0", "no rollout can meet that"},
		{"maxP99Ratio: 0.0", "no rollout can meet that"},
		{"```\n", "lines of Markdown"},
		{"// fast\nrate: 5", "start a comment with #"},
		{"---\n" + someManifest, "gate.yaml:3: a Kubernetes manifest shares this file"},
		{"name: a b\n---\nname: A-b", "give each its own name"},
		{"junit: out.xml\nmatrix: {rate: [1, 2]}", "pass --junit"},
		{"matrix: {rate: 5}", "needs a list of values"},
		{"matrix: {rate: &v [1, 2, 3, 4, 5, 6, 7], repeat: *v, agents: *v}", "grows past 256"},
		{bomb, "over 100000 values"},
		{"x-loop: &loop [*loop]", "refers to itself"},
		{"patch: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "over 32 levels"},
		{strings.Repeat("#", scenariofile.MaxFileSize), "over the limit of 1 MiB"},
	} {
		_, err := readText(t, bareScenario+test.text)
		wantError(t, err, test.want)
	}
	_, err := readText(t, someManifest+"---\n"+someManifest)
	wantError(t, err, "gate.yaml:1: this is a Kubernetes manifest")
	_, err = readText(t, "# to do\n")
	wantError(t, err, "holds no scenario")
}

func TestFolderSkipsOnlyManifestsAndReferencedFiles(t *testing.T) {
	t.Parallel()
	dir := saveFiles(t,
		"a.YML", bareScenario+"exec: helm upgrade web ./chart\n", "chart/values.yaml", "replicas: 2",
		"b/scenario.json", `{"workload": "deploy/web", "body": "@body.json"}`, "b/body.json", `{"name": "reads as a scenario"}`,
		"c.yaml", bareScenario+"targets: c/targets.txt", "c/targets.txt", "POST http://web/\n@cart.json\n", "c/cart.json", `{"id": 1}`,
		"crd.yaml", someManifest+"spec: "+strings.Repeat("[", 40)+strings.Repeat("]", 40),
		".github/ci.yaml", "on: push", "README.md", "# Gates")
	all, err := Read(dir)
	if err != nil || len(all) != 3 || all[0].Name != "a" || all[1].Name != "b" {
		t.Fatalf("got %v, %v, want the scenarios a, b and c", all, err)
	}
	if err := all[1].Check(); err != nil {
		t.Errorf("the body was not found beside its scenario: %v", err)
	}
	if err := os.Remove(filepath.Join(dir, "b", "body.json")); err != nil {
		t.Fatal(err)
	}
	wantError(t, all[1].Check(), "body.json does not exist")

	for broken, want := range map[string]string{
		bareScenario + "rtae: 5":                                         "unknown key",
		bareScenario + "---\n" + someManifest:                            "shares this file",
		someManifest + "---\n" + bareScenario:                            "shares this file",
		"{apiVersion: v1, kind: Scenario, spec: {workload: deploy/web}}": "put its keys at the top",
		someManifest + bareScenario:                                      `unknown key "apiVersion"`,
	} {
		_, err := Read(saveFiles(t, "a.yaml", bareScenario+"exec: make -C .. deploy\n", "b.yaml", broken))
		wantError(t, err, want)
	}
	_, err = Read(saveFiles(t, "body.json", `{"id": 1}`, "gate.yaml", bareScenario+"body: @body.json"))
	wantError(t, err, "gate.yaml:2")
}

func TestScenarioInTheWorkingFolderTakesItsName(t *testing.T) {
	t.Chdir(filepath.Join(saveFiles(t, "shop/scenario.yaml", bareScenario), "shop"))
	if all, err := Read("scenario.yaml"); err != nil || all[0].Name != "shop" {
		t.Errorf("got %v, %v, want the name shop", all, err)
	}
}

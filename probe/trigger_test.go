package probe

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

const nextManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {template: {spec: {containers: [{name: app, image: "web:2"}]}}}`

func newTrigger(t *testing.T, c *fakeCluster, o options.Options, output io.Writer) trigger.Trigger {
	t.Helper()
	if o.Dir = t.TempDir(); os.WriteFile(filepath.Join(o.Dir, "next.yaml"), []byte(nextManifest), 0o600) != nil {
		t.Fatal("cannot write the manifest")
	}
	_, factory, err := trigger.Read(o)
	if err != nil {
		t.Fatal(err)
	}
	return factory(c.Web(), output)
}

func TestChangesAreCheckedMadeAndRolledBack(t *testing.T) {
	const patch = `{spec: {template: {spec: {containers: [{name: app, image: "web:2"}]}}}}`
	for name, test := range map[string]struct {
		options       options.Options
		brief, images string
	}{
		"restart":        {options.Options{}, "restart", "[web:1 proxy:1]"},
		"one image":      {options.Options{SetImage: []string{"app=web:2"}}, "set image app=web:2", "[web:2 proxy:1]"},
		"all images":     {options.Options{SetImage: []string{"*=a,proxy=b"}}, "set image *=a proxy=b", "[a b]"},
		"merge patch":    {options.Options{Patch: patch}, "patch", "[web:2 proxy:1]"},
		"patch in file":  {options.Options{Patch: "next.yaml"}, "patch", "[web:2 proxy:1]"},
		"JSON patch":     {options.Options{Patch: `[{op: remove, path: /spec/template/spec/containers/1}]`}, "patch", "[web:1]"},
		"apply manifest": {options.Options{Apply: "next.yaml"}, "apply", "[web:2 proxy:1]"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t)
			original, chosen := c.Web().Object, newTrigger(t, c, test.options, nil)
			if err := chosen.Check(t.Context()); err != nil || !reflect.DeepEqual(c.Web().Object, original) {
				t.Fatalf("Check gives %v, or changed the workload", err)
			}
			if err := chosen.Fire(t.Context()); err != nil || workload.SameTemplate(c.Web().Object, original) {
				t.Fatalf("Fire gives %v, or left the template as it was", err)
			}
			if brief, _ := chosen.Action(); brief != test.brief || fmt.Sprint(c.Web().State().Images) != test.images {
				t.Errorf("%q gives the images %v, want %q and %s", brief, c.Web().State().Images, test.brief, test.images)
			}
			if notes := chosen.Finish(t.Context(), false); notes != nil || workload.SameTemplate(c.Web().Object, original) {
				t.Errorf("with no rollback, Finish notes %q or undid the change", notes)
			}
			notes := strings.Join(chosen.Finish(t.Context(), true), "|")
			if !strings.HasPrefix(notes, "The spec of deployment/web was rolled back.") || strings.Contains(notes, "Other objects") != (test.brief == "apply") {
				t.Errorf("notes = %q", notes)
			}
			if !reflect.DeepEqual(c.Web().Object.Object["spec"], original.Object["spec"]) {
				t.Errorf("the spec is not back: %v", c.Web().Object.Object["spec"])
			}
		})
	}
}

func TestRollbackKeepsSomeoneElsesLaterChange(t *testing.T) {
	c := newFakeCluster(t)
	chosen := newTrigger(t, c, options.Options{SetImage: []string{"app=web:2"}}, nil)
	if err := chosen.Fire(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.Edit(`{spec: {template: {spec: {containers: [{name: app, image: "web:3"}]}}}}`)
	if notes := fmt.Sprint(chosen.Finish(t.Context(), true)); !strings.Contains(notes, "was not rolled back") || c.Web().State().Images[0] != "web:3" {
		t.Errorf("notes = %s, with the images %v", notes, c.Web().State().Images)
	}
}

func TestCheckFindsWhatWouldNotRoll(t *testing.T) {
	c := newFakeCluster(t)
	c.Edit(`{spec: {paused: true}}`)
	for want, o := range map[string]options.Options{
		"is paused":                  {},
		"choose from app, proxy":     {SetImage: []string{"db=x"}},
		"sh cannot read the command": {Exec: "echo 'open"},
		"which was not found":        {Exec: "no-such-program upgrade"},
		"<nil>":                      {Patch: `{spec: {paused: false}}`},
	} {
		if got := fmt.Sprint(newTrigger(t, c, o, nil).Check(t.Context())); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBadTriggerOptionsAreRefused(t *testing.T) {
	for want, o := range map[string]options.Options{
		"--exec and --set-image do not go together":                 {Exec: "true", SetImage: []string{"a=b"}},
		"--exec and --rollback-on-failure do not go together":       {Exec: "true", RollbackOnFailure: true},
		"--no-trigger and --rollback-on-failure do not go together": {NoTrigger: true, RollbackOnFailure: true},
		`--set-image cannot be ""`:                                  {SetImage: []string{""}},
		`--set-image cannot be "web:2"`:                             {SetImage: []string{"web:2"}},
		"--patch: ":                                                 {Patch: "missing.yaml"},
		"--apply: ":                                                 {Apply: "missing.yaml"},
	} {
		if _, _, err := trigger.Read(o); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCommandGetsTheRunsNamespaceAndReportsFailure(t *testing.T) {
	var output bytes.Buffer
	chosen := newTrigger(t, newFakeCluster(t), options.Options{Exec: `echo --token hush "$ROLLPROBE_NAMESPACE" next.*; exit 3`}, &output)
	if err := chosen.Fire(t.Context()); !strings.Contains(fmt.Sprint(err), "exit status 3") || output.String() != "--token hush shop next.yaml\n" {
		t.Errorf("got %v and the output %q", err, &output)
	}
	if brief, full := chosen.Action(); brief != "exec echo" || !strings.Contains(full, "hush") {
		t.Errorf("the action is %q, in full %q", brief, full)
	}
}

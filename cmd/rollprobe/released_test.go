package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/report"
)

const releasedPath = "testdata/released.txt"

var addRelease = flag.Bool("release", false, "add what is offered now to testdata/released.txt")

// listing has a line for each thing that users' programs and stored files can depend on.
type listing []string

func (l *listing) add(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

// A line of the stored listing is never changed or removed: that would break a user of that release.
func TestAllThatWasReleasedIsStillOffered(t *testing.T) {
	var offered listing
	offered.addGoNames(t)
	offered.addCommands()
	offered.addScenarioKeys(t)
	offered.addExporter(t)
	offered.addSamples(t)

	stored, err := os.ReadFile(releasedPath)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(stored), func(r rune) bool { return r == '\n' })
	for _, line := range released {
		if !slices.Contains(offered, line) {
			t.Errorf("this was released, and is gone or changed: %s", line)
		}
	}
	if *addRelease && !t.Failed() {
		all := slices.Compact(slices.Sorted(slices.Values(offered)))
		if err := os.WriteFile(releasedPath, []byte(strings.Join(all, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if len(released) == 0 {
		t.Errorf("%s is empty", releasedPath)
	}
}

// addGoNames covers the JSON fields too, as each is an exported field with its tag.
func (l *listing) addGoNames(t *testing.T) {
	const module = "github.com/rollprobe/rollprobe/"
	public := []string{module + "probe", module + "probe/recording", module + "report", module + "scenarios", module + "scenarios/exporter"}
	// One call lists them all, as each call takes most of a second.
	output, err := exec.Command("go", append([]string{"list", "-export", "-f", "{{.Export}}"}, public...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	files := strings.Split(strings.TrimSpace(string(output)), "\n")
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[slices.Index(public, path)])
	})
	aliases := map[string]string{}
	for _, path := range public {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				l.addObject(pkg.Name()+"."+name, object)
				if alias, is := object.Type().(*types.Alias); is && alias.Obj() == object {
					aliases[spell(alias.Rhs())] = pkg.Name() + "." + name
				}
			}
		}
	}
	// A type that has moved to an internal package is the same type, which users know by its alias.
	qualified := regexp.MustCompile(`\w+\.\w+`)
	for i, line := range *l {
		(*l)[i] = qualified.ReplaceAllStringFunc(line, func(name string) string { return cmp.Or(aliases[name], name) })
	}
}

func (l *listing) addObject(name string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		// The value of recording.Version may rise.
		if l.add("const %s %s", name, spell(object.Type())); name != "recording.Version" {
			l.add("const %s = %s", name, object.Val().ExactString())
		}
	case *types.TypeName:
		l.addType(name, object.Type())
	default:
		l.add("go %s %s", name, spell(object.Type()))
	}
}

func (l *listing) addType(name string, of types.Type) {
	if types.Comparable(of) {
		l.add("type %s is comparable", name)
	}
	if fields, isStruct := of.Underlying().(*types.Struct); isStruct {
		l.add("type %s struct", name)
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				l.add("%s", strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, field.Name(), spell(field.Type()), fields.Tag(i))))
			}
		}
	} else {
		l.add("type %s %s", name, spell(of.Underlying()))
	}
	for receiver, of := range map[string]types.Type{name: of, "*" + name: types.NewPointer(of)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				l.add("method %s.%s %s", receiver, method.Obj().Name(), spell(method.Type()))
			}
		}
	}
}

// spell leaves out the names of a function's parameters, which no caller depends on.
func spell(of types.Type) string {
	if signature, isFunc := of.(*types.Signature); isFunc {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var variables []*types.Var
			for variable := range tuple.Variables() {
				variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
			}
			return types.NewTuple(variables...)
		}
		of = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(of, (*types.Package).Name)
}

func (l *listing) addCommands() {
	a := &app{name: "rollprobe"}
	visitCommands(a.rootCommand(), func(command *cobra.Command) {
		l.add("command %s", command.CommandPath())
		command.Flags().VisitAll(func(f *pflag.Flag) {
			if l.add("flag %s --%s %s", command.CommandPath(), f.Name, f.Value.Type()); f.Shorthand != "" {
				l.add("flag %s -%s is --%s", command.CommandPath(), f.Shorthand, f.Name)
			}
		})
	})
	for field := range reflect.TypeFor[planView]().Fields() {
		l.add("plan %s %s", field.Tag, field.Type)
	}
	l.add("exit %d for bad input", exitBadInput)
	for _, verdict := range []report.Verdict{report.Pass, report.Fail, report.Inconclusive, report.RolloutFailed} {
		l.add("exit %d for %s", verdict.ExitCode(), verdict)
	}
	for _, cause := range report.Causes() {
		l.add("cause %s", cause)
	}
}

// addScenarioKeys reads the keys from the schema, which TestSchemaIsCurrent keeps up to date.
func (l *listing) addScenarioKeys(t *testing.T) {
	var schema struct {
		Definitions struct {
			Scenario struct{ Properties map[string]any }
		}
	}
	text, err := os.ReadFile("../../docs/scenario.schema.json")
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil {
		t.Fatal(err)
	}
	for key := range schema.Definitions.Scenario.Properties {
		l.add("key %s", key)
	}
}

var (
	listening   = regexp.MustCompile(`address=(\S+)`)
	ownSeries   = regexp.MustCompile(`(?m)^(# TYPE rollprobe_.*|rollprobe_\S*)`)
	labelValues = regexp.MustCompile(`="[^"]*"`)
)

// addExporter asks a running exporter, whose series exist before its target is found.
func (l *listing) addExporter(t *testing.T) {
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	log, logged := io.Pipe()
	kubeconfig := saveFile(t, "kubeconfig", "")
	go func() {
		execute(ctx, streams{nil, io.Discard, logged}, []string{"rollprobe", "export", "deploy/web", "--from", "local",
			"--kubeconfig", kubeconfig, "--server", api.URL, "-n", "shop", "--web.listen-address", "127.0.0.1:0"})
		_ = logged.Close()
	}()
	address, tried := "", false
	for lines := bufio.NewScanner(log); (address == "" || !tried) && lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			address = match[1]
		}
		tried = tried || strings.Contains(lines.Text(), "Not probing")
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	for _, route := range []string{"/", "/-/healthy", "/-/ready", "/metrics"} {
		answer, err := http.Get("http://" + address + route)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(answer.Body)
		_ = answer.Body.Close()
		l.add("route %s gives %d", route, answer.StatusCode)
		for _, series := range ownSeries.FindAllString(labelValues.ReplaceAllString(string(body), ""), -1) {
			l.add("metric %s", strings.TrimPrefix(series, "# TYPE "))
		}
	}
}

// addSamples lists the checksums of the stored samples, so that none is regenerated. Their own packages test that they open.
func (l *listing) addSamples(t *testing.T) {
	for _, pattern := range []string{"probe/recording/testdata/version*.rec", "scenarios/testdata/version*/*"} {
		paths, _ := filepath.Glob("../../" + pattern)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			l.add("sample %s %x", strings.TrimPrefix(filepath.ToSlash(path), "../../"), sha256.Sum256(content))
		}
	}
}

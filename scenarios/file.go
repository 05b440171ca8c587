package scenarios

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollprobe/rollprobe/probe"
)

// Limits on scenario files.
const (
	maxFileSize  = 1 << 20
	maxDepth     = 32
	maxValues    = 100_000
	maxKeys      = 1000
	maxScenarios = 256
)

var errManifest = errors.New("this is a Kubernetes manifest, not a scenario: write a scenario that names it under manifests or apply")

// Read returns the scenarios in files and folders, in order. They are still to be checked.
func Read(paths ...string) ([]*Scenario, error) { return ReadWith(Default(), paths...) }

// ReadWith is Read with other defaults, whose lists and limits on drops must be empty.
func ReadWith(defaults Scenario, paths ...string) ([]*Scenario, error) {
	var all []*Scenario
	for _, path := range paths {
		read := readFile
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			read = readFolder
		}
		found, err := read(path, defaults)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if err := checkApart(all); err != nil {
		return nil, err
	}
	return all, nil
}

// checkApart keeps one scenario's results from replacing another's. Baselines and recordings go by name.
func checkApart(all []*Scenario) error {
	sources, writers := map[string]string{}, map[string]string{}
	for _, s := range all {
		key := strings.ToLower(s.fileName())
		if other, taken := sources[key]; taken {
			return fmt.Errorf("%s: the name %q is too like that of the scenario at %s: give each its own name", s.Source, s.Name, other)
		}
		sources[key] = s.Source
		for _, out := range s.Outputs.named(s.Dir) {
			path := absolute(out.path)
			if other, taken := writers[path]; taken && other != s.Name {
				return fmt.Errorf("%s: %s is written by %q too: pass --%s to get one file for the whole suite", s.Source, out.path, other, out.flag)
			}
			writers[path] = s.Name
		}
	}
	return nil
}

func readFile(path string, defaults Scenario) ([]*Scenario, error) {
	text, err := probe.ReadText(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	text = asYAML(text)
	reader := &fileReader{path: path, defaults: defaults}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return reader.result()
		case err != nil:
			return nil, describeSyntax(path, text, err)
		}
		if err := reader.readDocument(document.Content[0]); err != nil {
			return nil, err
		}
	}
}

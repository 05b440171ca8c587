package scenariofile

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

var (
	// commandLineOnly are flags that a file from someone else must not set.
	commandLineOnly = []string{"yes", "dryRun", "output", "kubeconfig", "token", "server", "user", "as", "cluster"}
	hyphenated      = regexp.MustCompile(`-.`)
)

// Key returns the key that stands for a flag in a file: its name in camelCase.
func Key(flag string) string {
	return hyphenated.ReplaceAllStringFunc(flag, func(pair string) string { return strings.ToUpper(pair[1:]) })
}

func Has(flag *pflag.Flag, annotation string) bool { return flag.Annotations[annotation] != nil }

func (r *fileReader) set(keys *pflag.FlagSet, e entry) error {
	var flag *pflag.Flag
	known := []string{"matrix"}
	keys.VisitAll(func(candidate *pflag.Flag) {
		if known = append(known, Key(candidate.Name)); Key(candidate.Name) == e.key.Value {
			flag = candidate
		}
	})
	switch {
	case slices.Contains(commandLineOnly, e.key.Value):
		return r.errorAt(e.key, "%s cannot be set in a file: pass it on the command line", e.key.Value)
	case flag == nil:
		return r.errorAt(e.key, "unknown key %q: did you mean %s?", e.key.Value, nearest(e.key.Value, known))
	}
	texts, err := r.arguments(flag, e.value)
	if err != nil {
		return r.errorAt(e.key, "%s %w", e.key.Value, err)
	}
	for _, text := range texts {
		if err := flag.Value.Set(text); err != nil {
			return r.errorAt(e.key, "%s cannot be %q: %w", e.key.Value, text, err)
		}
	}
	return nil
}

func nearest(key string, known []string) string {
	squeeze := strings.NewReplacer("-", "", "_", "", " ", "")
	key = strings.ToLower(squeeze.Replace(key[:min(len(key), 100)]))
	distance := func(candidate string) int {
		candidate = strings.ToLower(candidate)
		edits := 2 * levenshtein.ComputeDistance(key, candidate)
		// Swapped letters count as two edits, which would rank the intended key no higher than an unrelated one.
		if slices.Equal(slices.Sorted(slices.Values([]byte(key))), slices.Sorted(slices.Values([]byte(candidate)))) {
			return min(edits, 1)
		}
		return edits
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}

// arguments turns a YAML value into what would be typed after the flag, one string for each use of the flag.
func (r *fileReader) arguments(flag *pflag.Flag, node *yaml.Node) ([]string, error) {
	repeatable := flag.Value.Type() == "stringArray"
	switch {
	case isNull(node):
		return nil, errors.New("has no value: give it one, or drop the key")
	case node.Kind == yaml.ScalarNode && flag.Value.Type() == "bool":
		return boolArgument(node.Value)
	case node.Kind == yaml.ScalarNode && Has(flag, "choices"):
		return []string{strings.ToLower(strings.TrimSpace(node.Value))}, nil
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}, nil
	case Has(flag, "patch"):
		var patch any
		keepText(node)
		if err := node.Decode(&patch); err != nil {
			return nil, fmt.Errorf("cannot be read: %w", err)
		}
		text, err := json.Marshal(patch)
		return []string{string(text)}, err
	case node.Kind == yaml.MappingNode && repeatable && flag.Name != "manifests":
		return r.pairArguments(flag, node)
	case node.Kind == yaml.MappingNode, !repeatable && flag.Name != "expect-status":
		return nil, errors.New("takes one value: put several under matrix, or quote the text")
	}

	var texts []string
	for _, item := range node.Content {
		more, err := r.arguments(flag, unalias(item))
		if err != nil {
			return nil, err
		}
		texts = append(texts, more...)
	}
	if !repeatable {
		return []string{strings.Join(texts, ",")}, nil
	}
	return texts, nil
}

// keepText marks dates and keys as strings, so that they reach JSON as they were typed.
func keepText(node *yaml.Node) {
	for i, child := range unalias(node).Content {
		isKey := unalias(node).Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge"
		if child = unalias(child); child.Kind == yaml.ScalarNode && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		keepText(child)
	}
}

func (r *fileReader) pairArguments(flag *pflag.Flag, mapping *yaml.Node) ([]string, error) {
	entries, err := r.entries(mapping)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	separator := "="
	if flag.Name == "header" {
		separator = ": "
	}
	var texts []string
	for _, e := range entries {
		if e.value.Kind != yaml.ScalarNode || isNull(e.value) {
			return nil, fmt.Errorf("needs one value for %s: write it after the colon", e.key.Value)
		}
		texts = append(texts, e.key.Value+separator+e.value.Value)
	}
	return texts, nil
}

func boolArgument(text string) ([]string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return []string{"true"}, nil
	case "false", "no", "off", "0":
		return []string{"false"}, nil
	}
	return nil, fmt.Errorf("cannot be %q: write true or false", text)
}

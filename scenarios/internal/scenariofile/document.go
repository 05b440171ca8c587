package scenariofile

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
)

var errManifest = errors.New("this is a Kubernetes manifest, not a scenario: write a scenario that names it under manifests or apply")

type fileReader struct {
	newScenario Reader
	path        string
	scenarios   []Scenario
	documents   int
	values      int
	// manifest is the first document that is a Kubernetes manifest.
	manifest *yaml.Node
}

func (r *fileReader) result() ([]Scenario, error) {
	switch {
	case r.manifest != nil && len(r.scenarios) > 0:
		// With errManifest a folder would skip the file, and its scenarios would never run.
		return nil, r.errorAt(r.manifest, "a Kubernetes manifest shares this file with a scenario: move it to a file of its own")
	case r.manifest != nil:
		return nil, r.errorAt(r.manifest, "%w", errManifest)
	case len(r.scenarios) == 0:
		return nil, fmt.Errorf("%s holds no scenario: write at least 'workload: deploy/NAME'", r.path)
	}
	return r.scenarios, nil
}

// has reports whether node is a mapping that has the key with a value that is accepted. A nil accept takes any value.
func has(node *yaml.Node, key string, accept func(lowerCase string) bool) bool {
	for i := 0; i < len(node.Content) && node.Kind == yaml.MappingNode; i += 2 {
		if node.Content[i].Value == key && (accept == nil || accept(strings.ToLower(node.Content[i+1].Value))) {
			return true
		}
	}
	return false
}

func isManifest(node *yaml.Node) bool {
	return has(node, "apiVersion", nil) && has(node, "kind", nil) && !has(node, "workload", nil)
}

// isScenarioAsResource detects a scenario written like a Kubernetes object, which a folder would silently skip as a manifest.
func isScenarioAsResource(node *yaml.Node) bool {
	return has(node, "kind", func(kind string) bool { return kind == "scenario" }) ||
		has(node, "apiVersion", func(version string) bool { return strings.Contains(version, "rollprobe") })
}

// entry is a key and its value, with aliases resolved.
type entry struct{ key, value *yaml.Node }

func (r *fileReader) errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", r.path, node.Line, fmt.Errorf(format, args...))
}

func unalias(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func items(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// checkSize limits the depth and size of a document with its aliases expanded, before anything expands them.
func (r *fileReader) checkSize(node *yaml.Node, depth int) error {
	if r.values++; r.values > maxValues {
		return r.errorAt(node, "with its aliases it comes to over %d values: use fewer", maxValues)
	}
	if depth > maxDepth {
		return r.errorAt(node, "it nests over %d levels deep, or refers to itself: flatten it", maxDepth)
	}
	for _, child := range unalias(node).Content {
		if err := r.checkSize(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) readDocument(root *yaml.Node) error {
	if slices.ContainsFunc(items(root), isScenarioAsResource) {
		return r.errorAt(root, "a scenario has no apiVersion, kind, metadata or spec: put its keys at the top, such as 'workload: deploy/web'")
	}
	// Manifests are recognised before checkSize, as a CustomResourceDefinition often nests deeper than its limit.
	if len(items(root)) > 0 && isManifest(items(root)[0]) {
		r.manifest = cmp.Or(r.manifest, root)
		return nil
	}
	if err := r.checkSize(root, 0); err != nil || isNull(root) {
		return err
	}
	for _, item := range items(unalias(root)) {
		if err := r.readScenario(unalias(item)); err != nil {
			return err
		}
	}
	return nil
}

// entries lists a mapping's own keys, and then those that it merges in with << and does not override.
func (r *fileReader) entries(mapping *yaml.Node) ([]entry, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, r.errorAt(mapping, "keys and values were expected here, such as 'workload: deploy/web'")
	}
	var own, merged []entry
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := unalias(pair[0]), unalias(pair[1])
		if earlier := indexOf(own, key.Value); earlier >= 0 {
			return nil, r.errorAt(key, "%s is set on line %d too: keep one, or start a new scenario with ---", key.Value, own[earlier].key.Line)
		}
		if len(own) > maxKeys {
			return nil, r.errorAt(key, "there are over %d keys here: use fewer", maxKeys)
		}
		if key.Tag != "!!merge" {
			own = append(own, entry{key, value})
			continue
		}
		for _, source := range items(value) {
			more, err := r.entries(unalias(source))
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
	}
	return withDefaults(own, merged), nil
}

func indexOf(entries []entry, key string) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.key.Value == key })
}

// withDefaults returns entries, followed by those defaults whose keys it lacks.
func withDefaults(entries, defaults []entry) []entry {
	entries = slices.Clip(entries)
	for _, e := range defaults {
		if indexOf(entries, e.key.Value) < 0 {
			entries = append(entries, e)
		}
	}
	return entries
}

func (r *fileReader) readScenario(mapping *yaml.Node) error {
	entries, err := r.entries(mapping)
	if err != nil {
		return err
	}
	// These keys only hold anchors, or point a text editor at the schema.
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return strings.HasPrefix(e.key.Value, "x-") || strings.HasPrefix(e.key.Value, ".") || e.key.Value == "$schema"
	})
	if len(entries) == 0 {
		return nil
	}
	variants := []variant{{}}
	if i := indexOf(entries, "matrix"); i >= 0 {
		if variants, err = r.expand(entries[i].value); err != nil {
			return err
		}
		entries = slices.Delete(entries, i, i+1)
	}
	if r.documents++; len(r.scenarios)+len(variants) > maxScenarios {
		return r.errorAt(mapping, "the file comes to over %d scenarios: split it", maxScenarios)
	}
	for _, v := range variants {
		if err := r.build(mapping, entries, v); err != nil {
			return err
		}
	}
	return nil
}

// build makes one scenario from a document's entries and one combination of its matrix, which overrides them.
func (r *fileReader) build(mapping *yaml.Node, entries []entry, v variant) error {
	s := r.newScenario()
	s.Dir, s.Source = filepath.Dir(r.path), fmt.Sprintf("%s:%d", r.path, mapping.Line)
	name := strings.TrimSuffix(filepath.Base(r.path), filepath.Ext(r.path))
	if name == "scenario" || name == "scenarios" {
		name = filepath.Base(disk.Abs(s.Dir))
	}
	if r.documents > 1 {
		name += fmt.Sprintf(" %d", r.documents)
	}
	_ = s.Keys.Set("name", name) // any text is a valid name
	for _, e := range withDefaults(v.entries, entries) {
		if err := r.set(s.Keys, e); err != nil {
			return err
		}
	}
	if len(v.labels) > 0 {
		_ = s.Keys.Set("name", s.value("name")+" ("+strings.Join(v.labels, ", ")+")")
	}
	r.scenarios = append(r.scenarios, s)
	return nil
}

// variant is one combination of a matrix.
type variant struct {
	entries []entry
	labels  []string
}

func (r *fileReader) expand(matrix *yaml.Node) ([]variant, error) {
	const longestLabel = 40
	axes, err := r.entries(matrix)
	if err != nil {
		return nil, err
	}
	variants := []variant{{}}
	for _, axis := range axes {
		if axis.value.Kind != yaml.SequenceNode || len(axis.value.Content) == 0 {
			return nil, r.errorAt(axis.key, "the matrix needs a list of values for %s, such as [a, b]", axis.key.Value)
		}
		if len(variants)*len(axis.value.Content) > maxScenarios {
			return nil, r.errorAt(axis.key, "the matrix grows past %d scenarios: use fewer values", maxScenarios)
		}
		var next []variant
		secret := false
		r.newScenario().Keys.VisitAll(func(flag *pflag.Flag) { secret = secret || Key(flag.Name) == axis.key.Value && Has(flag, "secret") })
		for _, v := range variants {
			for i, value := range axis.value.Content {
				// The label goes into the scenario's name and so into reports. A value that may be a secret is numbered instead.
				label := unalias(value).Value
				if label == "" || len(label) > longestLabel || secret || strings.ContainsAny(label, "{?") {
					label = fmt.Sprintf("#%d", i+1)
				}
				next = append(next, variant{
					append(slices.Clone(v.entries), entry{axis.key, unalias(value)}),
					append(slices.Clone(v.labels), axis.key.Value+"="+label),
				})
			}
		}
		variants = next
	}
	return variants, nil
}

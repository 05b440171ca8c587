package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fileReader turns the documents of one file into scenarios.
type fileReader struct {
	path      string
	defaults  Scenario
	scenarios []*Scenario
	documents int
	values    int
	// manifest is the first document that is a Kubernetes manifest.
	manifest *yaml.Node
}

func (r *fileReader) result() ([]*Scenario, error) {
	switch {
	case r.manifest != nil && len(r.scenarios) > 0:
		// Not errManifest: a folder's manifests are passed over, and these scenarios would never run.
		return nil, r.at(r.manifest, errors.New("a Kubernetes manifest shares this file with a scenario: move it to a file of its own"))
	case r.manifest != nil:
		return nil, r.at(r.manifest, errManifest)
	case len(r.scenarios) == 0:
		return nil, fmt.Errorf("%s holds no scenario: write at least 'workload: deploy/NAME'", r.path)
	}
	return r.scenarios, nil
}

func hasKey(node *yaml.Node, key string) bool {
	for i := 0; i < len(node.Content) && node.Kind == yaml.MappingNode; i += 2 {
		if node.Content[i].Value == key {
			return true
		}
	}
	return false
}

func isManifest(node *yaml.Node) bool {
	return hasKey(node, "apiVersion") && hasKey(node, "kind") && !hasKey(node, "workload")
}

// isScenarioAsResource finds a scenario written like a Kubernetes object, which a folder would pass over as a manifest.
func isScenarioAsResource(node *yaml.Node) bool {
	for i := 0; i < len(node.Content) && node.Kind == yaml.MappingNode; i += 2 {
		key, value := node.Content[i].Value, strings.ToLower(node.Content[i+1].Value)
		if key == "kind" && value == "scenario" || key == "apiVersion" && strings.Contains(value, "rollprobe") {
			return true
		}
	}
	return false
}

// entry is a key and its value, with aliases followed.
type entry struct{ key, value *yaml.Node }

func (r *fileReader) at(node *yaml.Node, err error) error {
	return fmt.Errorf("%s:%d: %w", r.path, node.Line, err)
}

func followed(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// measure bounds what a document expands to, before anything expands it.
func (r *fileReader) measure(node *yaml.Node, depth int) error {
	if r.values++; r.values > maxValues {
		return r.at(node, fmt.Errorf("with its aliases it comes to over %d values: use fewer", maxValues))
	}
	if depth > maxDepth {
		return r.at(node, fmt.Errorf("it nests over %d levels deep, or refers to itself: flatten it", maxDepth))
	}
	for _, child := range followed(node).Content {
		if err := r.measure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) readDocument(root *yaml.Node) error {
	if isScenarioAsResource(root) || root.Kind == yaml.SequenceNode && slices.ContainsFunc(root.Content, isScenarioAsResource) {
		return r.at(root, errors.New("a scenario has no apiVersion, kind, metadata or spec: put its keys at the top, such as 'workload: deploy/web'"))
	}
	// The limits are for scenarios: a custom resource's definition is often deeper.
	if isManifest(root) || root.Kind == yaml.SequenceNode && len(root.Content) > 0 && isManifest(root.Content[0]) {
		r.manifest = cmp.Or(r.manifest, root)
		return nil
	}
	if err := r.measure(root, 0); err != nil || isNull(root) {
		return err
	}
	items := []*yaml.Node{root}
	if followed(root).Kind == yaml.SequenceNode {
		items = followed(root).Content
	}
	for _, item := range items {
		if err := r.readScenario(followed(item)); err != nil {
			return err
		}
	}
	return nil
}

// entries lists a mapping's own keys, and then those that it merges and does not override.
func (r *fileReader) entries(mapping *yaml.Node) ([]entry, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, r.at(mapping, errors.New("keys and values were expected here, such as 'workload: deploy/web'"))
	}
	var own, merged []entry
	has := func(key *yaml.Node) func(entry) bool { return func(e entry) bool { return e.key.Value == key.Value } }
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := followed(pair[0]), followed(pair[1])
		if earlier := slices.IndexFunc(own, has(key)); earlier >= 0 {
			return nil, r.at(key, fmt.Errorf("%s is set on line %d too: keep one, or start a new scenario with ---", key.Value, own[earlier].key.Line))
		}
		if len(own) > maxKeys {
			return nil, r.at(key, fmt.Errorf("there are over %d keys here: use fewer", maxKeys))
		}
		if key.Tag != "!!merge" {
			own = append(own, entry{key, value})
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range sources {
			more, err := r.entries(followed(source))
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
	}
	for _, e := range merged {
		if !slices.ContainsFunc(own, has(e.key)) {
			own = append(own, e)
		}
	}
	return own, nil
}

func (r *fileReader) readScenario(mapping *yaml.Node) error {
	entries, err := r.entries(mapping)
	if err != nil {
		return err
	}
	// Such keys only hold anchors, or guide an editor.
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return strings.HasPrefix(e.key.Value, "x-") || strings.HasPrefix(e.key.Value, ".") || e.key.Value == "$schema"
	})
	if len(entries) == 0 {
		return nil
	}
	variants := []variant{{}}
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.key.Value == "matrix" }); i >= 0 {
		if variants, err = r.expand(entries[i].value); err != nil {
			return err
		}
		entries = slices.Delete(entries, i, i+1)
	}
	if r.documents++; len(r.scenarios)+len(variants) > maxScenarios {
		return r.at(mapping, fmt.Errorf("the file comes to over %d scenarios: split it", maxScenarios))
	}
	for _, v := range variants {
		if err := r.build(mapping, entries, v); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) build(mapping *yaml.Node, entries []entry, v variant) error {
	s := r.defaults
	s.Dir, s.Source = filepath.Dir(r.path), fmt.Sprintf("%s:%d", r.path, mapping.Line)
	s.Name = strings.TrimSuffix(filepath.Base(r.path), filepath.Ext(r.path))
	if s.Name == "scenario" || s.Name == "scenarios" {
		s.Name = filepath.Base(absolute(s.Dir))
	}
	if r.documents > 1 {
		s.Name += fmt.Sprintf(" %d", r.documents)
	}
	keys := s.keys()
	for i, e := range slices.Concat(v.entries, entries) {
		varied := slices.ContainsFunc(v.entries, func(other entry) bool { return other.key.Value == e.key.Value })
		if i >= len(v.entries) && varied {
			continue
		}
		if err := r.set(keys, e); err != nil {
			return err
		}
	}
	if len(v.labels) > 0 {
		s.Name += " (" + strings.Join(v.labels, ", ") + ")"
	}
	r.scenarios = append(r.scenarios, &s)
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
			return nil, r.at(axis.key, fmt.Errorf("the matrix needs a list of values for %s, such as [a, b]", axis.key.Value))
		}
		if len(variants)*len(axis.value.Content) > maxScenarios {
			return nil, r.at(axis.key, fmt.Errorf("the matrix grows past %d scenarios: use fewer values", maxScenarios))
		}
		var next []variant
		for _, v := range variants {
			for i, value := range axis.value.Content {
				// A name goes into reports, so it takes no value that may be a secret.
				label := followed(value).Value
				if label == "" || len(label) > longestLabel || slices.Contains(secretKeys, axis.key.Value) || strings.ContainsAny(label, "{?") {
					label = fmt.Sprintf("#%d", i+1)
				}
				next = append(next, variant{
					append(slices.Clone(v.entries), entry{axis.key, followed(value)}),
					append(slices.Clone(v.labels), axis.key.Value+"="+label),
				})
			}
		}
		variants = next
	}
	return variants, nil
}

package scenarios

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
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
	secretKeys      = []string{"header", "param", "body", "exec", "url", "patch", "setupPatch", "expectBody", "pushgateway"}
	// choiceKeys take one of a few words, which people write as FastCGI, NodePort or IPv6.
	choiceKeys = []string{"protocol", "connections", "from", "via", "ipFamily", "podChecks", "witness"}
	patchKeys  = []string{"patch", "setupPatch"}
)

// keys binds every key of a scenario file to s, under its flag's name.
func (s *Scenario) keys() *pflag.FlagSet {
	f := newFlagSet()
	f.StringVar(&s.Name, "name", s.Name, "the scenario's name in reports and baselines (default: the file's)")
	f.StringVar(&s.Workload, "workload", s.Workload, "what to roll, as KIND/NAME")
	f.StringVar(&s.Context, "context", s.Context, "the kubeconfig context")
	f.StringVar(&s.Namespace, "namespace", s.Namespace, "the workload's namespace")
	f.StringArrayVar(&s.Setup.Manifests, "manifests", s.Setup.Manifests, "files or folders to deploy into a throw-away namespace for each rollout")
	f.StringVar(&s.Setup.Patch, "setup-patch", s.Setup.Patch, "a patch for the workload in those manifests, applied before they are deployed")
	f.StringVar(&s.ExpectCause, "expect-cause", s.ExpectCause, "pass only if the largest finding has this cause")
	f.StringVar(&s.ExpectStall, "expect-stall", s.ExpectStall, "pass only if the rollout stalls for this reason")
	f.AddFlagSet(s.allFlags())
	return f
}

var hyphenated = regexp.MustCompile(`-.`)

func camelCase(flag string) string {
	return hyphenated.ReplaceAllStringFunc(flag, func(pair string) string { return strings.ToUpper(pair[1:]) })
}

func (r *fileReader) set(keys *pflag.FlagSet, e entry) error {
	var flag *pflag.Flag
	known := []string{"matrix"}
	keys.VisitAll(func(candidate *pflag.Flag) {
		if known = append(known, camelCase(candidate.Name)); camelCase(candidate.Name) == e.key.Value {
			flag = candidate
		}
	})
	switch {
	case slices.Contains(commandLineOnly, e.key.Value):
		return r.at(e.key, fmt.Errorf("%s cannot be set in a file: pass it on the command line", e.key.Value))
	case flag == nil:
		return r.at(e.key, fmt.Errorf("unknown key %q: did you mean %s?", e.key.Value, nearest(e.key.Value, known)))
	}
	texts, err := r.spell(flag, e)
	for i := 0; i < len(texts) && err == nil; i++ {
		if err = flag.Value.Set(texts[i]); err != nil {
			err = fmt.Errorf("cannot be %q: %w", texts[i], err)
		}
	}
	if err != nil {
		return r.at(e.key, fmt.Errorf("%s %w", e.key.Value, err))
	}
	return nil
}

func nearest(key string, known []string) string {
	squeeze := strings.NewReplacer("-", "", "_", "", " ", "")
	key = strings.ToLower(squeeze.Replace(key[:min(len(key), 100)]))
	distance := func(candidate string) int {
		candidate = strings.ToLower(candidate)
		edits := 2 * levenshtein.ComputeDistance(key, candidate)
		// Swapped letters cost two edits, as much as some quite other word.
		if slices.Equal(slices.Sorted(slices.Values([]byte(key))), slices.Sorted(slices.Values([]byte(candidate)))) {
			return min(edits, 1)
		}
		return edits
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}

// spell gives a value as it would be typed after the flag, once for each use of the flag.
func (r *fileReader) spell(flag *pflag.Flag, e entry) ([]string, error) {
	node, repeatable := e.value, flag.Value.Type() == "stringArray"
	switch {
	case isNull(node):
		return nil, errors.New("has no value: give it one, or drop the key")
	case node.Kind == yaml.ScalarNode && flag.Value.Type() == "bool":
		return spellBool(node.Value)
	case node.Kind == yaml.ScalarNode && slices.Contains(choiceKeys, e.key.Value):
		return []string{strings.ToLower(strings.TrimSpace(node.Value))}, nil
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}, nil
	case slices.Contains(patchKeys, e.key.Value):
		var patch any
		keepText(node)
		if err := node.Decode(&patch); err != nil {
			return nil, fmt.Errorf("cannot be read: %w", err)
		}
		text, err := json.Marshal(patch)
		return []string{string(text)}, err
	case node.Kind == yaml.MappingNode && repeatable && flag.Name != "manifests":
		return r.spellPairs(flag, node)
	case node.Kind == yaml.MappingNode, !repeatable && flag.Name != "expect-status":
		return nil, errors.New("takes one value: put several under matrix, or quote the text")
	}

	var texts []string
	for _, item := range node.Content {
		more, err := r.spell(flag, entry{e.key, followed(item)})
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

// keepText leaves dates and keys as they were typed. JSON has no other form for either.
func keepText(node *yaml.Node) {
	for i, child := range followed(node).Content {
		isKey := followed(node).Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge"
		if child = followed(child); child.Kind == yaml.ScalarNode && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		keepText(child)
	}
}

func (r *fileReader) spellPairs(flag *pflag.Flag, mapping *yaml.Node) ([]string, error) {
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

func spellBool(text string) ([]string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return []string{"true"}, nil
	case "false", "no", "off", "0":
		return []string{"false"}, nil
	}
	return nil, fmt.Errorf("cannot be %q: write true or false", text)
}

// Override sets a flag from the command line on a scenario from a file. A path is taken from the working folder.
func (s *Scenario) Override(flag *pflag.Flag) error {
	own := s.allFlags().Lookup(flag.Name)
	if own == nil {
		return nil
	}
	if list, several := flag.Value.(pflag.SliceValue); several {
		return own.Value.(pflag.SliceValue).Replace(list.GetSlice())
	}
	if limits, byPhase := own.Value.(*phaseLimits); byPhase {
		*limits = nil // Set adds to them
	}
	value := flag.Value.String()
	if path, isPath := NamedFile(flag); isPath {
		here, err := os.Getwd()
		if err != nil {
			return err
		}
		value = strings.TrimSuffix(value, path) + resolve(here, path)
	}
	return own.Value.Set(value)
}

// NamedFile returns the file that a flag's value names, if it names one.
func NamedFile(flag *pflag.Flag) (path string, names bool) {
	value := flag.Value.String()
	switch flag.Name {
	case "targets", "cacert", "cert", "key", "apply", "agent-binary", "baseline", "record", "json", "junit", "markdown", "html", "metrics-file":
		return value, true
	case "patch":
		return strings.TrimPrefix(value, "@"), !strings.ContainsAny(value, ":{[")
	case "body":
		return strings.CutPrefix(value, "@")
	}
	return "", false
}

// Settings returns the keys that differ from their defaults, as they were understood.
// Values that may be secrets are left out.
func (s *Scenario) Settings() map[string]any {
	settings, defaults := map[string]any{}, new(Default()).keys()
	s.keys().VisitAll(func(flag *pflag.Flag) {
		key := camelCase(flag.Name)
		switch value := flag.Value.String(); {
		case value == defaults.Lookup(flag.Name).Value.String():
		case slices.Contains(secretKeys, key):
			settings[key] = "(set)"
		case key == "path" && strings.Contains(value, "?"):
			settings[key] = value[:strings.Index(value, "?")] + "?(set)"
		default:
			settings[key] = value
		}
	})
	return settings
}

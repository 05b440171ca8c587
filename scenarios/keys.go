package scenarios

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
	"github.com/rollprobe/rollprobe/scenarios/internal/results"
	"github.com/rollprobe/rollprobe/scenarios/internal/scenariofile"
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
	f.Lookup("setup-patch").Annotations = map[string][]string{"secret": {"true"}, "patch": {"true"}}
	f.Lookup("pushgateway").Annotations = map[string][]string{"secret": {"true"}}
	return f
}

// Read returns the scenarios in files and folders, in order. It does not call Check on them.
func Read(paths ...string) ([]*Scenario, error) { return ReadWith(Default(), paths...) }

// ReadWith is Read with other defaults, whose lists and limits on drops must be empty.
func ReadWith(defaults Scenario, paths ...string) ([]*Scenario, error) {
	bound := map[*pflag.FlagSet]*Scenario{}
	reader := scenariofile.Reader(func() scenariofile.Scenario {
		s := new(defaults)
		keys := s.keys()
		bound[keys] = s
		return scenariofile.Scenario{Keys: keys, Dir: s.Dir}
	})
	var all []*Scenario
	for _, path := range paths {
		found, err := reader.Read(path)
		if err != nil {
			return nil, err
		}
		for _, read := range found {
			s := bound[read.Keys]
			s.Dir, s.Source = read.Dir, read.Source
			all = append(all, s)
		}
	}
	if err := checkDistinct(all); err != nil {
		return nil, err
	}
	return all, nil
}

// checkDistinct fails if one scenario's results would replace another's. Baselines and recordings are found by name.
func checkDistinct(all []*Scenario) error {
	sources, writers := map[string]string{}, map[string]string{}
	for _, s := range all {
		key := strings.ToLower(results.FileName(s.title()))
		if other, taken := sources[key]; taken {
			return fmt.Errorf("%s: the name %q is too similar to that of the scenario at %s: give each its own name", s.Source, s.Name, other)
		}
		sources[key] = s.Source
		for _, out := range results.Files(s.Outputs, s.Dir) {
			path := disk.Abs(out.Path)
			if other, taken := writers[path]; taken && other != s.Name {
				return fmt.Errorf("%s: %s is written by %q too: pass --%s to get one file for the whole suite", s.Source, out.Path, other, out.Flag)
			}
			writers[path] = s.Name
		}
	}
	return nil
}

// Override sets a flag from the command line on a scenario from a file. A path is taken from the working folder.
func (s *Scenario) Override(flag *pflag.Flag) error {
	own := s.allFlags().Lookup(flag.Name)
	if own == nil {
		return nil
	}
	if list, several := flag.Value.(pflag.SliceValue); several {
		values := list.GetSlice()
		for i, value := range values {
			if flag.Name == "access-log" && exists(value) {
				values[i] = disk.Abs(value)
			}
		}
		return own.Value.(pflag.SliceValue).Replace(values)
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
		value = strings.TrimSuffix(value, path) + disk.Resolve(here, path)
	}
	return own.Value.Set(value)
}

// NamedFile returns the file that a flag's value names, if it names one.
func NamedFile(flag *pflag.Flag) (path string, names bool) {
	value := flag.Value.String()
	switch known := cmp.Or(new(Scenario).allFlags().Lookup(flag.Name), flag); {
	case scenariofile.Has(known, "file"),
		slices.Contains([]string{"agent-binary", "baseline", "record", "json", "junit", "markdown", "html", "metrics-file"}, flag.Name):
		return value, true
	case scenariofile.Has(known, "patch"):
		return strings.TrimPrefix(value, "@"), !strings.ContainsAny(value, ":{[")
	case scenariofile.Has(known, "at-file"):
		return strings.CutPrefix(value, "@")
	case flag.Name == "access-log":
		logs := flag.Value.(pflag.SliceValue).GetSlice()
		if i := slices.IndexFunc(logs, exists); i >= 0 {
			return logs[i], true
		}
	}
	return "", false
}

// exists tells an access log's file from a workload.
func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// given returns the values of the keys with an annotation, where they are set.
func (s *Scenario) given(annotation string) (values []string) {
	s.keys().VisitAll(func(flag *pflag.Flag) {
		if value := flag.Value.String(); scenariofile.Has(flag, annotation) && !slices.Contains([]string{"", "[]", "false"}, value) {
			values = append(values, value)
		}
	})
	return values
}

// Settings returns the keys that differ from their defaults, as they were understood.
// Values that may be secrets are left out.
func (s *Scenario) Settings() map[string]any {
	settings, defaults := map[string]any{}, new(Default()).keys()
	s.keys().VisitAll(func(flag *pflag.Flag) {
		key := scenariofile.Key(flag.Name)
		switch value := flag.Value.String(); {
		case value == defaults.Lookup(flag.Name).Value.String():
		case scenariofile.Has(flag, "secret"):
			settings[key] = "(set)"
		case key == "path" && strings.Contains(value, "?"):
			settings[key] = value[:strings.Index(value, "?")] + "?(set)"
		default:
			settings[key] = value
		}
	})
	return settings
}

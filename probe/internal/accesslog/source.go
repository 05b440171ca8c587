// Package accesslog finds a run's own requests in the logs of proxies, and says which pods each was sent to.
// It keeps nothing of other people's lines.
package accesslog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Source is one value of --access-log.
type Source struct {
	// Path is empty for a workload, whose Namespace is empty if it is the run's.
	Path, Namespace string

	kind *workload.Kind
	name string
	// workload is set by Find.
	workload *workload.Workload
}

// Name is the one that a recording gives it.
func (s *Source) Name() string {
	if s.Path != "" {
		return filepath.Base(s.Path)
	}
	return strings.TrimPrefix(s.Namespace+"/"+s.kind.Ref(s.name), "/")
}

// Parse reads the values of --access-log. One that names an existing file is that file.
func Parse(o options.Options) (sources []*Source, err error) {
	for _, value := range o.AccessLogs {
		source, err := parseSource(o, value)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(sources, func(other *Source) bool { return *other == *source }) {
			sources = append(sources, source)
		}
	}
	return sources, nil
}

func parseSource(o options.Options, value string) (*Source, error) {
	info, statErr := os.Stat(o.Resolve(value))
	if statErr == nil && !info.IsDir() {
		if record, err := os.Stat(o.Resolve(o.Record)); err == nil && os.SameFile(record, info) {
			return nil, fmt.Errorf("--record would overwrite %s, which the run reads: give it another file", value)
		}
		return &Source{Path: o.Resolve(value)}, nil
	}
	source, reference := &Source{}, value
	if first, rest, _ := strings.Cut(value, "/"); strings.Contains(rest, "/") && len(validation.IsDNS1123Label(first)) == 0 {
		source.Namespace, reference = first, rest
	}
	var err error
	switch source.kind, source.name, err = workload.Parse(reference); {
	case err == nil:
		return source, nil
	case statErr == nil:
		return nil, fmt.Errorf("--access-log %s is a folder: name each file in it", value)
	case !errors.Is(statErr, fs.ErrNotExist):
		return nil, fmt.Errorf("--access-log cannot be read (%w): check the path", statErr)
	}
	return nil, fmt.Errorf("--access-log %q is neither a file nor a workload: check the path, or write [NAMESPACE/]KIND/NAME, where KIND is %s",
		value, options.OneOf(workload.KindNames()))
}

// Allow adds what it takes to read a workload's logs, in that workload's namespace.
func (s *Source) Allow(r *cluster.Rules) {
	if s.Path == "" {
		r.Allow("get", s.kind.Resource.Group, s.kind.Resource.Resource, s.name)
		r.Allow("list", "", "pods")
		r.Allow("get", "", "pods/log")
	}
}

// Find checks that each source can be read. client may be nil if all are files.
func Find(ctx context.Context, client *cluster.Client, sources []*Source) error {
	for _, source := range sources {
		if err := source.find(ctx, client); err != nil {
			return fmt.Errorf("--access-log %s: %w", source.Name(), err)
		}
	}
	return nil
}

func (s *Source) find(ctx context.Context, client *cluster.Client) (err error) {
	if s.Path != "" {
		if info, err := os.Stat(s.Path); err != nil || !info.Mode().IsRegular() {
			return err // a pipe can be opened only once
		}
		file, err := os.Open(s.Path)
		if err != nil {
			return fmt.Errorf("%w: make it readable, or give a copy", err)
		}
		return file.Close()
	}
	ctx, cancel := client.Bound(ctx)
	defer cancel()
	if s.Namespace != "" {
		client = client.In(s.Namespace)
	}
	if client.Require(ctx, core.Resource("pods/log"), "", "get") != nil || client.Require(ctx, core.Resource("pods"), "", "list") != nil ||
		client.Require(ctx, s.kind.Resource.GroupResource(), s.name, "get") != nil {
		return fmt.Errorf("no permission to get it, list pods and get pods/log in namespace %s: ask for it "+
			"('rollprobe manifests rbac --access-log %s' prints a role), or save the log to a file", client.Namespace, s.Name())
	}
	if s.workload, err = workload.Find(ctx, client, s.kind.Ref(s.name)); err != nil && s.Namespace == "" {
		return fmt.Errorf("%w; for another namespace, write NAMESPACE/%s", err, s.Name())
	}
	return err
}

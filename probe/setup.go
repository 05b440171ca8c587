package probe

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/objects"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/sandbox"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Setup is what to deploy into a throw-away namespace before a run.
type Setup struct {
	// Manifests are files or folders.
	Manifests []string
	// Patch is a strategic merge patch, or its file, for the run's workload as the manifests have it.
	Patch string
}

// Check finds the mistakes that show without a cluster.
func (s Setup) Check(o Options) error {
	_, err := s.read(options.Options(o))
	return err
}

func (s Setup) read(o options.Options) ([]*unstructured.Unstructured, error) {
	if len(s.Manifests) == 0 {
		if s.Patch != "" {
			return nil, errors.New("setupPatch changes the scenario's manifests, and it has none: add manifests, or use patch")
		}
		return nil, nil
	}
	var manifests []*unstructured.Unstructured
	for _, path := range s.Manifests {
		found, err := objects.Read(o.Resolve(path))
		if err != nil {
			return nil, fmt.Errorf("manifests: %w", err)
		}
		manifests = append(manifests, found...)
	}
	kind, name, err := workload.Parse(o.Workload)
	if err != nil {
		return nil, err
	}
	for _, object := range manifests {
		if object.GetKind() != kind.Name || object.GetName() != name {
			continue
		}
		if s.Patch != "" {
			patch, err := objects.ReadPatch(o, s.Patch)
			if err == nil {
				err = objects.Patch(object, patch)
			}
			if err != nil {
				return nil, fmt.Errorf("setupPatch: %w", err)
			}
		}
		return manifests, nil
	}
	return nil, fmt.Errorf("the manifests hold no %s: correct workload, or add its manifest", o.Workload)
}

// connect reads the manifests, and checks that they could be deployed.
func (s Setup) connect(ctx context.Context, in Cluster, o Options) (*cluster.Client, []*unstructured.Unstructured, error) {
	manifests, err := s.read(options.Options(o))
	if err != nil {
		return nil, nil, err
	}
	client, err := in.connect()
	if err != nil {
		return nil, nil, err
	}
	return client, manifests, sandbox.Check(ctx, client, manifests)
}

// Preview checks that the manifests could be deployed, and describes the run as far as it can be
// before they are. The plan cannot be run.
func (s Setup) Preview(ctx context.Context, in Cluster, o Options) (*Plan, error) {
	inputs, err := plan.Read(options.Options(o))
	if err != nil {
		return nil, err
	}
	client, _, err := s.connect(ctx, in, o)
	if err != nil {
		return nil, err
	}
	preview, err := plan.Preview(inputs, client)
	if err != nil {
		return nil, err
	}
	return describePlan(ctx, in, preview), nil
}

// Deploy makes a namespace, applies the manifests there, and waits until their workloads are available.
// It returns the cluster with that namespace, and a function that deletes it. After an error there is nothing to delete.
func (s Setup) Deploy(ctx context.Context, in Cluster, o Options) (deployed Cluster, remove func() error, err error) {
	client, manifests, err := s.connect(ctx, in, o)
	if err != nil {
		return in, nil, err
	}
	box, err := sandbox.Create(ctx, client)
	if err != nil {
		return in, nil, err
	}
	if err := box.Fill(ctx, manifests, o.Timeout, o.StallTimeout); err != nil {
		return in, nil, errors.Join(err, box.Remove())
	}
	in.Namespace = client.Namespace
	return in, box.Remove, nil
}

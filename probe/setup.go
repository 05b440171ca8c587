package probe

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollprobe/rollprobe/probe/internal/sandbox"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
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
	_, err := s.read(o)
	return err
}

func (s Setup) read(o Options) ([]*unstructured.Unstructured, error) {
	if len(s.Manifests) == 0 {
		if s.Patch != "" {
			return nil, errors.New("setupPatch changes the scenario's manifests, and it has none: add manifests, or use patch")
		}
		return nil, nil
	}
	var objects []*unstructured.Unstructured
	for _, path := range s.Manifests {
		found, err := trigger.ReadManifests(o.path(path))
		if err != nil {
			return nil, fmt.Errorf("manifests: %w", err)
		}
		objects = append(objects, found...)
	}
	kind, name, err := workload.Parse(o.Workload)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		if object.GetKind() != kind.Name || object.GetName() != name {
			continue
		}
		if s.Patch != "" {
			patch, err := o.readPatch(s.Patch)
			if err == nil {
				err = trigger.PatchManifest(object, patch)
			}
			if err != nil {
				return nil, fmt.Errorf("setupPatch: %w", err)
			}
		}
		return objects, nil
	}
	return nil, fmt.Errorf("the manifests hold no %s: correct workload, or add its manifest", o.Workload)
}

// Preview checks that the manifests could be deployed, and describes the run as far as it can be
// before they are. The plan cannot be run.
func (s Setup) Preview(ctx context.Context, in Cluster, o Options) (*Plan, error) {
	objects, err := s.read(o)
	if err != nil {
		return nil, err
	}
	inputs, err := o.read()
	if err != nil {
		return nil, err
	}
	client, err := in.connect()
	if err != nil {
		return nil, err
	}
	if err := sandbox.Check(ctx, client, objects); err != nil {
		return nil, err
	}
	kind, name, _ := workload.Parse(o.Workload) // read has checked it
	described := &recording.Workload{Context: client.Context, Namespace: "(new)", Kind: kind.Name, Name: name}
	identity := client.Identity(ctx)
	p := &Plan{Header: recording.Header{Workload: described}, Changes: true, Cluster: identity.Cluster, User: identity.User}
	if o.Witness != "off" {
		p.Witness = witnessAction + ", unless the route shows that load reaches them"
	}
	described.Trigger, p.Action = actionOf(o.trigger(inputs.change, &workload.Workload{Kind: kind, Name: name, Client: client}, nil))
	return p, nil
}

// Deploy makes a namespace, applies the manifests there, and waits until their workloads are
// available. It returns the cluster with that namespace, and a
// function that deletes it. After an error there is nothing to delete.
func (s Setup) Deploy(ctx context.Context, in Cluster, o Options) (deployed Cluster, remove func() error, err error) {
	objects, err := s.read(o)
	if err != nil {
		return in, nil, err
	}
	client, err := in.connect()
	if err != nil {
		return in, nil, err
	}
	if err := sandbox.Check(ctx, client, objects); err != nil {
		return in, nil, err
	}
	box, err := sandbox.Create(ctx, client)
	if err != nil {
		return in, nil, err
	}
	if err := box.Fill(ctx, objects, o.Timeout, o.StallTimeout); err != nil {
		return in, nil, errors.Join(err, box.Remove())
	}
	in.Namespace = client.Namespace
	return in, box.Remove, nil
}

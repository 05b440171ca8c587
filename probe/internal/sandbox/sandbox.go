// Package sandbox makes throw-away namespaces.
package sandbox

import (
	"context"
	"fmt"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/objects"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

const (
	label = "rollprobe/throw-away"
	// heartbeat is an annotation with the time at which the namespace was last known to be in use.
	heartbeat       = "rollprobe/in-use"
	heartbeatEvery  = 30 * time.Second
	abandonedAfter  = 10 * time.Minute
	removeLimit     = 2 * time.Minute
	pollEvery       = 100 * time.Millisecond
	minStallTimeout = 20 * time.Second
	// routeLag gives the nodes time to add routes to the last pod before load starts.
	routeLag = 2 * time.Second
)

type Sandbox struct {
	client *cluster.Client
	stop   context.CancelFunc
}

// Check finds reasons why manifests cannot go into a sandbox. It clears their namespace, and changes nothing in the cluster.
func Check(ctx context.Context, client *cluster.Client, manifests []*unstructured.Unstructured) error {
	ctx, cancel := client.Bound(ctx)
	defer cancel()
	if _, err := create(ctx, client, []string{meta.DryRunAll}); err != nil {
		return err
	}
	applier := objects.NewApplier(client)
	for _, object := range manifests {
		object.SetNamespace("")
		if err := applier.RequireNamespaced(object); err != nil {
			return err
		}
	}
	return nil
}

// Create makes a namespace and points client at it. It also deletes those of runs that were killed.
func Create(ctx context.Context, client *cluster.Client) (*Sandbox, error) {
	// Ignore an interrupt here, or a namespace might be created and never removed.
	ctx, cancel := client.Bound(context.WithoutCancel(ctx))
	defer cancel()
	deleteAbandoned(ctx, client)
	name, err := create(ctx, client, nil)
	if err != nil {
		return nil, err
	}
	client.Namespace = name
	s := &Sandbox{client: client}
	ctx, s.stop = context.WithCancel(context.Background())
	go s.sendHeartbeats(ctx)
	return s, nil
}

func create(ctx context.Context, client *cluster.Client, dryRun []string) (string, error) {
	name := "rollprobe-" + rand.String(6)
	_, err := client.CoreV1().Namespaces().Create(ctx, &core.Namespace{ObjectMeta: meta.ObjectMeta{
		Name: name, Labels: map[string]string{cluster.ManagedBy: "rollprobe", label: "true"},
		Annotations: map[string]string{heartbeat: time.Now().UTC().Format(time.RFC3339)},
	}}, meta.CreateOptions{DryRun: dryRun})
	if apierrors.IsForbidden(err) {
		return "", fmt.Errorf("no permission to create a namespace for the scenario's manifests: grant it, or deploy them yourself (%w)", err)
	}
	return name, client.Explain("create a namespace", err)
}

func deleteAbandoned(ctx context.Context, client *cluster.Client) {
	namespaces, err := client.CoreV1().Namespaces().List(ctx, meta.ListOptions{LabelSelector: label + "," + cluster.ManagedBy + "=rollprobe"})
	if err != nil {
		return // this clean-up is optional, and needs permission to list namespaces
	}
	for _, namespace := range namespaces.Items {
		if used, err := time.Parse(time.RFC3339, namespace.Annotations[heartbeat]); err == nil && time.Since(used) > abandonedAfter {
			_ = client.CoreV1().Namespaces().Delete(ctx, namespace.Name, meta.DeleteOptions{})
		}
	}
}

func (s *Sandbox) sendHeartbeats(ctx context.Context) {
	for ticks := time.Tick(heartbeatEvery); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, heartbeat, now.UTC().Format(time.RFC3339))
			// A failure matters only if it lasts for abandonedAfter.
			_, _ = s.client.CoreV1().Namespaces().Patch(ctx, s.client.Namespace, types.MergePatchType, patch, meta.PatchOptions{})
		}
	}
}

// Fill applies manifests that have passed Check, and waits until the workloads among them are available.
func (s *Sandbox) Fill(ctx context.Context, manifests []*unstructured.Unstructured, timeout, stallTimeout time.Duration) error {
	timeout = max(timeout, 6*minStallTimeout)
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	applier := objects.NewApplier(s.client)
	// Pods are refused until the namespace has its service account.
	for began := time.Now(); time.Since(began) < 5*time.Second; time.Sleep(pollEvery) {
		if _, err := s.client.CoreV1().ServiceAccounts(s.client.Namespace).Get(ctx, "default", meta.GetOptions{}); !apierrors.IsNotFound(err) {
			break
		}
	}
	for _, object := range manifests {
		if _, err := applier.Apply(ctx, object, nil); err != nil {
			return err
		}
	}
	for _, object := range manifests {
		reference := object.GetKind() + "." + object.GroupVersionKind().Group + "/" + object.GetName()
		if _, _, notWorkload := workload.Parse(reference); notWorkload != nil {
			continue
		}
		target, err := workload.Find(ctx, s.client, reference)
		if err == nil {
			// Short time-outs are meant for the rollout, not for the first start.
			err = watch.AwaitSteady(ctx, target, timeout, max(stallTimeout, minStallTimeout), func(watch.Snapshot) {})
		}
		if err != nil {
			return fmt.Errorf("the scenario's manifests did not come up: %w", err)
		}
	}
	select {
	case <-time.After(routeLag):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Remove deletes the namespace, and waits until it is gone.
func (s *Sandbox) Remove() error {
	s.stop()
	ctx, cancel := context.WithTimeout(context.Background(), removeLimit)
	defer cancel()
	namespaces := s.client.CoreV1().Namespaces()
	for deleted := false; ctx.Err() == nil; time.Sleep(2 * pollEvery) {
		var err error
		if deleted {
			_, err = namespaces.Get(ctx, s.client.Namespace, meta.GetOptions{})
		} else {
			err = namespaces.Delete(ctx, s.client.Namespace, meta.DeleteOptions{})
			deleted = err == nil
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		if apierrors.IsForbidden(err) {
			break
		}
	}
	return fmt.Errorf("namespace %[1]s is still there: remove it with 'kubectl delete namespace %[1]s'", s.client.Namespace)
}

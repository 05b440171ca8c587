package main

import (
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/rollprobe/rollprobe/probe"
)

const kubeGroupTitle = "Cluster (as for kubectl)"

// kubeFlags are kubectl's own.
type kubeFlags struct{ *genericclioptions.ConfigFlags }

func newKubeFlags() kubeFlags {
	flags := genericclioptions.NewConfigFlags(false)
	flags.CacheDir = nil // nothing is cached
	return kubeFlags{flags}
}

func (k kubeFlags) group() flagGroup { return group(kubeGroupTitle, k.AddFlags) }

// cluster uses a scenario's context unless --context is given.
func (k kubeFlags) cluster(contextName string) probe.Cluster {
	if *k.Context == "" {
		*k.Context = contextName
		defer func() { *k.Context = "" }()
	}
	return probe.Cluster{Kubeconfig: k.ToRawKubeConfigLoader(), Context: *k.Context, Namespace: *k.Namespace}
}

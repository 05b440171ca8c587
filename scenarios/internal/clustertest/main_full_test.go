//go:build full

package clustertest

func init() { full = true }

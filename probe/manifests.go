package probe

import (
	"cmp"
	"io"
	"strings"

	"github.com/rollprobe/rollprobe/probe/internal/manifests"
	"github.com/rollprobe/rollprobe/probe/internal/options"
)

// Manifests writes what to apply to run inside a cluster.
type Manifests manifests.Printer

// ExporterSpec describes an exporter in a cluster.
type ExporterSpec = manifests.ExporterSpec

// ExporterPort is the port that the exporter serves on by default.
const ExporterPort = manifests.ExporterPort

// WriteRBAC writes a service account with the permissions that a run with o needs.
// With no workload named, they cover every workload in the namespace.
func (m Manifests) WriteRBAC(w io.Writer, o Options) error {
	return m.printer().WriteRBAC(w, options.Options(o))
}

// WriteJob writes a Job that does 'rollprobe run' on o's workload, with flags.
func (m Manifests) WriteJob(w io.Writer, o Options, flags []string) error {
	return m.printer().WriteJob(w, options.Options(o), flags)
}

// WriteExporter writes an exporter's Deployment, Service and permissions.
func (m Manifests) WriteExporter(w io.Writer, spec ExporterSpec) error {
	return m.printer().WriteExporter(w, spec)
}

func (m Manifests) printer() manifests.Printer {
	m.Image = cmp.Or(m.Image, "rollprobe:"+strings.NewReplacer("(devel)", "dev", "+", "-").Replace(Version()))
	return manifests.Printer(m)
}

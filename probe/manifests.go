package probe

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Manifests writes what to apply to run inside a cluster.
type Manifests struct {
	// Name is that of every object. Namespace may be empty.
	Name, Namespace string
	// Image holds rollprobe.
	Image string
	// Tune adds the permissions that tuning needs.
	Tune bool
	// RunAsUser, unless it is 0, replaces the image's user.
	RunAsUser int64
}

func (m Manifests) metadata() meta.ObjectMeta {
	return meta.ObjectMeta{Name: m.Name, Namespace: m.Namespace, Labels: map[string]string{cluster.ManagedBy: "rollprobe"}}
}

// WriteRBAC writes a service account with the permissions that a run with o needs.
// With no workload named, they cover every workload in the namespace.
func (m Manifests) WriteRBAC(w io.Writer, o Options) error {
	if err := o.Check(); err != nil {
		return err
	}
	return m.write(w, append([]runtime.Object{m.serviceAccount()}, m.role(m.Namespace, m.runRules(o))...)...)
}

func typeOf(version, kind string) meta.TypeMeta {
	return meta.TypeMeta{APIVersion: version, Kind: kind}
}

func (m Manifests) serviceAccount() runtime.Object {
	return &core.ServiceAccount{TypeMeta: typeOf("v1", "ServiceAccount"), ObjectMeta: m.metadata()}
}

// role grants rules in a namespace to the service account.
func (m Manifests) role(namespace string, granted rules) []runtime.Object {
	metadata, version := m.metadata(), rbac.SchemeGroupVersion.String()
	metadata.Namespace = namespace
	return []runtime.Object{
		&rbac.Role{TypeMeta: typeOf(version, "Role"), ObjectMeta: metadata, Rules: granted},
		&rbac.RoleBinding{
			TypeMeta: typeOf(version, "RoleBinding"), ObjectMeta: metadata,
			RoleRef:  rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "Role", Name: m.Name},
			Subjects: []rbac.Subject{{Kind: rbac.ServiceAccountKind, Name: m.Name, Namespace: m.Namespace}},
		},
	}
}

type rules []rbac.PolicyRule

func (r *rules) allow(verbs, group, resources string, names ...string) {
	*r = append(*r, rbac.PolicyRule{
		Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names,
	})
}

func (r *rules) allowWorkloads(kind *workload.Kind, change bool, names []string) {
	if !change {
		r.allow("get list watch", kind.Resource.Group, kind.Resource.Resource, names...)
		return
	}
	r.allow("get list watch patch", kind.Resource.Group, kind.Resource.Resource, names...)
	if kind.Start != nil {
		r.allow("create", kind.Resource.Group, kind.Resource.Resource+"/instantiate", names...)
	}
}

func (r *rules) allowWatching(onServices string) {
	r.allow("list watch", "", "pods events")
	r.allow(onServices, "", "services")
	r.allow("list watch", "discovery.k8s.io", "endpointslices")
	r.allow("get", "networking.k8s.io", "ingresses")
}

func (r *rules) allowLeases(names []string) {
	r.allow("create", "coordination.k8s.io", "leases")
	r.allow("get patch delete", "coordination.k8s.io", "leases", names...)
}

func (m Manifests) runRules(o Options) (r rules) {
	kinds, names, records := workload.Kinds, []string(nil), []string(nil)
	if kind, name, err := workload.Parse(o.Workload); err == nil {
		kinds, names, records = []*workload.Kind{kind}, []string{name}, []string{lock.Name(kind, name)}
	}
	for _, kind := range kinds {
		r.allowWorkloads(kind, !o.NoTrigger, names)
	}
	r.allowWatching("list")
	r.allowLeases(records)
	if m.Tune {
		r.allow("create", "", "configmaps")
		r.allow("get update delete", "", "configmaps", records...)
		r.allow("list", "autoscaling", "horizontalpodautoscalers")
	}
	if o.From == "cluster" {
		r.allow("create delete", "batch", "jobs")
	}
	if o.From == "cluster" || o.Witness == "on" {
		r.allow("get create", "", "pods/exec")
	}
	return r
}

// pod runs rollprobe with arguments, under the service account.
// Values that may be credentials go into secret.
func (m Manifests) pod(arguments []string, rate float64, secret *core.Secret) core.PodSpec {
	env := moveSecrets(arguments, secret)
	pod := agent.RestrictedPod(core.Container{
		Name: "rollprobe", Image: cmp.Or(m.Image, "rollprobe:"+strings.NewReplacer("(devel)", "dev", "+", "-").Replace(Version())),
		Command: []string{"rollprobe"}, Args: arguments, Env: env,
	}, rate)
	if pod.ServiceAccountName = m.Name; m.RunAsUser != 0 {
		pod.SecurityContext.RunAsUser = &m.RunAsUser
	}
	return pod
}

// WriteJob writes a Job that does 'rollprobe run' on o's workload, with flags.
func (m Manifests) WriteJob(w io.Writer, o Options, flags []string) error {
	secret := m.secret(m.metadata())
	// Deleting the Job leaves its Secret, which must not keep the next one from being created.
	secret.Name += "-" + rand.String(5)
	pod := m.pod(slices.Concat([]string{"run", o.Workload, "--yes"}, flags), o.Rate, secret)
	return m.write(w, append(unlessEmpty(secret), &batch.Job{
		TypeMeta: meta.TypeMeta{APIVersion: batch.SchemeGroupVersion.String(), Kind: "Job"}, ObjectMeta: m.metadata(),
		// A retry would roll the workload again.
		Spec: batch.JobSpec{BackoffLimit: new(int32(0)), Template: core.PodTemplateSpec{
			ObjectMeta: meta.ObjectMeta{Labels: m.metadata().Labels}, Spec: pod,
		}},
	})...)
}

func (m Manifests) write(w io.Writer, objects ...runtime.Object) error {
	for _, name := range []string{m.Name, cmp.Or(m.Namespace, "default")} {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q cannot be a name in Kubernetes: use lower-case letters, digits and hyphens", name)
		}
	}
	if m.RunAsUser < 0 || m.RunAsUser > math.MaxInt32 {
		return fmt.Errorf("--run-as-user cannot be %d: give a user ID, such as 65534", m.RunAsUser)
	}
	var documents []string
	for _, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		unstructured.RemoveNestedField(fields, "status")
		text, err := yaml.Marshal(fields)
		if err != nil {
			return err
		}
		documents = append(documents, string(text))
	}
	// The leading separator lets the outputs of several commands be joined.
	_, err := io.WriteString(w, "---\n"+strings.Join(documents, "---\n"))
	return err
}

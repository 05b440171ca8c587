// Package manifests prints what to apply to run rollprobe inside a cluster.
package manifests

import (
	"cmp"
	"fmt"
	"io"
	"maps"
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

	"github.com/rollprobe/rollprobe/probe/internal/accesslog"
	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

type Printer struct {
	// Name is that of every object. Namespace may be empty.
	Name, Namespace string
	// Image is an image with rollprobe in it.
	Image string
	// Tune adds the permissions that tuning needs.
	Tune bool
	// RunAsUser, unless it is 0, replaces the image's user.
	RunAsUser int64
}

func (m Printer) metadata() meta.ObjectMeta {
	return meta.ObjectMeta{Name: m.Name, Namespace: m.Namespace, Labels: map[string]string{cluster.ManagedBy: "rollprobe"}}
}

// WriteRBAC writes a service account with the permissions that a run with o needs.
// With no workload named, they cover every workload in the namespace.
func (m Printer) WriteRBAC(w io.Writer, o options.Options) error {
	in, err := plan.Read(o)
	if err != nil {
		return err
	}
	rules := map[string]cluster.Rules{m.Namespace: runRules(in, m.Tune)}
	logs, _ := accesslog.Parse(o) // Read has checked them
	for _, log := range logs {
		namespace := cmp.Or(log.Namespace, m.Namespace)
		if namespace != "" && m.Namespace == "" {
			return fmt.Errorf("the role for %s must name the service account's namespace: pass -n", log.Name())
		}
		granted := rules[namespace]
		log.Allow(&granted)
		rules[namespace] = granted
	}
	objects := append([]runtime.Object{m.serviceAccount()}, m.role(m.Namespace, m.Name, rules[m.Namespace])...)
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		// Accounts of several namespaces may read one ingress controller's log, so each has a role of its own there.
		if namespace != m.Namespace {
			objects = append(objects, m.role(namespace, m.Name+"-logs-"+m.Namespace, rules[namespace])...)
		}
	}
	return m.write(w, objects...)
}

func typeOf(version, kind string) meta.TypeMeta {
	return meta.TypeMeta{APIVersion: version, Kind: kind}
}

func (m Printer) serviceAccount() runtime.Object {
	return &core.ServiceAccount{TypeMeta: typeOf("v1", "ServiceAccount"), ObjectMeta: m.metadata()}
}

func (m Printer) role(namespace, name string, granted cluster.Rules) []runtime.Object {
	metadata, version := m.metadata(), rbac.SchemeGroupVersion.String()
	metadata.Namespace, metadata.Name = namespace, name
	return []runtime.Object{
		&rbac.Role{TypeMeta: typeOf(version, "Role"), ObjectMeta: metadata, Rules: granted},
		&rbac.RoleBinding{
			TypeMeta: typeOf(version, "RoleBinding"), ObjectMeta: metadata,
			RoleRef:  rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "Role", Name: name},
			Subjects: []rbac.Subject{{Kind: rbac.ServiceAccountKind, Name: m.Name, Namespace: m.Namespace}},
		},
	}
}

// pod runs rollprobe with arguments, under the service account.
// Values that may be credentials go into secret.
func (m Printer) pod(arguments []string, rate float64, secret *core.Secret) core.PodSpec {
	env := moveSecrets(arguments, secret)
	pod := agent.RestrictedPod(core.Container{
		Name: "rollprobe", Image: m.Image,
		Command: []string{"rollprobe"}, Args: arguments, Env: env,
	}, rate)
	if pod.ServiceAccountName = m.Name; m.RunAsUser != 0 {
		pod.SecurityContext.RunAsUser = &m.RunAsUser
	}
	return pod
}

func (m Printer) WriteJob(w io.Writer, o options.Options, flags []string) error {
	secret := m.secret(m.metadata())
	// Deleting the Job leaves its Secret, which must not keep the next one from being created.
	secret.Name += "-" + rand.String(5)
	pod := m.pod(slices.Concat([]string{"run", o.Workload, "--yes"}, flags), o.Rate, secret)
	return m.write(w, append(unlessEmpty(secret), &batch.Job{
		TypeMeta: typeOf("batch/v1", "Job"), ObjectMeta: m.metadata(),
		// A retry would roll the workload again.
		Spec: batch.JobSpec{BackoffLimit: new(int32(0)), Template: core.PodTemplateSpec{
			ObjectMeta: meta.ObjectMeta{Labels: m.metadata().Labels}, Spec: pod,
		}},
	})...)
}

func (m Printer) write(w io.Writer, objects ...runtime.Object) error {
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

// isSecret reports whether an argument's value may hold credentials. An address does only with a user or a query.
func isSecret(argument string) bool {
	flag, value, hasValue := strings.Cut(argument, "=")
	if slices.Contains([]string{"--url", "--path", "--pushgateway"}, flag) {
		return strings.ContainsAny(value, "@?")
	}
	return hasValue && slices.ContainsFunc(plan.Flags(), func(f options.Flag) bool { return "--"+f.Name == flag && f.Has(options.Secret) })
}

func (m Printer) secret(metadata meta.ObjectMeta) *core.Secret {
	return &core.Secret{TypeMeta: typeOf("v1", "Secret"), ObjectMeta: metadata, StringData: map[string]string{}}
}

func unlessEmpty(secret *core.Secret) []runtime.Object {
	if len(secret.StringData) == 0 {
		return nil
	}
	return []runtime.Object{secret}
}

// moveSecrets moves secret values out of arguments into secret, and returns the variables that bring them back.
// It escapes $ in the other arguments, as the kubelet expands $(NAME).
func moveSecrets(arguments []string, secret *core.Secret) (env []core.EnvVar) {
	for i, argument := range arguments {
		if !isSecret(argument) {
			arguments[i] = strings.ReplaceAll(argument, "$", "$$")
			continue
		}
		flag, value, _ := strings.Cut(argument, "=")
		name := fmt.Sprintf("ROLLPROBE_%s_%d", strings.ToUpper(strings.ReplaceAll(flag[len("--"):], "-", "_")), len(env)+1)
		secret.StringData[name], arguments[i] = value, flag+"=$("+name+")"
		env = append(env, core.EnvVar{Name: name, ValueFrom: &core.EnvVarSource{SecretKeyRef: &core.SecretKeySelector{
			LocalObjectReference: core.LocalObjectReference{Name: secret.Name}, Key: name,
		}}})
	}
	return env
}

// runRules cover the named workload, or all of them if none is named.
func runRules(in *plan.Inputs, tune bool) (r cluster.Rules) {
	kinds, names, records := workload.Kinds, []string(nil), []string(nil)
	if kind, name, err := workload.Parse(in.Options.Workload); err == nil {
		kinds, names, records = []*workload.Kind{kind}, []string{name}, []string{lock.Name(kind, name)}
	}
	for _, kind := range kinds {
		in.TriggerKind.Allow(kind, &r, names)
	}
	allowWatching(&r, "list")
	allowLeases(&r, records)
	if tune {
		r.Allow("create", "", "configmaps")
		r.Allow("get update delete", "", "configmaps", records...)
	}
	r.Allow("list", "autoscaling", "horizontalpodautoscalers")
	if in.Options.From == "cluster" {
		r.Allow("create delete", "batch", "jobs")
		r.Allow("get create", "", "pods/exec")
	}
	for _, source := range evidence.Sources {
		if source.Allow != nil {
			source.Allow(in.Options, &r)
		}
	}
	return r
}

// exporterRules cover every workload if one of workloads is empty.
func exporterRules(workloads []string, drills bool) (r cluster.Rules, err error) {
	names, everything := map[*workload.Kind][]string{}, slices.Contains(workloads, "")
	if everything {
		workloads = nil
	}
	var leases []string
	for _, reference := range slices.Compact(slices.Sorted(slices.Values(workloads))) {
		kind, name, err := workload.Parse(reference)
		if err != nil {
			return nil, err
		}
		names[kind], leases = append(names[kind], name), append(leases, lock.Name(kind, name))
	}
	for _, kind := range workload.Kinds {
		switch {
		case !everything && names[kind] == nil:
		case drills:
			kind.AllowChanging(&r, names[kind])
		default:
			kind.AllowReading(&r, names[kind])
		}
	}
	if allowWatching(&r, "list watch"); drills {
		allowLeases(&r, leases)
	}
	return r, nil
}

// allowWatching covers every kind of route, as the role is printed before a run's flags are known.
func allowWatching(r *cluster.Rules, serviceVerbs string) {
	watch.Allow(r, serviceVerbs)
	for _, kind := range route.Kinds {
		if kind.Allow != nil {
			kind.Allow(r)
		}
	}
}

func allowLeases(r *cluster.Rules, names []string) {
	r.Allow("create", "coordination.k8s.io", "leases")
	r.Allow("get patch delete", "coordination.k8s.io", "leases", names...)
}

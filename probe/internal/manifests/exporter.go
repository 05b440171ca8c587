package manifests

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"unicode/utf8"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollprobe/rollprobe/probe/internal/monitor"
	"github.com/rollprobe/rollprobe/probe/internal/options"
)

const ExporterPort = 9827

const (
	scenarioDir  = "/etc/rollprobe/scenarios"
	webConfigDir = "/etc/rollprobe/web"
)

type ExporterSpec struct {
	// Arguments follow 'rollprobe export'. Files are scenario files by name, which are added to them.
	Arguments []string
	Files     map[string]string
	// SecretFiles puts Files into a Secret, in place of a ConfigMap.
	SecretFiles bool
	// Workloads lists the targets as KIND/NAME by namespace, where "" is the exporter's own.
	// An empty workload stands for those that Selector finds.
	Workloads map[string][]string
	Selector  string
	// Rate is that of all targets together.
	Rate float64
	// Drills adds the permission to restart the targets.
	Drills         bool
	ServiceMonitor bool
	// ServiceMonitorLabels, as KEY=VALUE, are those by which a Prometheus selects it. They imply ServiceMonitor.
	ServiceMonitorLabels []string
	// WebSecret names a Secret that holds web-config.yml, and the files that it names.
	WebSecret string
}

func (m Printer) WriteExporter(w io.Writer, spec ExporterSpec) error {
	objects, err := m.exporterRoles(spec)
	if err != nil {
		return err
	}
	metadata := m.metadata()
	labels := map[string]string{"app.kubernetes.io/name": "rollprobe", "app.kubernetes.io/instance": m.Name}
	maps.Copy(metadata.Labels, labels)
	for name, content := range spec.Files {
		if len(validation.IsConfigMapKey(name)) > 0 || !utf8.ValidString(content) {
			return fmt.Errorf("a ConfigMap cannot hold %q: name it with letters, digits, dots and hyphens, and save it as UTF-8", name)
		}
	}
	secret := m.secret(metadata)
	secret.Name += "-settings" // so that it does not clash with the user's WebSecret
	pod := m.exporterPod(spec, metadata.Labels, secret)
	if objects = append(objects, unlessEmpty(secret)...); len(spec.Files) > 0 && !spec.SecretFiles {
		objects = append(objects, &core.ConfigMap{TypeMeta: typeOf("v1", "ConfigMap"), ObjectMeta: metadata, Data: spec.Files})
	}
	objects = append(objects, &apps.Deployment{
		TypeMeta: typeOf("apps/v1", "Deployment"), ObjectMeta: metadata,
		Spec: apps.DeploymentSpec{Selector: &meta.LabelSelector{MatchLabels: labels}, Template: pod},
	}, &core.Service{
		TypeMeta: typeOf("v1", "Service"), ObjectMeta: metadata,
		Spec: core.ServiceSpec{Selector: labels, Ports: []core.ServicePort{
			{Name: "metrics", Port: ExporterPort, TargetPort: intstr.FromString("metrics")},
		}},
	})
	if spec.ServiceMonitor || len(spec.ServiceMonitorLabels) > 0 {
		if metadata.Labels, err = withLabels(metadata.Labels, spec.ServiceMonitorLabels); err != nil {
			return err
		}
		objects = append(objects, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor", "metadata": metadata,
			"spec": map[string]any{
				"selector": map[string]any{"matchLabels": labels},
				// honorLabels keeps the metrics' namespace label, which is the workload's and not the exporter's.
				"endpoints": []any{map[string]any{"port": "metrics", "interval": "15s", "honorLabels": true}},
			},
		}})
	}
	return m.write(w, objects...)
}

func withLabels(own map[string]string, arguments []string) (map[string]string, error) {
	given, err := options.Pairs("service-monitor-label", arguments)
	for key, value := range given {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
			return nil, fmt.Errorf("--service-monitor-label cannot be %q: write one label, such as release=prometheus", key+"="+value)
		}
	}
	all := maps.Clone(own)
	maps.Copy(all, given)
	return all, err
}

// exporterPod also fills secret with the values that the pod reads from it.
func (m Printer) exporterPod(spec ExporterSpec, labels map[string]string, secret *core.Secret) core.PodTemplateSpec {
	template := core.PodTemplateSpec{ObjectMeta: meta.ObjectMeta{Labels: labels}}
	arguments := slices.Concat([]string{"export"}, spec.Arguments)
	var volumes []core.Volume
	var mounts []core.VolumeMount
	mount := func(dir string, source core.VolumeSource) {
		volumes = append(volumes, core.Volume{Name: path.Base(dir), VolumeSource: source})
		mounts = append(mounts, core.VolumeMount{Name: path.Base(dir), MountPath: dir, ReadOnly: true})
	}
	check := func(route string) *core.Probe {
		if spec.WebSecret != "" { // the kubelet cannot authenticate
			return &core.Probe{ProbeHandler: core.ProbeHandler{TCPSocket: &core.TCPSocketAction{Port: intstr.FromString("metrics")}}}
		}
		return &core.Probe{TimeoutSeconds: 5, ProbeHandler: core.ProbeHandler{HTTPGet: &core.HTTPGetAction{Path: route, Port: intstr.FromString("metrics")}}}
	}
	if len(spec.Files) > 0 {
		for _, name := range slices.Sorted(maps.Keys(spec.Files)) {
			arguments = append(arguments, path.Join(scenarioDir, name))
		}
		source := core.VolumeSource{ConfigMap: &core.ConfigMapVolumeSource{LocalObjectReference: core.LocalObjectReference{Name: m.Name}}}
		if spec.SecretFiles {
			maps.Copy(secret.StringData, spec.Files)
			source = core.VolumeSource{Secret: &core.SecretVolumeSource{SecretName: secret.Name}}
		}
		mount(scenarioDir, source)
	}
	if spec.WebSecret != "" {
		arguments = append(arguments, "--web.config.file="+webConfigDir+"/web-config.yml")
		mount(webConfigDir, core.VolumeSource{Secret: &core.SecretVolumeSource{SecretName: spec.WebSecret}})
	}
	template.Spec = m.pod(arguments, spec.Rate, secret)
	if len(spec.Files)+len(secret.StringData) > 0 {
		// Applying changed files or values then starts a new pod.
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%q", spec.Files, secret.StringData))
		template.Annotations = map[string]string{"rollprobe/scenarios": fmt.Sprintf("%.8x", sum)}
	}
	template.Spec.RestartPolicy, template.Spec.Volumes = core.RestartPolicyAlways, volumes
	main := &template.Spec.Containers[0]
	main.Ports, main.VolumeMounts = []core.ContainerPort{{Name: "metrics", ContainerPort: ExporterPort}}, mounts
	main.LivenessProbe, main.ReadinessProbe = check("/-/healthy"), check("/-/ready")
	main.ReadinessProbe.PeriodSeconds = 2
	return template
}

// exporterRoles gives the service account a role in each namespace that it has a target in.
func (m Printer) exporterRoles(spec ExporterSpec) ([]runtime.Object, error) {
	targets := map[string][]string{}
	for namespace, workloads := range spec.Workloads {
		switch {
		case namespace == "":
			namespace = m.Namespace
		case m.Namespace == "":
			return nil, fmt.Errorf("a target is in namespace %s, so its role must name the exporter's: pass --exporter-namespace", namespace)
		}
		targets[namespace] = append(targets[namespace], workloads...)
	}
	if spec.Selector != "" {
		if err := monitor.CheckSelector(spec.Selector); err != nil {
			return nil, err
		}
	}
	objects := []runtime.Object{m.serviceAccount()}
	for _, namespace := range slices.Sorted(maps.Keys(targets)) {
		rules, err := exporterRules(targets[namespace], spec.Drills)
		if err != nil {
			return nil, err
		}
		objects = append(objects, m.role(namespace, m.Name, rules)...)
	}
	return objects, nil
}

package inside

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
)

const nobody = 65534

// ephemeralScript ignores the stop signal, which comes before the target's preStop hook has run. It cannot hold the pod
// up, as the kernel kills it when the target's first process exits. As PID 1 it is not in the target's namespace, and exits.
const ephemeralScript = `[ $$ != 1 ] || exit 0; trap '' TERM INT QUIT; exec sleep %d`

var errEphemeralKilled = errors.New("its ephemeral container was killed, which the container itself may have outlived")

// ephemeral is an ephemeral container that has been asked for, and is not attached yet.
type ephemeral struct {
	name string
	// until is the earliest time at which it ends by itself.
	until time.Time
}

// AddEphemeral adds an ephemeral container for each container that has no shell. Update attaches to it once it runs.
// It cannot be removed, and ends with its target or after life.
func (v *View) AddEphemeral(ctx context.Context, image string, life time.Duration) {
	var all sync.WaitGroup
	for _, p := range v.pods {
		all.Go(func() {
			for _, spec := range lasting(p.object) {
				// In a namespace that the whole pod shares, it would outlive its target.
				c := p.containers[spec.Name]
				if c == nil || !c.noShell.Load() || !c.listed.Load() || c.scope != allProcesses || p.object.DeletionTimestamp != nil {
					continue
				}
				added, until := ephemeralFor(p.object, spec, image, life), time.Now().Add(life)
				if err := v.patchIn(ctx, p.object, added); err != nil {
					v.problem(p.object, spec.Name, "it has no shell, and no ephemeral container could be added: "+redact.Text(err.Error()))
					continue
				}
				p.pending[spec.Name] = ephemeral{added.Name, until}
			}
		})
	}
	all.Wait()
}

func (v *View) patchIn(ctx context.Context, pod *core.Pod, added core.EphemeralContainer) error {
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": pod.UID}, // a StatefulSet's next pod has the same name
		"spec":     map[string]any{"ephemeralContainers": []core.EphemeralContainer{added}},
	})
	if err == nil {
		_, err = v.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, meta.PatchOptions{}, "ephemeralcontainers")
	}
	return err
}

// ephemeralFor is within the restricted Pod Security level. It needs a user, as the image's may be root, and takes the
// target's, as OpenShift allows only the namespace's own.
func ephemeralFor(pod *core.Pod, target core.Container, image string, life time.Duration) core.EphemeralContainer {
	var user int64
	if own := target.SecurityContext; own != nil && own.RunAsUser != nil {
		user = *own.RunAsUser
	} else if shared := pod.Spec.SecurityContext; shared != nil && shared.RunAsUser != nil {
		user = *shared.RunAsUser
	}
	return core.EphemeralContainer{TargetContainerName: target.Name, EphemeralContainerCommon: core.EphemeralContainerCommon{
		Name: "rollprobe-" + rand.String(5), Image: image, ImagePullPolicy: core.PullIfNotPresent,
		Command: []string{"sh", "-c", escapeDollars(fmt.Sprintf(ephemeralScript, int(life.Seconds())+1))},
		SecurityContext: &core.SecurityContext{
			RunAsUser: new(cmp.Or(user, nobody)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &core.Capabilities{Drop: []core.Capability{"ALL"}},
			SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
		},
	}}
}

// escapeDollars keeps the kubelet from reading $$ as $.
func escapeDollars(script string) string { return strings.ReplaceAll(script, "$", "$$") }

// attachEphemeral follows spec through its ephemeral container, once that has started.
func (v *View) attachEphemeral(p *viewedPod, spec core.Container) {
	added, isPending := p.pending[spec.Name]
	statuses := p.object.Status.EphemeralContainerStatuses
	i := slices.IndexFunc(statuses, func(s core.ContainerStatus) bool { return s.Name == added.name })
	if !isPending || i < 0 {
		return
	}
	switch state := statuses[i].State; {
	case state.Running != nil:
		c := v.newContainer(p, spec)
		c.exec, c.scope = v.exec(p.object.Name, added.name), otherContainer
		c.outlivedFrom.Store(&added.until)
		p.containers[spec.Name] = c
		v.start(c, "")
	case state.Terminated != nil:
		v.problem(p.object, spec.Name, "it has no shell, and its ephemeral container ended: "+state.Terminated.Reason)
	case state.Waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, state.Waiting.Reason):
		v.problem(p.object, spec.Name, "it has no shell, and its ephemeral container did not start ("+state.Waiting.Reason+"): check --agent-image")
	default:
		return
	}
	delete(p.pending, spec.Name)
}

// noteDeletion allows for the kubelet, which kills an ephemeral container when the grace period ends, but gives
// a container 2 s more after a preStop hook or, for a sidecar, after the others.
func (c *container) noteDeletion(pod *core.Pod, spec core.Container) {
	from, grace := c.outlivedFrom.Load(), pod.DeletionGracePeriodSeconds
	if from == nil || grace == nil || spec.RestartPolicy == nil && (spec.Lifecycle == nil || spec.Lifecycle.PreStop == nil) {
		return
	}
	// The deletion is seen a little late.
	if end := time.Now().Add(time.Duration(*grace)*time.Second - slowestReading); end.Before(*from) {
		c.outlivedFrom.Store(&end)
	}
}

package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

const (
	pollEvery = 200 * time.Millisecond
	// createLimit is how long to wait for the Job to create a pod, when its events cannot be read.
	createLimit = 10 * time.Second
)

var errNoSuchCommand = errors.New("the image lacks the command")

type Agents struct {
	client *cluster.Client
	spec   Spec
	job    *batch.Job
	pods   []core.Pod
	// program is the command that runs rollprobe in them.
	program []string
	// waiting is called with the reason why a pod is not running yet.
	waiting func(reason string)
}

// Permitted checks that agents may be started, and changes nothing.
func Permitted(ctx context.Context, client *cluster.Client, spec Spec) error {
	if err := client.Require(ctx, batch.Resource("jobs"), "", "create", "delete"); err != nil {
		return err
	}
	if err := client.Require(ctx, core.Resource("pods/exec"), "", "create"); err != nil {
		return err
	}
	if spec.Binary != "" {
		if _, err := linuxArch(spec.Binary); err != nil {
			return err
		}
	}
	_, err := client.BatchV1().Jobs(client.Namespace).Create(ctx, spec.job(rand.String(5), true),
		meta.CreateOptions{DryRun: []string{meta.DryRunAll}})
	return client.Explain("create the agent's job", err)
}

// Launch starts the agents. After an error there is nothing to remove.
func Launch(ctx context.Context, client *cluster.Client, spec Spec, waiting func(reason string)) (*Agents, error) {
	a := &Agents{client: client, spec: spec, program: []string{"sh", launcher}, waiting: waiting}
	err := a.start(ctx, true)
	if errors.Is(err, errNoSuchCommand) {
		a.Remove()
		a.program = []string{"rollprobe"}
		if err = a.start(ctx, false); errors.Is(err, errNoSuchCommand) {
			err = fmt.Errorf("image %s has neither sh nor rollprobe: pass another --agent-image", cmp.Or(spec.Image, DefaultImage))
		}
	} else if err == nil {
		group, ctx := errgroup.WithContext(ctx)
		for _, pod := range a.pods {
			group.Go(func() error { return a.install(ctx, pod.Name) })
		}
		err = group.Wait()
	}
	if err != nil {
		a.Remove()
		return nil, fmt.Errorf("the agent cannot start: %w", err)
	}
	return a, nil
}

func (a *Agents) start(ctx context.Context, shell bool) error {
	ctx, cancel := context.WithTimeout(ctx, a.spec.StartTimeout)
	defer cancel()
	job := a.spec.job(rand.String(5), shell)
	// OpenShift assigns a user and refuses any other, so set one only where its API is absent.
	if _, err := a.client.Discovery().ServerResourcesForGroupVersion("security.openshift.io/v1"); err != nil {
		job.Spec.Template.Spec.SecurityContext.RunAsUser = new(int64(nobody))
	}
	// Set before the request, so that Remove can delete a Job that an interrupted request created.
	a.job = job
	created, err := a.client.BatchV1().Jobs(a.client.Namespace).Create(ctx, job, meta.CreateOptions{})
	if err != nil {
		return a.client.Explain("create jobs.batch", err)
	}
	a.job = created
	var unscheduled string
	for began := time.Now(); ; time.Sleep(pollEvery) {
		a.pods, err = a.listPods(ctx)
		err = cmp.Or(err, ctx.Err())
		// The client's rate limiter fails a request that is just before the deadline. That is a time-out too.
		if deadline, _ := ctx.Deadline(); err != nil && time.Until(deadline) < pollEvery {
			return a.timeoutError(unscheduled)
		}
		if err != nil {
			return a.client.Explain("list pods", err)
		}
		running := 0
		unscheduled = ""
		for _, pod := range a.pods {
			if err := whyNotStarting(&pod); err != nil {
				return err
			}
			if scheduled := workload.PodCondition(&pod, core.PodScheduled); scheduled.Reason == core.PodReasonUnschedulable {
				unscheduled = cmp.Or(unscheduled, scheduled.Message)
			}
			if agentState(&pod).Running != nil {
				running++
			}
		}
		if running == a.spec.Count {
			return nil
		}
		if err := a.whyNoPod(ctx, time.Since(began)); err != nil && ctx.Err() == nil {
			return err
		}
		if unscheduled != "" {
			a.waiting(fmt.Sprintf("no node takes the agent yet, so it waits up to %s for an autoscaler: %s", a.spec.StartTimeout, unscheduled))
		}
	}
}

func (a *Agents) timeoutError(unscheduled string) error {
	if unscheduled != "" {
		return fmt.Errorf("no node takes it after %s (%s): see --agent-toleration, --agent-node-selector, --agent-requests and --agent-start-timeout",
			a.spec.StartTimeout, unscheduled)
	}
	return fmt.Errorf("its pod was not running after %s: look at the events of job/%s, or raise --agent-start-timeout", a.spec.StartTimeout, a.job.Name)
}

// Sidecars names the containers that were injected into the agents' pods, and run beside them.
func (a *Agents) Sidecars() (names []string) {
	for _, other := range workload.DescribePod(&a.pods[0].Spec, intstr.IntOrString{}).Containers {
		if other.Name != container {
			names = append(names, other.Name)
		}
	}
	return names
}

func (a *Agents) listPods(ctx context.Context) ([]core.Pod, error) {
	pods, err := a.client.CoreV1().Pods(a.client.Namespace).List(ctx,
		meta.ListOptions{LabelSelector: runLabel + "=" + a.job.Labels[runLabel]})
	return ptr.Deref(pods, core.PodList{}).Items, err
}

func agentState(pod *core.Pod) core.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			return status.State
		}
	}
	return core.ContainerState{}
}

func whyNotStarting(pod *core.Pod) error {
	state := agentState(pod)
	switch waiting, ended := state.Waiting, state.Terminated; {
	case ended != nil && strings.Contains(ended.Message, "executable file not found"):
		return errNoSuchCommand
	case ended != nil:
		return fmt.Errorf("it exited with code %d (%s %s): try another --agent-image", ended.ExitCode, ended.Reason, ended.Message)
	case pod.Status.Phase == core.PodFailed:
		return fmt.Errorf("its pod failed (%s %s)", pod.Status.Reason, pod.Status.Message)
	case waiting == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		return nil
	case strings.Contains(waiting.Message, "not found in $PATH"):
		return errNoSuchCommand
	default:
		return fmt.Errorf("%s (%s): pass --agent-image with an image that the cluster can pull and that has a shell, "+
			"or --agent-pull-secret", waiting.Reason, waiting.Message)
	}
}

// whyNoPod looks for the event in which the Job controller says why it made no pod.
func (a *Agents) whyNoPod(ctx context.Context, waited time.Duration) error {
	if len(a.pods) >= a.spec.Count || waited < time.Second {
		return nil
	}
	events, err := a.client.CoreV1().Events(a.client.Namespace).List(ctx,
		meta.ListOptions{FieldSelector: "reason=FailedCreate,involvedObject.name=" + a.job.Name})
	switch {
	case err == nil && len(events.Items) > 0:
		return fmt.Errorf("its pod was refused (%s): change the --agent-* flags, or use --from local", events.Items[0].Message)
	case err != nil && waited > createLimit:
		return errors.New("its pod was not created: check the namespace's quota and admission policies")
	}
	return nil
}

// Owner refers to the agents' Job, which Kubernetes deletes when they have stopped.
func (a *Agents) Owner() meta.OwnerReference {
	return meta.OwnerReference{APIVersion: batch.SchemeGroupVersion.String(), Kind: "Job", Name: a.job.Name, UID: a.job.UID}
}

func (a *Agents) NewSender(config sender.Config, epoch time.Time, sink sender.Sink) *Sender {
	var remotes []*remote
	for _, pod := range a.pods {
		remotes = append(remotes, &remote{
			name: pod.Name, node: pod.Spec.NodeName, giveUpAfter: abandonAfter,
			attach: func(ctx context.Context, in io.Reader, out io.Writer) error {
				return a.client.Exec(ctx, pod.Name, container, in, out, slices.Concat(a.program, []string{"agent", "attach"})...)
			},
			whyDead: func(ctx context.Context) error { return a.whyDead(ctx, pod.Name) },
		})
	}
	return newSender(remotes, config, epoch, sink)
}

func (a *Agents) whyDead(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	pods, err := a.listPods(ctx)
	index := slices.IndexFunc(pods, func(pod core.Pod) bool { return pod.Name == name })
	switch {
	case err != nil:
		return nil // the agent may be alive while the API server is unreachable
	case index < 0 || pods[index].DeletionTimestamp != nil:
		return fmt.Errorf("agent %s was deleted", name)
	}
	if ended := agentState(&pods[index]).Terminated; ended != nil {
		return fmt.Errorf("agent %s exited with code %d (%s)", name, ended.ExitCode, strings.TrimSpace(ended.Reason+" "+ended.Message))
	}
	return nil
}

// Remove deletes the agents. If it cannot, they end by themselves.
func (a *Agents) Remove() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	err := a.client.BatchV1().Jobs(a.client.Namespace).Delete(ctx, a.job.Name,
		meta.DeleteOptions{PropagationPolicy: new(meta.DeletePropagationBackground)})
	for err == nil || apierrors.IsNotFound(err) {
		var pods []core.Pod
		if pods, err = a.listPods(ctx); len(pods) == 0 {
			return
		}
		time.Sleep(pollEvery)
	}
}

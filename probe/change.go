package probe

import (
	"fmt"
	"io"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/textfile"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// change holds what the trigger's flags name.
type change struct {
	images    []string
	patch     any
	manifests []*unstructured.Unstructured
}

func (o Options) readChange() (c change, err error) {
	for _, argument := range o.SetImage {
		for pair := range strings.SplitSeq(argument, ",") {
			if container, image, _ := strings.Cut(pair, "="); container == "" || image == "" || strings.ContainsAny(image, " \t\n") {
				return c, fmt.Errorf("--set-image cannot be %q: write CONTAINER=IMAGE", pair)
			}
			c.images = append(c.images, pair)
		}
	}
	if o.Patch != "" {
		if c.patch, err = o.readPatch(o.Patch); err != nil {
			return c, fmt.Errorf("--patch: %w", err)
		}
	}
	if o.Apply != "" {
		if c.manifests, err = trigger.ReadManifests(o.path(o.Apply)); err != nil {
			return c, fmt.Errorf("--apply: %w", err)
		}
	}
	return c, nil
}

// readPatch takes a patch, or the name of a file that holds one.
func (o Options) readPatch(argument string) (any, error) {
	text := []byte(argument)
	name, marked := strings.CutPrefix(argument, "@")
	if _, err := os.Stat(o.path(name)); marked || err == nil || !strings.ContainsAny(argument, ":{[") {
		if text, err = textfile.Read(o.path(name), options.MaxFile); err != nil {
			return nil, err
		}
	}
	return trigger.ParsePatch(text)
}

// trigger returns nil when someone else is to start the rollout.
func (o Options) trigger(c change, target *workload.Workload, output io.Writer) trigger.Trigger {
	switch {
	case o.NoTrigger:
		return nil
	case o.Exec != "":
		return trigger.Command{Client: target.Client, Line: o.Exec, Dir: o.Dir, Output: output}
	case c.images != nil:
		return trigger.SetImage(target, c.images)
	case c.patch != nil:
		return trigger.Patch(target, c.patch)
	case c.manifests != nil:
		return trigger.Apply(target, o.Apply, c.manifests)
	}
	return trigger.Restart(target)
}

package monitor

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Selection finds workloads by their labels, in one namespace.
type Selection struct {
	client   *cluster.Client
	selector string
}

// NewSelection checks a label selector, and that monitors with o could be made for what it finds.
func NewSelection(o options.Options, client *cluster.Client, selector string) (*Selection, error) {
	return &Selection{client, selector}, cmp.Or(CheckSelector(selector), check(o, client))
}

// CheckSelector fails unless selector is a label selector and is not empty.
func CheckSelector(selector string) error {
	if parsed, err := labels.Parse(selector); err != nil || parsed.Empty() {
		return fmt.Errorf("--selector cannot be %q: write labels as for kubectl, such as team=shop", selector)
	}
	return nil
}

// Workloads lists them as KIND/NAME. It skips a kind that the cluster lacks or forbids, and fails only if that is every kind.
func (s *Selection) Workloads(ctx context.Context) (found []string, err error) {
	ctx, cancel := s.client.Bound(ctx)
	defer cancel()
	var refusals []error
	for _, kind := range workload.Kinds {
		list, err := s.client.Dynamic.Resource(kind.Resource).Namespace(s.client.Namespace).List(ctx, meta.ListOptions{LabelSelector: s.selector})
		if err != nil {
			refusals = append(refusals, s.client.Explain("list "+kind.Resource.GroupResource().String(), err))
			if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
				continue
			}
			return nil, refusals[len(refusals)-1]
		}
		for _, item := range list.Items {
			if item.GetLabels()[cluster.ManagedBy] != "rollprobe" {
				found = append(found, kind.Ref(item.GetName()))
			}
		}
	}
	if len(refusals) == len(workload.Kinds) {
		return nil, refusals[0]
	}
	return found, nil
}

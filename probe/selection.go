package probe

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Selection finds workloads by their labels, in one namespace.
type Selection struct {
	client   *cluster.Client
	selector string
}

// NewSelection checks a label selector, and that monitors with o could be made for what it finds.
func NewSelection(in Cluster, selector string, o Options) (*Selection, error) {
	err := checkSelector(selector)
	if err == nil {
		in.client, err = in.connect()
	}
	if err != nil {
		return nil, err
	}
	return &Selection{in.client, selector}, o.checkMonitor(in)
}

func checkSelector(selector string) error {
	if parsed, err := labels.Parse(selector); err != nil || parsed.Empty() {
		return fmt.Errorf("--selector cannot be %q: write labels as for kubectl, such as team=shop", selector)
	}
	return nil
}

// Workloads lists them as KIND/NAME. It passes over the kinds that the cluster lacks or forbids, unless that is all.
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
				found = append(found, strings.ToLower(kind.Name)+"/"+item.GetName())
			}
		}
	}
	if len(refusals) == len(workload.Kinds) {
		return nil, refusals[0]
	}
	return found, nil
}

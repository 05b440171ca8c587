package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apps "k8s.io/api/apps/v1"
	authorization "k8s.io/api/authorization/v1"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/objects"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

const webManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, uid: web, generation: 1, resourceVersion: "1"}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "web:1"}, {name: proxy, image: "proxy:1"}]}
status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}`

var deployments = apps.SchemeGroupVersion.WithResource("deployments")

// fakeCluster is an in-memory API server with deployment/web in it, which works under testing/synctest.
// It has no controllers: the Deployment is rolled out as soon as it is changed, and a test makes the pods.
type fakeCluster struct {
	*fake.Clientset
	Client *cluster.Client
	// Denied lists the resources for which an access review says no.
	Denied []string

	t       testing.TB
	dynamic *dynamicfake.FakeDynamicClient
}

func newFakeCluster(t testing.TB, others ...runtime.Object) *fakeCluster {
	deployment := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(webManifest), deployment); err != nil {
		t.Fatal(err)
	}
	c := &fakeCluster{Clientset: fake.NewSimpleClientset(others...), t: t, dynamic: dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), deployment)}
	c.Client = &cluster.Client{
		API: c, Dynamic: c.dynamic, Namespace: "shop", Config: &rest.Config{}, Kubeconfig: clientcmd.NewDefaultClientConfig(api.Config{}, nil),
	}
	c.Resources = []*meta.APIResourceList{{GroupVersion: "apps/v1", APIResources: []meta.APIResource{{Name: "deployments", Kind: "Deployment", Namespaced: true}}}}
	c.PrependReactor("create", "selfsubjectaccessreviews", func(action k8stesting.Action) (bool, runtime.Object, error) {
		review := action.(k8stesting.CreateAction).GetObject().(*authorization.SelfSubjectAccessReview)
		asked := review.Spec.ResourceAttributes
		review.Status.Allowed = !slices.Contains(c.Denied, path.Join(asked.Resource, asked.Subresource))
		return true, review, nil
	})
	c.PrependReactor("create", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		create := action.(k8stesting.CreateActionImpl)
		return create.CreateOptions.DryRun != nil, create.Object, nil
	})
	c.dynamic.PrependReactor("patch", "deployments", c.patch)
	c.PrependWatchReactor("*", endingWatches(c.Tracker()))
	c.dynamic.PrependWatchReactor("*", endingWatches(c.dynamic.Tracker()))
	return c
}

// endingWatches ends each watch, as the API server does. The fake replays nothing that happens between two watches,
// so they end at an odd time, when nothing else does.
func endingWatches(tracker k8stesting.ObjectTracker) k8stesting.WatchReactionFunc {
	return func(action k8stesting.Action) (bool, apiwatch.Interface, error) {
		watcher, err := tracker.Watch(action.GetResource(), action.GetNamespace())
		time.AfterFunc(5*time.Second+time.Microsecond, watcher.Stop)
		return true, watcher, err
	}
}

// patch adds to client-go's fake: dry runs, strategic merges and generations.
func (c *fakeCluster) patch(action k8stesting.Action) (bool, runtime.Object, error) {
	request := action.(k8stesting.PatchActionImpl)
	live, err := c.dynamic.Tracker().Get(deployments, "shop", request.Name)
	if err != nil {
		return true, nil, err
	}
	parsed, err := objects.ParsePatch(request.Patch)
	before, after := live.(*unstructured.Unstructured), live.DeepCopyObject().(*unstructured.Unstructured)
	if err == nil && request.PatchType == types.MergePatchType {
		text, _ := json.Marshal(before) // it was decoded from JSON
		text, err = jsonpatch.MergePatch(text, request.Patch)
		err = cmp.Or(err, after.UnmarshalJSON(text))
	} else if err == nil {
		err = objects.Patch(after, parsed)
	}
	if err != nil {
		return true, nil, apierrors.NewInvalid(after.GroupVersionKind().GroupKind(), request.Name, nil)
	}
	if !reflect.DeepEqual(before.Object["spec"], after.Object["spec"]) {
		after.SetGeneration(before.GetGeneration() + 1)
		after.Object["status"].(map[string]any)["observedGeneration"] = after.GetGeneration()
	}
	if after.SetResourceVersion(before.GetResourceVersion() + "1"); request.PatchOptions.DryRun == nil {
		err = c.dynamic.Tracker().Update(deployments, after, "shop")
	}
	return true, after, err
}

// prepare plans a run on the Deployment, with load from this process.
func (c *fakeCluster) prepare(ctx context.Context, o Options) (*Plan, error) {
	o.Workload, o.From = "deploy/web", "local"
	return Prepare(ctx, Cluster{client: c.Client}, o, nil)
}

func (c *fakeCluster) Web() *workload.Workload {
	w, err := workload.Find(context.Background(), c.Client, "deploy/web")
	if err != nil {
		c.t.Fatal(err)
	}
	return w
}

// Edit changes the Deployment as someone else would, with a strategic merge patch in YAML.
func (c *fakeCluster) Edit(patch string) {
	if _, err := c.Web().API().Patch(context.Background(), "web", types.StrategicMergePatchType, []byte(patch), meta.PatchOptions{}); err != nil {
		c.t.Fatal(err)
	}
}

func readyPod(name string) *core.Pod {
	return &core.Pod{
		ObjectMeta: meta.ObjectMeta{
			Name: name, Namespace: "shop", UID: types.UID(name), ResourceVersion: "1", Labels: map[string]string{"app": "web"},
			OwnerReferences: []meta.OwnerReference{{Kind: "ReplicaSet", Name: "web-1", Controller: new(true)}},
		},
		Status: core.PodStatus{Phase: core.PodRunning, Conditions: []core.PodCondition{{Type: core.PodReady, Status: core.ConditionTrue}}},
	}
}

// webService returns a Service that selects those pods. Its address is for documentation only.
func webService(name string) *core.Service {
	return &core.Service{
		ObjectMeta: meta.ObjectMeta{Name: name, Namespace: "shop", UID: types.UID(name)},
		Spec: core.ServiceSpec{
			Selector: map[string]string{"app": "web"}, ClusterIP: "192.0.2.1", ClusterIPs: []string{"192.0.2.1"},
			Ports: []core.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
		},
	}
}

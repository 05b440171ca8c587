package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

var (
	namespaceResource = core.SchemeGroupVersion.WithResource("namespaces")
	errForbidden      = apierrors.NewForbidden(namespaceResource.GroupResource(), "", errors.New("no role"))
)

func fakeCluster(objects ...runtime.Object) (*fake.Clientset, *cluster.Client) {
	api := fake.NewSimpleClientset(objects...)
	api.Resources = []*meta.APIResourceList{{GroupVersion: "v1", APIResources: []meta.APIResource{
		{Name: "configmaps", Kind: "ConfigMap", Namespaced: true}, {Name: "nodes", Kind: "Node"},
	}}}
	return api, &cluster.Client{API: api, Dynamic: dynamicfake.NewSimpleDynamicClient(runtime.NewScheme()), Namespace: "default"}
}

// intercept answers requests about namespaces with the result of answer, which may be nil.
func intercept(api *fake.Clientset, verb string, answer func() error) {
	api.PrependReactor(verb, "namespaces", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, answer() })
}

func mustCreate(t *testing.T, client *cluster.Client) *Sandbox {
	t.Helper()
	s, err := Create(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.stop)
	return s
}

func exists(api *fake.Clientset, name string) bool {
	_, err := api.Tracker().Get(namespaceResource, "", name)
	return err == nil
}

func manifest(kind string) []*unstructured.Unstructured {
	return []*unstructured.Unstructured{{Object: map[string]any{
		"apiVersion": "v1", "kind": kind, "metadata": map[string]any{"name": "a", "namespace": "production"},
	}}}
}

func TestSandboxIsLabelledFilledAndRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, client := fakeCluster()
		objects := manifest("ConfigMap")
		if err := Check(t.Context(), client, objects); err != nil {
			t.Fatal(err)
		}
		if asked := api.Actions()[0].(clienttesting.CreateActionImpl); !slices.Equal(asked.CreateOptions.DryRun, []string{meta.DryRunAll}) {
			t.Errorf("Check created a namespace with %+v, want a dry run", asked.CreateOptions)
		}
		s := mustCreate(t, client)
		made, err := api.CoreV1().Namespaces().Get(t.Context(), client.Namespace, meta.GetOptions{})
		if err != nil || !strings.HasPrefix(made.Name, "rollprobe-") || made.Labels[cluster.ManagedBy] != "rollprobe" || made.Labels[label] != "true" {
			t.Fatalf("got %+v and %v, want the client in a labelled namespace", made, err)
		}
		if err := s.Fill(t.Context(), objects, time.Second, time.Second); err != nil {
			t.Fatal(err)
		}
		configMaps := client.Dynamic.Resource(core.SchemeGroupVersion.WithResource("configmaps"))
		if _, err := configMaps.Namespace(made.Name).Get(t.Context(), "a", meta.GetOptions{}); err != nil {
			t.Errorf("the manifest is not in the sandbox: %v", err)
		}
		if err := s.Remove(); err != nil || exists(api, made.Name) {
			t.Errorf("got %v, want the namespace gone", err)
		}
	})
}

func TestWhatCannotGoIntoASandbox(t *testing.T) {
	api, client := fakeCluster()
	if err := Check(t.Context(), client, manifest("Node")); !strings.Contains(fmt.Sprint(err), "cluster-wide") {
		t.Errorf("got %v, want a cluster-wide object refused", err)
	}
	intercept(api, "create", func() error { return errForbidden })
	if _, err := Create(t.Context(), client); !strings.HasPrefix(fmt.Sprint(err), "no permission to create a namespace") || client.Namespace != "default" {
		t.Errorf("got %v in namespace %s, want no permission, and the client left alone", err, client.Namespace)
	}
}

func TestOnlyAbandonedSandboxesAreDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, client := fakeCluster(
			&core.Namespace{ObjectMeta: meta.ObjectMeta{Name: "unlabelled", Annotations: map[string]string{heartbeat: "1999-01-01T00:00:00Z"}}},
			&core.Namespace{ObjectMeta: meta.ObjectMeta{Name: "no-heartbeat", Labels: map[string]string{cluster.ManagedBy: "rollprobe", label: "true"}}},
		)
		live, killed, justKilled := &cluster.Client{API: api}, &cluster.Client{API: api}, &cluster.Client{API: api}
		mustCreate(t, live)
		mustCreate(t, killed).stop()
		time.AfterFunc(abandonedAfter/2, mustCreate(t, justKilled).stop)
		time.Sleep(abandonedAfter + time.Minute)
		mustCreate(t, client)
		for name, want := range map[string]bool{
			killed.Namespace: false, justKilled.Namespace: true, live.Namespace: true, "unlabelled": true, "no-heartbeat": true,
		} {
			if got := exists(api, name); got != want {
				t.Errorf("%s exists: got %t, want %t", name, got, want)
			}
		}
		intercept(api, "list", func() error { return errForbidden })
		mustCreate(t, client) // the clean-up is optional
	})
}

func TestRemoveWaitsUntilTheNamespaceIsGone(t *testing.T) {
	for name, test := range map[string]struct {
		// deletions are the answers to the requests to delete. The last one repeats.
		deletions       []error
		goneAfter, took time.Duration
		fails           bool
	}{
		"it terminates slowly":     {[]error{nil}, time.Minute, time.Minute, false},
		"the first deletion fails": {[]error{errors.New("connection refused"), nil}, time.Minute, time.Minute, false},
		"it is stuck":              {[]error{nil}, time.Hour, removeLimit, true},
		"deleting is forbidden":    {[]error{errForbidden}, time.Hour, 0, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			api, client := fakeCluster()
			s, began, asked := mustCreate(t, client), time.Now(), 0
			intercept(api, "delete", func() error { asked++; return test.deletions[min(asked, len(test.deletions))-1] })
			defer time.AfterFunc(test.goneAfter, func() { _ = api.Tracker().Delete(namespaceResource, "", client.Namespace) }).Stop()
			err := s.Remove()
			hinted := strings.Contains(fmt.Sprint(err), "kubectl delete namespace "+client.Namespace)
			if took := time.Since(began); (err != nil) != test.fails || hinted != test.fails || (took-test.took).Abs() > time.Second || asked != len(test.deletions) {
				t.Errorf("%s: got %v after %s and %d deletions, want failure %t after about %s", name, err, took, asked, test.fails, test.took)
			}
		})
	}
}

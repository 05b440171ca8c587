package cluster

import (
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

func TestTheOverlayHoldsCredentialsOnlyWhenFlagsChoseThem(t *testing.T) {
	plugin := &api.ExecConfig{Command: "login", APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: api.NeverExecInteractiveMode}
	config := api.Config{
		CurrentContext: "one", Contexts: map[string]*api.Context{"one": {Cluster: "one", AuthInfo: "ann"}},
		Clusters:  map[string]*api.Cluster{"one": {Server: "https://127.0.0.1:1"}, "two": {Server: "https://127.0.0.1:2", ProxyURL: "http://127.0.0.1:3"}},
		AuthInfos: map[string]*api.AuthInfo{"ann": {Exec: plugin}, "bob": {Token: "hush"}},
	}
	overlayWith := func(flags clientcmd.ConfigOverrides) (*api.Context, *api.Cluster, *api.AuthInfo) {
		client, err := Connect(clientcmd.NewDefaultClientConfig(config, &flags), "", "shop")
		if err != nil {
			t.Fatal(err)
		}
		overlay, err := client.Overlay()
		if err != nil {
			t.Fatal(err)
		}
		context := overlay.Contexts[overlay.CurrentContext]
		return context, overlay.Clusters[context.Cluster], overlay.AuthInfos[context.AuthInfo]
	}
	if context, cluster, user := overlayWith(clientcmd.ConfigOverrides{}); context.AuthInfo != "ann" || context.Namespace != "shop" || cluster != nil || user != nil {
		t.Errorf("with no flag: %+v, %+v, %+v", context, cluster, user)
	}
	_, cluster, user := overlayWith(clientcmd.ConfigOverrides{Context: api.Context{Cluster: "two"}, AuthInfo: api.AuthInfo{Impersonate: "eve"}})
	if cluster.Server != "https://127.0.0.1:2" || cluster.ProxyURL != "http://127.0.0.1:3" || user.Exec.Command != "login" || user.Impersonate != "eve" {
		t.Errorf("with --cluster and --as: %+v, %+v", cluster, user)
	}
	if _, _, user := overlayWith(clientcmd.ConfigOverrides{Context: api.Context{AuthInfo: "bob"}}); user.Token != "hush" || user.Exec != nil {
		t.Errorf("with --user: %+v", user)
	}
}

package cluster

import (
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

// Nothing but a blank import registers the provider, so the compiler would not notice its loss.
func TestAKubeconfigWithOIDCCanBeUsed(t *testing.T) {
	kubeconfig, err := clientcmd.NewClientConfigFromBytes([]byte(`
current-context: shop
contexts: [{name: shop, context: {cluster: shop, user: dev}}]
clusters: [{name: shop, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: dev, user: {auth-provider: {name: oidc, config: {idp-issuer-url: "https://127.0.0.1:1", client-id: shop}}}}]`))
	if err == nil {
		_, err = Connect(kubeconfig, "", "")
	}
	if err != nil {
		t.Error(err)
	}
}

package cluster

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
)

// Identity says in words which cluster a client reaches, and as whom. It holds no credentials.
type Identity struct{ Cluster, User string }

// Identity describes the effective settings, in which flags such as --server and --as override the context.
func (c *Client) Identity(ctx context.Context) Identity {
	c.identified.Do(func() {
		clusterName, userName := c.kubeconfigNames()
		user := cmp.Or(c.reviewUser(ctx), c.Config.Impersonate.UserName)
		if c.Config.Impersonate.UserName != "" {
			user, userName = user+", impersonated", "by "+cmp.Or(userName, "the credentials given")
		}
		c.identity = Identity{withName(redact.URL(c.Config.Host), clusterName), cmp.Or(withName(user, userName), "unknown")}
	})
	return c.identity
}

func withName(text, name string) string {
	if text == "" || name == "" || text == name {
		return cmp.Or(text, name)
	}
	return text + " (" + name + ")"
}

// reviewUser asks the API server who the client is. Before Kubernetes 1.28 it gives "".
func (c *Client) reviewUser(ctx context.Context) string {
	reviews := schema.GroupVersionResource{Group: "authentication.k8s.io", Version: "v1", Resource: "selfsubjectreviews"}
	review, err := c.Dynamic.Resource(reviews).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": reviews.GroupVersion().String(), "kind": "SelfSubjectReview",
	}}, meta.CreateOptions{})
	if err != nil {
		return ""
	}
	name, _, _ := unstructured.NestedString(review.Object, "status", "userInfo", "username")
	return name
}

// kubeconfigNames finds the kubeconfig's entries for the server and the credentials in use, preferring the context's.
func (c *Client) kubeconfigNames() (cluster, user string) {
	raw, err := c.Kubeconfig.RawConfig()
	if err != nil {
		return "", ""
	}
	chosen := cmp.Or(raw.Contexts[c.Context], &api.Context{})
	for _, name := range append([]string{chosen.Cluster}, slices.Sorted(maps.Keys(raw.Clusters))...) {
		if entry := raw.Clusters[name]; cluster == "" && entry != nil && entry.Server == c.Config.Host {
			cluster = name
		}
	}
	own := rest.CopyConfig(c.Config)
	own.Impersonate = rest.ImpersonationConfig{}
	for _, name := range append([]string{chosen.AuthInfo}, slices.Sorted(maps.Keys(raw.AuthInfos))...) {
		if other := c.withoutFlags(raw, name); other != nil && reflect.DeepEqual(userEntry(own), userEntry(other)) {
			return cluster, name
		}
	}
	return cluster, ""
}

// withoutFlags returns the context's configuration with no flags applied, for user if that is not empty. It may return nil.
func (c *Client) withoutFlags(raw api.Config, user string) *rest.Config {
	if raw.Contexts[c.Context] == nil {
		return nil
	}
	overrides := &clientcmd.ConfigOverrides{Context: api.Context{AuthInfo: user}}
	config, _ := clientcmd.NewNonInteractiveClientConfig(raw, c.Context, overrides, c.Kubeconfig.ConfigAccess()).ClientConfig()
	return config
}

// Overlay returns a kubeconfig to list before the user's own, so that another program gets this client's cluster,
// identity and namespace. It holds credentials only if they differ from those of the user's context.
func (c *Client) Overlay() (api.Config, error) {
	const entry = "rollprobe-run"
	raw, err := c.Kubeconfig.RawConfig()
	if err != nil {
		return api.Config{}, err
	}
	name, cluster, user := cmp.Or(c.Context, entry), clusterEntry(c.Config), userEntry(c.Config)
	context := &api.Context{Cluster: entry, AuthInfo: entry, Namespace: c.Namespace}
	overlay := api.Config{CurrentContext: name, Contexts: map[string]*api.Context{name: context}}
	if plain := c.withoutFlags(raw, ""); plain != nil && reflect.DeepEqual(cluster, clusterEntry(plain)) && reflect.DeepEqual(user, userEntry(plain)) {
		context.Cluster, context.AuthInfo = raw.Contexts[name].Cluster, raw.Contexts[name].AuthInfo
	} else {
		overlay.Clusters, overlay.AuthInfos = map[string]*api.Cluster{entry: cluster}, map[string]*api.AuthInfo{entry: user}
	}
	return overlay, nil
}

func clusterEntry(config *rest.Config) *api.Cluster {
	cluster := &api.Cluster{
		Server: config.Host, TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		CertificateAuthorityData: config.CAData, DisableCompression: config.DisableCompression,
	}
	if len(config.CAData) == 0 {
		cluster.CertificateAuthority = absolute(config.CAFile)
	}
	if request, err := http.NewRequest(http.MethodGet, config.Host, nil); err == nil && config.Proxy != nil {
		if proxy, _ := config.Proxy(request); proxy != nil {
			cluster.ProxyURL = proxy.String()
		}
	}
	if plugin := config.ExecProvider; plugin != nil && plugin.Config != nil {
		cluster.Extensions = map[string]runtime.Object{"client.authentication.k8s.io/exec": plugin.Config}
	}
	return cluster
}

func userEntry(config *rest.Config) *api.AuthInfo {
	as := config.Impersonate
	user := &api.AuthInfo{
		TokenFile: absolute(config.BearerTokenFile), Username: config.Username, Password: config.Password,
		ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		AuthProvider: config.AuthProvider, Exec: config.ExecProvider,
		Impersonate: as.UserName, ImpersonateUID: as.UID, ImpersonateGroups: as.Groups, ImpersonateUserExtra: as.Extra,
	}
	if user.TokenFile == "" {
		user.Token = config.BearerToken
	}
	if len(config.CertData) == 0 {
		user.ClientCertificate = absolute(config.CertFile)
	}
	if len(config.KeyData) == 0 {
		user.ClientKey = absolute(config.KeyFile)
	}
	return user
}

// absolute resolves a flag's path now, as a relative one would be read from the overlay's folder.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil && path != "" {
		return whole
	}
	return path
}

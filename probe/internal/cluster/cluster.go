// Package cluster connects to the API server, and explains its errors.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	authorization "k8s.io/api/authorization/v1"
	rbac "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // as kubectl does
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/connrotation"
)

// ManagedBy is the label, with the value rollprobe, on everything that rollprobe creates.
const ManagedBy = "app.kubernetes.io/managed-by"

// Client reaches one namespace of one cluster. A test can fill in API, Dynamic and Namespace with fakes.
type Client struct {
	API
	Dynamic    dynamic.Interface
	Config     *rest.Config
	Kubeconfig clientcmd.ClientConfig
	Context    string
	Namespace  string

	timeout time.Duration
	dialer  *connrotation.Dialer

	identified sync.Once
	identity   Identity
}

// Connect prepares a client. An empty context or namespace is taken from the kubeconfig.
func Connect(kubeconfig clientcmd.ClientConfig, contextName, namespace string) (*Client, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig was found: set KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	c := &Client{
		Config: rest.CopyConfig(config), Kubeconfig: kubeconfig, Context: contextName, Namespace: namespace,
		timeout: config.Timeout,
		dialer:  connrotation.NewDialer((&net.Dialer{Timeout: 10 * time.Second}).DialContext),
	}
	if raw, err := kubeconfig.RawConfig(); err == nil {
		c.Context = cmp.Or(c.Context, raw.CurrentContext)
	}
	if c.Namespace == "" {
		if c.Namespace, _, err = kubeconfig.Namespace(); err != nil {
			return nil, err
		}
	}
	if len(validation.IsDNS1123Label(c.Namespace)) > 0 {
		return nil, fmt.Errorf("%q cannot be a namespace: give -n one name, of lower-case letters, digits and hyphens", c.Namespace)
	}
	// A time-out on the client would cut the watches too.
	c.Config.Timeout = 0
	c.Config.QPS, c.Config.Burst = 50, 100
	c.Config.UserAgent = "rollprobe"
	c.Config.WarningHandler = rest.NoWarnings{}
	c.Config.Dial = c.dialer.DialContext
	transport, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	if c.API, err = newGroups(c.Config, transport); err != nil {
		return nil, err
	}
	c.Dynamic, err = dynamic.NewForConfigAndClient(c.Config, transport)
	return c, err
}

// In returns a client for another namespace, which shares c's connections.
func (c *Client) In(namespace string) *Client {
	return &Client{
		API: c.API, Dynamic: c.Dynamic, Config: c.Config, Kubeconfig: c.Kubeconfig, Context: c.Context, Namespace: namespace,
		timeout: c.timeout, dialer: c.dialer,
	}
}

// Bound limits ctx to the time allowed for a few API requests.
func (c *Client) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(c.timeout, 30*time.Second))
}

// Hangup closes the connections to the API server, so that the next request makes a new one.
func (c *Client) Hangup() { c.dialer.CloseAll() }

// Inside reports whether this process runs in a pod of the cluster that it talks to.
// A CI runner in a pod of some other cluster does not.
func (c *Client) Inside() bool {
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	return host != "" && c.Config.Host == "https://"+net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT"))
}

// Require fails unless each verb is allowed on resource, which may be "pods/exec" or the like.
// With an empty name, it must be allowed on every object.
func (c *Client) Require(ctx context.Context, resource schema.GroupResource, name string, verbs ...string) error {
	base, subresource, _ := strings.Cut(resource.Resource, "/")
	for _, verb := range verbs {
		review, err := c.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorization.SelfSubjectAccessReview{
			Spec: authorization.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorization.ResourceAttributes{
				Namespace: c.Namespace, Verb: verb, Group: resource.Group, Resource: base, Subresource: subresource, Name: name,
			}},
		}, meta.CreateOptions{})
		// If the access review itself fails, go on: the real request will show any denial.
		if err == nil && !review.Status.Allowed {
			return c.forbidden(verb + " " + resource.String())
		}
	}
	return nil
}

func (c *Client) forbidden(action string) error {
	command := "rollprobe manifests rbac"
	if strings.Contains(action, "jobs") || strings.HasSuffix(action, "/exec") {
		command += " --from cluster"
	} else if strings.HasSuffix(action, " configmaps") {
		command += " --tune"
	}
	return fmt.Errorf("no permission to %s in namespace %s: ask for it ('%s' prints a role)", action, c.Namespace, command)
}

// Explain turns the failure of an action, such as "list services", into a message that says what to do.
func (c *Client) Explain(action string, err error) error {
	var status apierrors.APIStatus
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster refused the credentials of context %q: log in again", c.Context)
	case apierrors.IsForbidden(err) && deniedByRole.MatchString(err.Error()):
		return c.forbidden(action)
	case !errors.As(err, &status):
		return fmt.Errorf("cannot reach the cluster to %s (%w): check --context, the network and your login", action, err)
	}
	return fmt.Errorf("cannot %s: %w", action, err)
}

// deniedByRole matches RBAC's denials only. Quotas and admission policies also answer Forbidden, with useful messages.
var deniedByRole = regexp.MustCompile(`User .* cannot \w+ resource`)

type Rules []rbac.PolicyRule

// Allow adds a rule, unless it is there already. verbs and resources are lists of words.
// With no names, the rule covers every object.
func (r *Rules) Allow(verbs, group, resources string, names ...string) {
	rule := rbac.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names}
	if !slices.ContainsFunc(*r, func(other rbac.PolicyRule) bool { return reflect.DeepEqual(rule, other) }) {
		*r = append(*r, rule)
	}
}

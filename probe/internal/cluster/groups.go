package cluster

import (
	"errors"
	"net/http"

	"k8s.io/client-go/discovery"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	autoscaling "k8s.io/client-go/kubernetes/typed/autoscaling/v2"
	batch "k8s.io/client-go/kubernetes/typed/batch/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	endpoints "k8s.io/client-go/kubernetes/typed/discovery/v1"
	networking "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/rest"
)

// API is the part of kubernetes.Interface that rollprobe uses, so client-go's fake clientset satisfies it.
type API interface {
	Discovery() discovery.DiscoveryInterfaces
	AuthorizationV1() authorization.AuthorizationV1Interface
	AutoscalingV2() autoscaling.AutoscalingV2Interface
	BatchV1() batch.BatchV1Interface
	CoordinationV1() coordination.CoordinationV1Interface
	CoreV1() core.CoreV1Interface
	DiscoveryV1() endpoints.DiscoveryV1Interface
	NetworkingV1() networking.NetworkingV1Interface
}

// groups implements API. The whole clientset would add megabytes to the binary, and so to the exporter's memory.
type groups struct {
	discovery     *discovery.DiscoveryClient
	authorization *authorization.AuthorizationV1Client
	autoscaling   *autoscaling.AutoscalingV2Client
	batch         *batch.BatchV1Client
	coordination  *coordination.CoordinationV1Client
	core          *core.CoreV1Client
	endpoints     *endpoints.DiscoveryV1Client
	networking    *networking.NetworkingV1Client
}

func newGroups(config *rest.Config, transport *http.Client) (*groups, error) {
	var g groups
	var errs [8]error
	g.discovery, errs[0] = discovery.NewDiscoveryClientForConfigAndClient(config, transport)
	g.authorization, errs[1] = authorization.NewForConfigAndClient(config, transport)
	g.autoscaling, errs[2] = autoscaling.NewForConfigAndClient(config, transport)
	g.batch, errs[3] = batch.NewForConfigAndClient(config, transport)
	g.coordination, errs[4] = coordination.NewForConfigAndClient(config, transport)
	g.core, errs[5] = core.NewForConfigAndClient(config, transport)
	g.endpoints, errs[6] = endpoints.NewForConfigAndClient(config, transport)
	g.networking, errs[7] = networking.NewForConfigAndClient(config, transport)
	return &g, errors.Join(errs[:]...)
}

func (g *groups) Discovery() discovery.DiscoveryInterfaces                { return g.discovery }
func (g *groups) AuthorizationV1() authorization.AuthorizationV1Interface { return g.authorization }
func (g *groups) AutoscalingV2() autoscaling.AutoscalingV2Interface       { return g.autoscaling }
func (g *groups) BatchV1() batch.BatchV1Interface                         { return g.batch }
func (g *groups) CoordinationV1() coordination.CoordinationV1Interface    { return g.coordination }
func (g *groups) CoreV1() core.CoreV1Interface                            { return g.core }
func (g *groups) DiscoveryV1() endpoints.DiscoveryV1Interface             { return g.endpoints }
func (g *groups) NetworkingV1() networking.NetworkingV1Interface          { return g.networking }

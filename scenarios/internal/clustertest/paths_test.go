package clustertest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// abrupt makes the server exit at once. Load that then meets an endpoint race must have crossed the Service.
const abrupt = `{spec: {template: {spec: {containers: [{name: web, args: [-on-signal=exit], lifecycle: null}]}}}}`

func TestOtherWaysToAService(t *testing.T) {
	t.Parallel()
	flags := []string{"deploy/web", "--rate", "300", "--connections", "new"}
	t.Run("node port from outside, with pod checks blocked", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, abrupt)
		s.kubectl("patch", "svc/web", "-p", `{"spec": {"type": "NodePort"}}`)
		s.awaitRoutes()
		r := s.runOutside(append(flags, "--from", "local", "--via", "nodeport", "--pod-checks", "on", "--witness", "off")...).failsFor("endpoint-race")
		wantText(t, strings.Join(r.Notes, " "), "Direct connections to the pods were blocked")
	})
	runIfFull(t, "load balancer from outside", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, abrupt)
		s.kubectl("patch", "svc/web", "-p", `{"spec": {"type": "LoadBalancer"}}`)
		s.runOutside(append(flags, "--via", "loadbalancer")...).refuses("no load balancer address")
		// As a balancer on bare metal does: publish an address that reaches a node, where kube-proxy takes over.
		s.kubectl("patch", "svc/web", "--subresource", "status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "10.200.0.11"}]}}}`)
		s.awaitRoutes()
		r := s.runOutside(append(flags, "--from", "local", "--via", "loadbalancer", "--witness", "off")...).failsFor("endpoint-race")
		wantText(t, strings.Join(r.Notes, " "), "not checked directly")
	})
	runIfFull(t, "headless by DNS", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, abrupt)
		s.apply("{apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {clusterIP: None, selector: {app: web}, ports: [{port: 8080}]}}")
		r := s.runOutside(append(flags, "--service", "peers")...).failsFor("endpoint-race")
		if len(r.Notes) > 0 || r.Drops[0].Confidence != "exact" {
			t.Errorf("notes %q and drop %+v, want the name resolved and the pod known by its address", r.Notes, r.Drops[0])
		}
	})
	runIfFull(t, "IPv6", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, abrupt)
		s.apply("{apiVersion: v1, kind: Service, metadata: {name: six}, spec: {ipFamilies: [IPv6], selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}")
		s.awaitRoutes()
		s.runOutside(append(flags, "--service", "web", "--ip-family", "ipv6")...).refuses("no IPv6 address")
		wantTiedToStoppingPods(t, s.runOutside(append(flags, "--service", "six")...).failsFor("endpoint-race"), "refused")
	})
	runIfFull(t, "IPv6 of a dual-stack name", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, oneReplica)
		s.apply(`{apiVersion: v1, kind: Service, metadata: {name: both}, spec: {clusterIP: None, ipFamilyPolicy: RequireDualStack,
			selector: {app: web}, ports: [{port: 8080}]}}`)
		recorded := filepath.Join(t.TempDir(), "run.rec")
		s.runOutside("deploy/web", "--service", "both", "--ip-family", "ipv6", "--record", recorded).passes(1)
		if err := open(t, recorded).EachRequest(func(r recording.Request) {
			if !strings.Contains(r.Peer, ":") {
				t.Fatalf("request %d went to %q, want an IPv6 address", r.Seq, r.Peer)
			}
		}); err != nil {
			t.Fatal(err)
		}
	})
}

// certificateFor returns the files of a self-signed certificate for a subject's alternative name, and of its key.
func (s fixture) certificateFor(name string) (certificate, key string) {
	s.Helper()
	dir := s.TempDir()
	certificate, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	must(s.T, "", "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
		"-subj", "/CN=lab", "-addext", "subjectAltName="+name, "-out", certificate, "-keyout", key)
	return certificate, key
}

func TestThroughTraefik(t *testing.T) {
	t.Parallel()
	s := goServer(t, "")
	certificate, key := s.certificateFor("DNS:shop.test")
	s.kubectl("create", "secret", "tls", "shop", "--cert", certificate, "--key", key)
	s.apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop}, spec: {tls: [{hosts: [shop.test], secretName: shop}],
		rules: [{host: shop.test, http: {paths: [{path: /cart, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`)
	s.runOutside("deploy/web", "--ingress", "shop").refuses("has no address")

	const address = "10.200.0.12"
	start(t, lab, "on", "node2", "traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		fmt.Sprintf("--entryPoints.secure.address=%s:443", address), "--entryPoints.secure.http.tls=true",
		"--providers.providersThrottleDuration=1s", "--providers.kubernetesIngress.namespaces="+s.namespace,
		"--providers.kubernetesIngress.ingressEndpoint.ip="+address)
	s.kubectl("wait", "--for", "jsonpath={.status.loadBalancer.ingress[0].ip}="+address, "ingress/shop", "--timeout", "1m")
	time.Sleep(2 * time.Second) // for it to load what it has seen

	flags := []string{"deploy/web", "--ingress", "shop", "--from", "local", "--cacert", certificate, "--rate", "40"}
	// The first rollout stops well-behaved pods, and brings in abrupt ones for the second.
	if r := s.runOutside(append(flags, "--patch", abrupt)...).passes(3); r.Load.URL != "https://shop.test/cart" {
		t.Errorf("URL = %s, want the Ingress's host, path and TLS", r.Load.URL)
	}
	r := s.runOutside(append(flags, "--from", "cluster", "--rate", "200", "--connections", "reuse")...).gives(report.Fail)
	wantTiedToStoppingPods(t, r, "http-502")
}

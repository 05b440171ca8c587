package clustertest

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	admission "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// injectSidecars adds a container named envoy to each new pod of the namespace, by an admission webhook as a service mesh does.
func (s fixture) injectSidecars() {
	s.Helper()
	const patch = `[{"op": "add", "path": "/spec/containers/-", "value": {"name": "envoy", "image": "busybox:1.37",
		"securityContext": {"runAsUser": 1337}, "command": ["sh", "-c", "trap exit TERM; sleep 999 & wait"]}}]`
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admission.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admission.AdmissionResponse{
				UID: review.Request.UID, Allowed: true, Patch: []byte(patch), PatchType: new(admission.PatchTypeJSONPatch),
			}
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	// The API server is on another of the lab's hosts.
	const node = "10.200.0.11"
	listener, err := net.Listen("tcp", node+":0")
	if err != nil {
		s.Fatal(err)
	}
	certificate, key := s.certificateFor("IP:" + node)
	pair, err := tls.LoadX509KeyPair(certificate, key)
	if err != nil {
		s.Fatal(err)
	}
	_ = server.Listener.Close()
	server.Listener, server.TLS = listener, &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	s.Cleanup(server.Close)

	hooks := kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err = hooks.Create(s.Context(), &registration.MutatingWebhookConfiguration{
		ObjectMeta: meta.ObjectMeta{Name: s.namespace},
		Webhooks: []registration.MutatingWebhook{{
			Name: "mesh.lab.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registration.SideEffectClassNone),
			ClientConfig:      registration.WebhookClientConfig{URL: &server.URL, CABundle: []byte(read(s.T, certificate))},
			NamespaceSelector: &meta.LabelSelector{MatchLabels: map[string]string{core.LabelMetadataName: s.namespace}},
			Rules: []registration.RuleWithOperations{{
				Operations: []registration.OperationType{registration.Create},
				Rule:       registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, meta.CreateOptions{})
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = hooks.Delete(context.Background(), s.namespace, meta.DeleteOptions{}) })
	eventually(s.T, time.Minute, "the webhook to be called", func() bool {
		return strings.Contains(s.kubectl("run", "try", "--image", "busybox:1.37", "--dry-run=server", "-o", "yaml"), "name: envoy")
	})
}

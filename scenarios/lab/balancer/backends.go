package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

// backends knows when each pod is to be used.
type backends struct {
	addDelay, dropDelay time.Duration

	mu   sync.Mutex
	pods map[string]span
	// picks counts the requests so far.
	picks int
}

// span is when a pod is used. until is zero while the pod is ready.
type span struct{ from, until time.Time }

// set takes the addresses that are ready now. Before the first request it takes them at once, so that an example starts whole.
func (b *backends) set(ready []string, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := map[string]span{}
	for address, s := range b.pods {
		if s.until.IsZero() && !slices.Contains(ready, address) {
			s.until = now.Add(b.dropDelay)
		}
		if s.until.IsZero() || s.until.After(now) {
			next[address] = s
		}
	}
	for _, address := range ready {
		s, known := next[address]
		if !known && b.picks > 0 {
			s.from = now.Add(b.addDelay)
		}
		next[address] = span{from: s.from}
	}
	b.pods = next
}

// pick returns the pods in turn, or "" when there is none to use.
func (b *backends) pick(now time.Time) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.picks++
	usable := slices.DeleteFunc(slices.Sorted(maps.Keys(b.pods)), func(address string) bool {
		s := b.pods[address]
		return now.Before(s.from) || !s.until.IsZero() && !now.Before(s.until)
	})
	if len(usable) == 0 {
		return ""
	}
	return usable[b.picks%len(usable)]
}

// sliceEvent is what the balancer reads of a watch event. client-go would make its image ten times the size.
type sliceEvent struct {
	Type   string
	Object struct {
		Metadata  struct{ Name string }
		Ports     []struct{ Port int }
		Endpoints []struct {
			Addresses  []string
			Conditions struct{ Ready bool }
		}
	}
}

// follow watches the Service's EndpointSlices until that fails. The API server ends a watch after half an hour or more,
// and the kubelet then starts the balancer again.
func follow(service string, pods *backends) error {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, tokenErr := os.ReadFile(account + "token")
	namespace, namespaceErr := os.ReadFile(account + "namespace")
	authority, authorityErr := os.ReadFile(account + "ca.crt")
	request, err := http.NewRequest(http.MethodGet, fmt.Sprintf(
		"https://%s/apis/discovery.k8s.io/v1/namespaces/%s/endpointslices?watch=1&resourceVersion=0&labelSelector=kubernetes.io/service-name=%s",
		net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")), namespace, service), nil)
	if err := errors.Join(tokenErr, namespaceErr, authorityErr, err); err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	answer, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("watching EndpointSlices: %s", answer.Status)
	}
	bySlice := map[string][]string{}
	for events := json.NewDecoder(answer.Body); ; {
		var event sliceEvent
		if err := events.Decode(&event); err != nil {
			return fmt.Errorf("watching EndpointSlices: %w", err)
		}
		slice := event.Object
		var ready []string
		for _, endpoint := range slice.Endpoints {
			if event.Type != "DELETED" && endpoint.Conditions.Ready && len(slice.Ports) > 0 {
				ready = append(ready, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(slice.Ports[0].Port)))
			}
		}
		bySlice[slice.Metadata.Name] = ready
		pods.set(slices.Concat(slices.Collect(maps.Values(bySlice))...), time.Now())
	}
}

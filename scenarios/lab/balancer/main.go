// Balancer stands in for a cloud load balancer: it sends requests straight to a Service's pods, and follows
// their EndpointSlices late. It never retries, and logs in ingress-nginx's default format.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync/atomic"
	"time"
)

var (
	service   = flag.String("service", "web", "the Service whose pods get the requests")
	addDelay  = flag.Duration("add-delay", 0, "begin to use a pod this long after it became ready")
	dropDelay = flag.Duration("drop-delay", 0, "go on using a pod for this long after it ceased to be ready")
)

var transport = &http.Transport{
	DialContext:           (&net.Dialer{Timeout: time.Second}).DialContext,
	DisableKeepAlives:     true,
	ResponseHeaderTimeout: time.Minute,
}

func main() {
	flag.Parse()
	pods := &backends{addDelay: *addDelay, dropDelay: *dropDelay}
	go func() { log.Fatal(follow(*service, pods)) }()
	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: time.Minute}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, pods.pick(time.Now())) })
	log.Fatal(server.ListenAndServe())
}

func serve(w http.ResponseWriter, r *http.Request, peer string) {
	began := time.Now()
	status, size, outcome, upstream := http.StatusServiceUnavailable, int64(0), "no-pod", "- - - -"
	if peer != "" {
		status, size, outcome = forward(w, r, peer)
		upstream = fmt.Sprintf("%s %d %.3f %d", peer, size, time.Since(began).Seconds(), status)
	}
	if outcome != "answered" {
		http.Error(w, http.StatusText(status), status)
		size = int64(len(http.StatusText(status)) + 1)
	}
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	request := r.Method + " " + r.RequestURI + " " + r.Proto
	fmt.Printf("%s - - [%s] %q %d %d \"-\" %q %d %.3f [lab-%s-80] [] %s %016x%016x\n",
		client, time.Now().Format("02/Jan/2006:15:04:05 -0700"), request, status, size, r.UserAgent(),
		len(request), time.Since(began).Seconds(), *service, upstream, rand.Uint64(), rand.Uint64())
	// The access log does not say whether a connection was made. 'make accuracy' needs that for its truth.
	if seq, err := strconv.Atoi(r.Header.Get("X-Vegeta-Seq")); err == nil && status >= http.StatusBadRequest {
		log.Printf("failure %d %s %s", seq, outcome, peer)
	}
}

// forward passes the pod's answer on, if there is one. The outcome is answered, cut or not-connected.
func forward(w http.ResponseWriter, r *http.Request, peer string) (status int, size int64, outcome string) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	out := r.Clone(httptrace.WithClientTrace(context.WithoutCancel(r.Context()), trace))
	out.RequestURI, out.URL.Scheme, out.URL.Host = "", "http", peer
	answer, err := transport.RoundTrip(out)
	if err != nil {
		status, outcome = http.StatusBadGateway, "not-connected"
		if failure, is := errors.AsType[net.Error](err); is && failure.Timeout() {
			status = http.StatusGatewayTimeout
		}
		if connected.Load() {
			outcome = "cut"
		}
		return status, 0, outcome
	}
	defer func() { _ = answer.Body.Close() }()
	maps.Copy(w.Header(), answer.Header)
	w.Header().Del("Connection")
	w.WriteHeader(answer.StatusCode)
	size, _ = io.Copy(w, answer.Body) // the client notices a short body
	return answer.StatusCode, size, "answered"
}

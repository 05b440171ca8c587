// Sample is the catalog's Go server. With no flags it starts and stops well;
// each flag adds one of the faults that real servers have.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

var (
	listen     = flag.String("listen", ":8080", "the address for HTTP/1.1, h2c and WebSocket")
	listenGRPC = flag.String("grpc", "", "the address for gRPC, if any")
	work       = flag.Duration("work", 0, "how long a request takes")
	workers    = flag.Int("workers", 0, "serve this many requests at once and queue the rest (0: no limit)")
	startDelay = flag.Duration("start-delay", 0, "wait this long before listening")
	warmUp     = flag.Duration("warm-up", 0, "answer 503 for this long after listening")
	crashAfter = flag.Duration("crash-after", 0, "exit 1 after this long, unless the file -crash-marker exists")
	marker     = flag.String("crash-marker", "/tmp/crashed", "the file that a crash leaves")
	failShare  = flag.Float64("fail", 0, "answer 500 to this share of requests")
	failEarly  = flag.Int("fail-early", 0, "answer 502 to this many of the load's requests, from its tenth on")
	onSignal   = flag.String("on-signal", "drain", "what SIGTERM does: drain, exit, ignore or reject")
	drainTime  = flag.Duration("drain", 2*time.Second, "how long to drain or reject before closing the listener")
)

type server struct {
	pod      string
	started  time.Time
	slots    chan struct{}
	stopping atomic.Bool
	// shutdown ends when it is time to close the WebSockets. sockets counts the open ones.
	shutdown context.Context
	sockets  sync.WaitGroup
}

func main() {
	flag.Parse()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	if *crashAfter > 0 {
		time.AfterFunc(*crashAfter, crashOnce)
	}
	time.Sleep(*startDelay)

	pod, _ := os.Hostname()
	shutdown, closeSockets := context.WithCancel(context.Background())
	defer closeSockets()
	s := &server{pod: pod, started: time.Now(), slots: make(chan struct{}, *workers), shutdown: shutdown}
	calls := s.serveGRPC()
	web := &http.Server{Addr: *listen, Handler: s, ReadHeaderTimeout: time.Minute, Protocols: new(http.Protocols)}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	go func() {
		if err := web.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()

	<-signals
	switch *onSignal {
	case "exit":
		os.Exit(0) // a return would begin to close the WebSockets
	case "ignore":
		select {}
	}
	// Closing an idle connection races with a request that is being sent on it. Answering with
	// "Connection: close" has no such race, so do that for a while first.
	s.stopping.Store(true)
	time.Sleep(*drainTime)
	if err := web.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
	calls.GracefulStop()
	// Shutdown does not know of upgraded connections.
	closeSockets()
	s.sockets.Wait()
}

func crashOnce() {
	if _, err := os.Stat(*marker); err == nil {
		return
	}
	log.Fatal("crashing: ", os.WriteFile(*marker, nil, 0o600))
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get("X-Vegeta-Seq")
	if id != "" {
		fmt.Printf("request %q\n", id)
	}
	w.Header().Set("X-Pod", s.pod)
	status := s.answer(r.Context(), r.URL.Path)
	if seq, _ := strconv.Atoi(id); seq >= 10 && seq < 10+*failEarly {
		status = http.StatusBadGateway
	}
	if status == http.StatusOK && r.Header.Get("Upgrade") == "websocket" {
		s.echo(w, r)
		return
	}
	if s.stopping.Load() && r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
	http.Error(w, http.StatusText(status), status)
}

func (s *server) answer(ctx context.Context, path string) int {
	switch {
	case time.Since(s.started) < *warmUp, s.stopping.Load() && *onSignal == "reject":
		return http.StatusServiceUnavailable
	case path == "/ready":
		return http.StatusOK
	case rand.Float64() < *failShare:
		return http.StatusInternalServerError
	}
	if *workers > 0 {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
		case <-ctx.Done():
			return http.StatusServiceUnavailable
		}
	}
	time.Sleep(*work)
	return http.StatusOK
}

// serveGRPC serves the health check, with the work and the faults of any other request.
func (s *server) serveGRPC() *grpc.Server {
	calls := grpc.NewServer(grpc.UnaryInterceptor(s.intercept))
	if *listenGRPC == "" {
		return calls
	}
	healthpb.RegisterHealthServer(calls, health.NewServer())
	listener, err := net.Listen("tcp", *listenGRPC)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		if err := calls.Serve(listener); err != nil {
			log.Fatal(err)
		}
	}()
	return calls
}

func (s *server) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	_ = grpc.SetHeader(ctx, metadata.Pairs("x-pod", s.pod))
	switch s.answer(ctx, info.FullMethod) {
	case http.StatusOK:
		return handle(ctx, request)
	case http.StatusServiceUnavailable:
		return nil, status.Error(codes.Unavailable, "unavailable")
	}
	return nil, status.Error(codes.Internal, "failed")
}

// echo returns a WebSocket's messages, and sends a close frame when the server shuts down.
func (s *server) echo(w http.ResponseWriter, r *http.Request) {
	s.sockets.Add(1)
	defer s.sockets.Done()
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	defer context.AfterFunc(s.shutdown, func() { _ = socket.Close(websocket.StatusGoingAway, "") })()
	for {
		kind, message, err := socket.Read(context.Background())
		if err != nil {
			return
		}
		_ = socket.Write(context.Background(), kind, message) // the next read fails too
	}
}

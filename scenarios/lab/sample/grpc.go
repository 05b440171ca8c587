package main

import (
	"context"
	"log"
	"net"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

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

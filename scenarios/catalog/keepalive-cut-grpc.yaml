# gRPC connections outlive the preStop sleep, and the server exits while their calls are in flight.
name: keepalive-cut-grpc broken
workload: deploy/web
manifests: [apps/go-server-protocols.yaml]
service: web:grpc
connections: reuse
rate: 40/s
baselineTime: 2s
settleTime: 1s
expectCause: keepalive-cut
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: ['-grpc=:9090', -work=400ms, -on-signal=exit]
---
# GracefulStop sends GOAWAY, and finishes the calls that the server has taken.
name: keepalive-cut-grpc fixed
workload: deploy/web
manifests: [apps/go-server-protocols.yaml]
service: web:grpc
connections: reuse
rate: 40/s
baselineTime: 2s
settleTime: 1s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: ['-grpc=:9090', -work=400ms, -on-signal=drain]

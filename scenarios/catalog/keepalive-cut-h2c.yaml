# HTTP/2 connections outlive the preStop sleep, and the server exits while their streams are open.
name: keepalive-cut-h2c broken
workload: deploy/web
manifests: [apps/go-server-protocols.yaml]
service: web:multiplexed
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
            args: [-work=400ms, -on-signal=exit]
---
# The server sends GOAWAY, and finishes the streams that it has taken.
name: keepalive-cut-h2c fixed
workload: deploy/web
manifests: [apps/go-server-protocols.yaml]
service: web:multiplexed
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
            args: [-work=400ms, -on-signal=drain]

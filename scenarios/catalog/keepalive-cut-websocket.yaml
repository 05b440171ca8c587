# The server exits with its WebSockets open, so they end with no close frame.
name: keepalive-cut-websocket broken
workload: deploy/web
manifests: [apps/go-server-protocols.yaml]
service: web:live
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
            args: [-on-signal=exit]
---
# The server closes each WebSocket with code 1001, and waits for the replies.
name: keepalive-cut-websocket fixed
workload: deploy/web
manifests: [apps/go-server-protocols.yaml]
service: web:live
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
            args: [-on-signal=drain]

# On its signal the server answers 503, as many frameworks do, while requests still arrive.
name: rejects-while-draining broken
workload: deploy/web
manifests: [apps/go-server.yaml]
connections: new
rate: 300/s
expectCause: rejects-while-draining
setupPatch:
  spec:
    minReadySeconds: 2
    template:
      spec:
        containers:
          - name: web
            args: [-on-signal=reject]
            lifecycle: null
---
# With its preStop sleep, the signal comes after the last new connection.
name: rejects-while-draining fixed
workload: deploy/web
manifests: [apps/go-server.yaml]
connections: new
rate: 300/s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-on-signal=reject]

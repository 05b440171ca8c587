# The server finishes its requests, but the preStop sleep has spent most of the grace period.
name: grace-exceeded broken
workload: deploy/web
manifests: [apps/go-server.yaml]
connections: new
rate: 20/s
responseTimeout: 15s
baselineTime: 1s
expectCause: grace-exceeded
setupPatch:
  spec:
    template:
      spec:
        terminationGracePeriodSeconds: 4
        containers:
          - name: web
            args: [-work=7s, -drain=0s]
---
# The grace period covers the sleep and then the slowest request.
name: grace-exceeded fixed
workload: deploy/web
manifests: [apps/go-server.yaml]
connections: new
rate: 20/s
responseTimeout: 15s
baselineTime: 1s
setupPatch:
  spec:
    template:
      spec:
        terminationGracePeriodSeconds: 20
        containers:
          - name: web
            args: [-work=7s, -drain=0s]

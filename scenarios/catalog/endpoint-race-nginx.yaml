# nginx shuts down gracefully, and that does not help: it closes its listener while traffic is still routed to it.
# minReadySeconds only spaces the drops out.
name: endpoint-race-nginx broken
workload: deploy/web
manifests: [apps/nginx.yaml]
connections: new
rate: 300/s
responseTimeout: 2s
expectCause: endpoint-race
setupPatch:
  spec:
    minReadySeconds: 2
---
# A preStop sleep keeps it accepting until the routes have changed.
name: endpoint-race-nginx fixed
workload: deploy/web
manifests: [apps/nginx.yaml]
connections: new
rate: 300/s
responseTimeout: 2s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            lifecycle: {preStop: {sleep: {seconds: 3}}}

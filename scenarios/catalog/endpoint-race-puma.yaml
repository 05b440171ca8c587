# puma finishes its requests on SIGTERM, but stops accepting while traffic is still routed to it.
name: endpoint-race-puma broken
workload: deploy/web
manifests: [apps/puma-files.yaml, apps/debian-server.yaml]
connections: new
responseTimeout: 2s
expectCause: endpoint-race
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [puma, --port, "8080", --environment, production]
---
# A preStop sleep keeps it accepting until the routes have changed.
name: endpoint-race-puma fixed
workload: deploy/web
manifests: [apps/puma-files.yaml, apps/debian-server.yaml]
connections: new
responseTimeout: 2s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [puma, --port, "8080", --environment, production]
            lifecycle: {preStop: {sleep: {seconds: 3}}}

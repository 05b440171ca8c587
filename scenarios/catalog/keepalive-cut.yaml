# The preStop sleep saves new connections. Kept-alive ones stay with the old pod, and the server exits
# while they are in use.
name: keepalive-cut broken
workload: deploy/web
manifests: [apps/go-server.yaml]
expectCause: keepalive-cut
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-work=200ms, -on-signal=exit]
---
# On its signal the server answers with "Connection: close" for a while, and only then exits.
name: keepalive-cut fixed
workload: deploy/web
manifests: [apps/go-server.yaml]
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-work=200ms, -on-signal=drain]

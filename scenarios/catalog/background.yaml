# The server fails one request in twenty whether or not it is rolled.
name: background broken
workload: deploy/web
manifests: [apps/go-server.yaml]
expectCause: background
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-fail=0.05]
---
# Without that fault, the same rollout drops nothing.
name: background fixed
workload: deploy/web
manifests: [apps/go-server.yaml]

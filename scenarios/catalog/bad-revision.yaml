# The new version passes its readiness probe, and fails a fifth of the requests.
name: bad-revision broken
workload: deploy/web
manifests: [apps/go-server.yaml]
settleTime: 2s
expectCause: bad-revision
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-fail=0.2]
---
# This new version does not.
name: bad-revision fixed
workload: deploy/web
manifests: [apps/go-server.yaml]
settleTime: 2s
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-fail=0]

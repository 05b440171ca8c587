# Recreate stops every pod before it starts any.
name: no-endpoints broken
workload: deploy/web
manifests: [apps/nginx.yaml]
connections: new
responseTimeout: 2s
expectCause: no-endpoints
setupPatch:
  spec:
    strategy: {type: Recreate, rollingUpdate: null}
    template:
      spec:
        containers:
          - name: web
            lifecycle: {preStop: {sleep: {seconds: 3}}}
---
# A rolling update with maxUnavailable 0 always has ready pods.
name: no-endpoints fixed
workload: deploy/web
manifests: [apps/nginx.yaml]
connections: new
responseTimeout: 2s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            lifecycle: {preStop: {sleep: {seconds: 3}}}

# The new version crashes once, a few seconds after it has become ready.
name: crash broken
workload: deploy/web
manifests: [apps/go-server.yaml]
responseTimeout: 2s
expectCause: crash
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-crash-after=4s]
---
# This new version does not.
name: crash fixed
workload: deploy/web
manifests: [apps/go-server.yaml]
responseTimeout: 2s
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-work=1ms]

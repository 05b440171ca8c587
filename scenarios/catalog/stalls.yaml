# The new image cannot be pulled.
name: stall image-pull
workload: deploy/web
manifests: [apps/go-server.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: image-pull
setImage: web=127.0.0.1:1/missing:1
---
# The new version exits as soon as it starts.
name: stall crash-loop
workload: deploy/web
manifests: [apps/go-server.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: crash-loop
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-no-such-flag]
---
# The new version runs, and never passes its readiness probe.
name: stall never-ready
workload: deploy/web
manifests: [apps/go-server.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: never-ready
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-warm-up=1h]
---
# No node fits the new pods.
name: stall unschedulable
workload: deploy/web
manifests: [apps/go-server.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: unschedulable
patch:
  spec:
    template:
      spec:
        nodeSelector: {disk: none}
---
# The quota has no room for the surge pod.
name: stall quota
workload: deploy/web
manifests: [apps/go-server.yaml, apps/quota.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: quota
---
# The rollout is paused, and nobody resumes it.
name: stall paused
workload: deploy/web
manifests: [apps/go-server.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: paused
exec: kubectl rollout pause deploy/web && kubectl set env deploy/web VERSION=2
---
# The controller gives up on a pod that is slow to start.
name: stall progress-deadline
workload: deploy/web
manifests: [apps/go-server.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: progress-deadline
patch:
  spec:
    progressDeadlineSeconds: 2
    template:
      spec:
        containers:
          - name: web
            args: [-warm-up=1h]
---
# Nothing is wrong, but the rollout takes longer than it was given.
name: stall timeout
workload: deploy/web
manifests: [apps/go-server.yaml]
baselineTime: 1s
stallTimeout: 3s
expectStall: timeout
timeout: 10s
patch:
  spec:
    minReadySeconds: 60
    template:
      spec:
        containers:
          - name: web
            args: [-work=1ms]

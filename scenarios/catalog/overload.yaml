# Each pod serves 40 requests a second, and the rollout leaves one pod of three to serve all 70.
name: overload broken
workload: deploy/web
manifests: [apps/go-server.yaml]
connections: new
rate: 70/s
responseTimeout: 1.5s
expectCause: overload
setupPatch:
  spec:
    strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}
    template:
      spec:
        containers:
          - name: web
            args: [-workers=1, -work=25ms, -start-delay=3s, -drain=0s]
---
# With maxUnavailable 0, there are never fewer than three.
name: overload fixed
workload: deploy/web
manifests: [apps/go-server.yaml]
connections: new
rate: 70/s
responseTimeout: 1.5s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-workers=1, -work=25ms, -start-delay=3s, -drain=0s]

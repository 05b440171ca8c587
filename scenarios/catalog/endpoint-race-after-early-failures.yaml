# The old pods answer 502 to 17 requests early in the baseline, and then recover. The 502s of the rollout have another
# cause: the balancer uses each pod for 8 s after its deletion, and the pod stops after 5 s.
name: endpoint-race-after-early-failures broken
workload: deploy/web
manifests: [apps/go-server.yaml, apps/balancer-drops-late.yaml, apps/balancer.yaml]
service: balancer
rate: 30/s
responseTimeout: 3s
settleTime: 6s
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-fail-early=0]
expectCause: endpoint-race
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-fail-early=17]
---
# With no early failures and a longer sleep, nothing is dropped.
name: endpoint-race-after-early-failures fixed
workload: deploy/web
manifests: [apps/go-server.yaml, apps/balancer-drops-late.yaml, apps/balancer.yaml]
service: balancer
rate: 30/s
responseTimeout: 3s
settleTime: 6s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            lifecycle: {preStop: {sleep: {seconds: 12}}}

# The pods stop cleanly after a 3 s sleep, but the balancer goes on using each for 8 s.
name: endpoint-race-late-balancer broken
workload: deploy/web
manifests: [apps/go-server.yaml, apps/balancer-drops-late.yaml, apps/balancer.yaml]
service: balancer
rate: 50/s
responseTimeout: 3s
settleTime: 6s
expectCause: endpoint-race
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-drain=0s]
---
# The sleep outlasts the balancer.
name: endpoint-race-late-balancer fixed
workload: deploy/web
manifests: [apps/go-server.yaml, apps/balancer-drops-late.yaml, apps/balancer.yaml]
service: balancer
rate: 50/s
responseTimeout: 3s
settleTime: 6s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-drain=0s]
            lifecycle: {preStop: {sleep: {seconds: 12}}}

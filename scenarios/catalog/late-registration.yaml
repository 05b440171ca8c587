# The balancer begins to use a pod 8 s after it became ready. By then it has dropped every old pod, and answers 503
# itself.
name: late-registration broken
workload: deploy/web
manifests: [apps/go-server.yaml, apps/balancer-adds-late.yaml, apps/balancer.yaml]
service: balancer
rate: 50/s
responseTimeout: 3s
expectCause: late-registration
setupPatch:
  spec:
    replicas: 2
---
# With minReadySeconds, an old pod stays until the balancer uses its successor.
name: late-registration fixed
workload: deploy/web
manifests: [apps/go-server.yaml, apps/balancer-adds-late.yaml, apps/balancer.yaml]
service: balancer
rate: 50/s
responseTimeout: 3s
setupPatch:
  spec:
    replicas: 2
    minReadySeconds: 10

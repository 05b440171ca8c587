# The proxy sidecar sleeps and goes on taking requests, but the application behind it stops at once.
name: sidecar-order-proxy broken
workload: deploy/web
manifests: [apps/haproxy-sidecar.yaml]
rate: 50/s
expectCause: sidecar-order
---
# The application outlives the proxy.
name: sidecar-order-proxy fixed
workload: deploy/web
manifests: [apps/haproxy-sidecar.yaml]
rate: 50/s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: app
            lifecycle: {preStop: {sleep: {seconds: 6}}}

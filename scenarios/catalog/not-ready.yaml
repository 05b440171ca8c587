# With no readiness probe, a pod gets traffic as soon as its container has started.
name: not-ready broken
workload: deploy/web
manifests: [apps/haproxy.yaml]
connections: new
expectCause: not-ready
---
# The probe holds traffic back until haproxy listens.
name: not-ready fixed
workload: deploy/web
manifests: [apps/haproxy.yaml]
connections: new
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}

# A TCP probe passes while the server is still warming up, and answers 503.
name: not-ready-warm-up broken
workload: deploy/web
manifests: [apps/go-server.yaml]
expectCause: not-ready
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-warm-up=3s]
            readinessProbe: {httpGet: null, tcpSocket: {port: 8080}}
---
# Its HTTP probe waits for a good answer.
name: not-ready-warm-up fixed
workload: deploy/web
manifests: [apps/go-server.yaml]
patch:
  spec:
    template:
      spec:
        containers:
          - name: web
            args: [-warm-up=3s]

# After https://github.com/linkerd/linkerd2/issues/6723
# Cause (model-labelled): the preStop hook sleeps through bash, which the image does not have. It fails at once, so the
# proxy stops while it is still routed to.
name: hook-lacks-bash broken
workload: deploy/web
manifests: [../catalog/apps/haproxy.yaml]
connections: new
responseTimeout: 2s
expectCause: endpoint-race
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [haproxy, -W, -db, -f, /app/haproxy.cfg]
            readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
            lifecycle: {preStop: {sleep: null, exec: {command: [/bin/bash, -c, sleep 5]}}}
---
# Fix: the kubelet's own sleep action, which needs no program.
name: hook-lacks-bash fixed
workload: deploy/web
manifests: [../catalog/apps/haproxy.yaml]
connections: new
responseTimeout: 2s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [haproxy, -W, -db, -f, /app/haproxy.cfg]
            readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
            lifecycle: {preStop: {sleep: {seconds: 5}}}

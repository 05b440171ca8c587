# The application drains for 4 s on its signal, but its database proxy exits at once, so it answers 500.
name: sidecar-order-db-proxy broken
workload: deploy/web
manifests: [apps/node-with-db-proxy.yaml, apps/debian-server.yaml]
rate: 40/s
expectCause: sidecar-order
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [node, shop.js]
            readinessProbe: {initialDelaySeconds: 2}
          - name: db-proxy
            image: lab.local/debian:1
            command: [haproxy, -W, -db, -f, /app/db-proxy.cfg]
            volumeMounts: [{name: app, mountPath: /app}, {name: usr, mountPath: /usr, readOnly: true}]
---
# The proxy outlives the application.
name: sidecar-order-db-proxy fixed
workload: deploy/web
manifests: [apps/node-with-db-proxy.yaml, apps/debian-server.yaml]
rate: 40/s
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [node, shop.js]
            readinessProbe: {initialDelaySeconds: 2}
          - name: db-proxy
            image: lab.local/debian:1
            command: [haproxy, -W, -db, -f, /app/db-proxy.cfg]
            lifecycle: {preStop: {sleep: {seconds: 7}}}
            volumeMounts: [{name: app, mountPath: /app}, {name: usr, mountPath: /usr, readOnly: true}]

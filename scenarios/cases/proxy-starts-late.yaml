# After https://github.com/GoogleCloudPlatform/cloud-sql-proxy/issues/1757
# Cause (model-labelled): the pod is ready once the application listens, and it answers 500 until the database proxy
# beside it has started.
name: proxy-starts-late broken
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
rate: 30/s
baselineTime: 8s
expectCause: sidecar-order
setupPatch:
  spec:
    replicas: 2
    minReadySeconds: 4
    template:
      spec:
        containers:
          - name: web
            command: [gunicorn, --bind, ":8080", --workers, "2", orders]
            env: [{name: DATABASE, value: "http://127.0.0.1:5432"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}
          - name: sql-proxy
            image: lab.local/debian:1
            command: [sh, -c, "sleep 4; exec haproxy -W -db -f /app/proxy.cfg"]
            volumeMounts: [{name: app, mountPath: /app}, {name: usr, mountPath: /usr, readOnly: true}]
            lifecycle: {preStop: {sleep: {seconds: 6}}}
---
# Fix: a readiness probe on the proxy, or a native sidecar with a startup probe.
name: proxy-starts-late fixed
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
rate: 30/s
baselineTime: 8s
setupPatch:
  spec:
    replicas: 2
    minReadySeconds: 4
    template:
      spec:
        containers:
          - name: web
            command: [gunicorn, --bind, ":8080", --workers, "2", orders]
            env: [{name: DATABASE, value: "http://127.0.0.1:5432"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}
          - name: sql-proxy
            image: lab.local/debian:1
            command: [sh, -c, "sleep 4; exec haproxy -W -db -f /app/proxy.cfg"]
            volumeMounts: [{name: app, mountPath: /app}, {name: usr, mountPath: /usr, readOnly: true}]
            lifecycle: {preStop: {sleep: {seconds: 6}}}
            readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}

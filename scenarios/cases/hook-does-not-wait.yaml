# After https://github.com/kubernetes/kubernetes/issues/39170
# Cause (model-labelled): the hook asks nginx to quit and returns at once. SIGTERM follows, which is nginx's fast stop.
name: hook-does-not-wait broken
workload: deploy/web
manifests: [apps/nginx-download.yaml, ../catalog/apps/debian-server.yaml]
path: /report
connections: new
rate: 15/s
responseTimeout: 10s
expectCause: in-flight-cut
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [sh, start.sh]
            lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 2; nginx -c /app/nginx.conf -s quit"]}}}
---
# Fix: make the hook wait until nginx has gone.
name: hook-does-not-wait fixed
workload: deploy/web
manifests: [apps/nginx-download.yaml, ../catalog/apps/debian-server.yaml]
path: /report
connections: new
rate: 15/s
responseTimeout: 10s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [sh, start.sh]
            lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 2; nginx -c /app/nginx.conf -s quit; sleep 20"]}}}

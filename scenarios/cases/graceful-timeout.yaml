# After https://github.com/phasehq/console/pull/874
# Cause (model-labelled): gunicorn's own limit on draining is shorter than the requests, so it kills its worker well
# within the grace period.
name: graceful-timeout broken
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 8/s
responseTimeout: 15s
baselineTime: 8s
expectCause: in-flight-cut
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [gunicorn, --bind, ":8080", --threads, "60", --graceful-timeout, "2", orders]
            env: [{name: WORK_SECONDS, value: "7"}]
            lifecycle: {preStop: {sleep: {seconds: 2}}}
---
# Fix: raise --graceful-timeout.
name: graceful-timeout fixed
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 8/s
responseTimeout: 15s
baselineTime: 8s
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [gunicorn, --bind, ":8080", --threads, "60", --graceful-timeout, "20", orders]
            env: [{name: WORK_SECONDS, value: "7"}]
            lifecycle: {preStop: {sleep: {seconds: 2}}}

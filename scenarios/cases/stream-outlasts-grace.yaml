# After https://github.com/kserve/kserve/pull/5485
# Cause (model-labelled): uvicorn finishes its streamed answers, but the sleep leaves too little of the grace period for
# them.
name: stream-outlasts-grace broken
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 10/s
responseTimeout: 15s
baselineTime: 9s
expectCause: grace-exceeded
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        terminationGracePeriodSeconds: 6
        containers:
          - name: web
            command: [uvicorn, --host, 0.0.0.0, --port, "8080", --lifespan, "off", --no-access-log, "stream:app"]
            env: [{name: CHUNKS, value: "8"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}
---
# Fix: a grace period that covers the sleep and the longest answer.
name: stream-outlasts-grace fixed
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 10/s
responseTimeout: 15s
baselineTime: 9s
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        terminationGracePeriodSeconds: 20
        containers:
          - name: web
            command: [uvicorn, --host, 0.0.0.0, --port, "8080", --lifespan, "off", --no-access-log, "stream:app"]
            env: [{name: CHUNKS, value: "8"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}

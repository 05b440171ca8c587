# After https://github.com/traefik/traefik-helm-chart/pull/540
# Cause (model-labelled): the chart has one replica and maxUnavailable 1, so the only pod is deleted before its
# successor is ready.
name: one-replica-unavailable broken
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 40/s
responseTimeout: 2s
expectCause: no-endpoints
setupPatch:
  spec:
    replicas: 1
    strategy: {rollingUpdate: {maxUnavailable: 1}}
    template:
      spec:
        containers:
          - name: web
            command: [uvicorn, --host, 0.0.0.0, --port, "8080", --lifespan, "off", --no-access-log, "stream:app"]
            readinessProbe: {initialDelaySeconds: 5}
            lifecycle: {preStop: {sleep: {seconds: 2}}}
---
# Fix: maxUnavailable 0.
name: one-replica-unavailable fixed
workload: deploy/web
manifests: [apps/python.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 40/s
responseTimeout: 2s
setupPatch:
  spec:
    replicas: 1
    template:
      spec:
        containers:
          - name: web
            command: [uvicorn, --host, 0.0.0.0, --port, "8080", --lifespan, "off", --no-access-log, "stream:app"]
            readinessProbe: {initialDelaySeconds: 5}
            lifecycle: {preStop: {sleep: {seconds: 2}}}

# After https://github.com/kubernetes/kubernetes/issues/26408
# Cause (model-labelled): the start command builds assets before puma listens, and with no readiness probe the pod gets
# traffic meanwhile.
name: assets-before-listening broken
workload: deploy/web
manifests: [../catalog/apps/puma-files.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 40/s
responseTimeout: 2s
expectCause: not-ready
setupPatch:
  spec:
    replicas: 2
    minReadySeconds: 5
    template:
      spec:
        containers:
          - name: web
            command: [sh, -c, "sleep 3; exec puma --port 8080 --environment production"]
            readinessProbe: null
            lifecycle: {preStop: {sleep: {seconds: 3}}}
---
# Fix: a readiness probe.
name: assets-before-listening fixed
workload: deploy/web
manifests: [../catalog/apps/puma-files.yaml, ../catalog/apps/debian-server.yaml]
connections: new
rate: 40/s
responseTimeout: 2s
setupPatch:
  spec:
    replicas: 2
    minReadySeconds: 5
    template:
      spec:
        containers:
          - name: web
            command: [sh, -c, "sleep 3; exec puma --port 8080 --environment production"]
            lifecycle: {preStop: {sleep: {seconds: 3}}}

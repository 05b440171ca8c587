# The Service selects on the version, and the release changes both. The old pods leave the Service at once, and it is
# empty until a new one is ready.
name: traffic-switch broken
workload: deploy/web
rate: 50/s
responseTimeout: 2s
manifests: [apps/go-server.yaml, apps/web-selects-version.yaml]
exec: |
  version='{"version": "v'$(date +%s)'"}'
  kubectl patch deploy/web -p '{"spec": {"template": {"metadata": {"labels": '"$version"'}}}}' &&
  kubectl patch service/web -p '{"spec": {"selector": '"$version"'}}'
expectCause: traffic-switch
setupPatch:
  spec:
    template:
      metadata: {labels: {version: v1}}
      spec:
        containers:
          - name: web
            args: [-start-delay=2s]
---
# This Service selects every version.
name: traffic-switch fixed
workload: deploy/web
rate: 50/s
responseTimeout: 2s
manifests: [apps/go-server.yaml]
exec: |
  kubectl patch deploy/web -p '{"spec": {"template": {"metadata": {"labels": {"version": "v'$(date +%s)'"}}}}}'
setupPatch:
  spec:
    template:
      metadata: {labels: {version: v1}}
      spec:
        containers:
          - name: web
            args: [-start-delay=2s]

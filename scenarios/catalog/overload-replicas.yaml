# The release also sets replicas to 1, as applying a manifest with that line does. One pod serves 20 requests a second,
# until the last command, which stands in for an autoscaler, brings the others back.
name: overload-replicas broken
workload: deploy/web
manifests: [apps/python-files.yaml, apps/debian-server.yaml]
rate: 36/s
responseTimeout: 2s
exec: |
  kubectl patch deploy/web -p '{"spec": {"replicas": 1, "template": {"metadata": {"labels": {"release": "r'$(date +%s)'"}}}}}' &&
  sleep 8 && kubectl scale deploy/web --replicas 3
expectCause: overload
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [gunicorn, --bind, ":8080", --workers, "2", shop]
            env: [{name: WORK_SECONDS, value: "0.1"}]
            lifecycle: {preStop: {sleep: {seconds: 4}}}
---
# This release leaves replicas alone.
name: overload-replicas fixed
workload: deploy/web
manifests: [apps/python-files.yaml, apps/debian-server.yaml]
rate: 36/s
responseTimeout: 2s
exec: |
  kubectl patch deploy/web -p '{"spec": {"template": {"metadata": {"labels": {"release": "r'$(date +%s)'"}}}}}'
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [gunicorn, --bind, ":8080", --workers, "2", shop]
            env: [{name: WORK_SECONDS, value: "0.1"}]
            lifecycle: {preStop: {sleep: {seconds: 4}}}

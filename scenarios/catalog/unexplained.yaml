# The deploy command also stops the proxy in front for a moment. No pod of the workload explains
# that, and rollprobe does not blame one.
name: unexplained broken
workload: deploy/php
manifests: [apps/php-fpm.yaml, apps/nginx-front.yaml]
service: nginx
responseTimeout: 2s
expectCause: unexplained
exec: >-
  kubectl scale deploy/nginx --replicas 0 && sleep 2 && kubectl scale deploy/nginx --replicas 1 &&
  kubectl rollout status deploy/nginx && sleep 2 && kubectl rollout restart deploy/php
setupPatch:
  spec:
    replicas: 3
    template:
      spec:
        containers:
          - name: php
            lifecycle: {preStop: {sleep: {seconds: 3}}}
---
# This command leaves the proxy alone.
name: unexplained fixed
workload: deploy/php
manifests: [apps/php-fpm.yaml, apps/nginx-front.yaml]
service: nginx
responseTimeout: 2s
exec: kubectl rollout restart deploy/php
setupPatch:
  spec:
    replicas: 3
    template:
      spec:
        containers:
          - name: php
            lifecycle: {preStop: {sleep: {seconds: 3}}}

# The Service routes to each old pod until just after it has gone, which leaves NAT entries that point at
# dead pods. For two minutes, each connection that takes one of those source ports follows its entry.
name: stale-route broken
workload: deploy/php
manifests: [apps/php-fpm.yaml, apps/php-publishes-not-ready.yaml, apps/nginx-front-few-ports.yaml]
service: nginx
rate: 150/s
responseTimeout: 2s
settleTime: 1s
expectCause: stale-route
setupPatch:
  spec:
    replicas: 4
---
# With no race, no such entry is left.
name: stale-route fixed
workload: deploy/php
manifests: [apps/php-fpm.yaml, apps/nginx-front-few-ports.yaml]
service: nginx
rate: 150/s
responseTimeout: 2s
setupPatch:
  spec:
    replicas: 3
    template:
      spec:
        containers:
          - name: php
            lifecycle: {preStop: {sleep: {seconds: 3}}}

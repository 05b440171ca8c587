# nginx sleeps and goes on taking requests, but the php-fpm beside it stops at once.
name: sidecar-order broken
workload: deploy/web
manifests: [apps/nginx-with-php-fpm.yaml]
connections: new
expectCause: sidecar-order
---
# php-fpm outlives nginx.
name: sidecar-order fixed
workload: deploy/web
manifests: [apps/nginx-with-php-fpm.yaml]
connections: new
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: php
            lifecycle: {preStop: {sleep: {seconds: 5}}}

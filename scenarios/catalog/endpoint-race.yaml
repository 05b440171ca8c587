# php-fpm stops at once on its signal, while the nodes still route new connections to it. nginx
# turns the refusals into 502s, and the connections to a pod that has gone into time-outs.
name: endpoint-race broken
workload: deploy/php
manifests: [apps/php-fpm.yaml, apps/nginx-front.yaml]
service: nginx
rate: 200/s
responseTimeout: 2s
expectCause: endpoint-race
---
# A preStop sleep keeps it accepting until the routes have changed.
name: endpoint-race fixed
workload: deploy/php
manifests: [apps/php-fpm.yaml, apps/nginx-front.yaml]
service: nginx
rate: 200/s
responseTimeout: 2s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: php
            lifecycle: {preStop: {sleep: {seconds: 3}}}

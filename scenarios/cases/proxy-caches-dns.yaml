# After https://github.com/data-fair/data-fair/pull/473
# Cause (model-labelled): the server stops accepting on its signal, and nginx goes on using the pod's address until its
# DNS cache expires.
name: proxy-caches-dns broken
workload: deploy/web
manifests: [apps/node.yaml, apps/node-headless.yaml, apps/dns-front.yaml]
service: front
method: POST
rate: 40/s
responseTimeout: 2s
settleTime: 7s
expectCause: endpoint-race
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [node, server.js]
            env: [{name: DRAIN_MS, value: "0"}]
---
# Fix: go on serving for longer than the cache lasts.
name: proxy-caches-dns fixed
workload: deploy/web
manifests: [apps/node.yaml, apps/node-headless.yaml, apps/dns-front.yaml]
service: front
method: POST
rate: 40/s
responseTimeout: 2s
settleTime: 7s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [node, server.js]
            env: [{name: DRAIN_MS, value: "8000"}]

# After https://github.com/fastify/fastify/issues/1714
# Cause (model-labelled): from SIGTERM on, the framework answers 503 to every request, while they still arrive.
name: closing-503 broken
workload: deploy/web
manifests: [apps/node.yaml, ../catalog/apps/debian-server.yaml]
rate: 60/s
expectCause: rejects-while-draining
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [node, server.js]
            env: [{name: WHILE_CLOSING, value: "503"}, {name: DRAIN_MS, value: "3000"}]
---
# Fix: turn that off, and answer as usual while closing.
name: closing-503 fixed
workload: deploy/web
manifests: [apps/node.yaml, ../catalog/apps/debian-server.yaml]
rate: 60/s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [node, server.js]
            env: [{name: DRAIN_MS, value: "3000"}]

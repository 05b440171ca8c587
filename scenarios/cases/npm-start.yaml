# After https://github.com/OneUptime/oneuptime/pull/2933
# Cause (model-labelled): npm passes the signal to the shell of its script, which does not pass it on. The server's
# drain never runs, and it dies with the container while its kept connections are in use.
name: npm-start broken
workload: deploy/web
manifests: [apps/node.yaml, ../catalog/apps/debian-server.yaml]
rate: 40/s
expectCause: keepalive-cut
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [npm, start]
            env: [{name: WORK_MS, value: "300"}, {name: HOME, value: "/tmp"}, {name: npm_config_update_notifier, value: "false"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}
---
# Fix: exec the server in the script, or start it without npm.
name: npm-start fixed
workload: deploy/web
manifests: [apps/node.yaml, ../catalog/apps/debian-server.yaml]
rate: 40/s
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [npm, run, start-with-exec]
            env: [{name: WORK_MS, value: "300"}, {name: HOME, value: "/tmp"}, {name: npm_config_update_notifier, value: "false"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}

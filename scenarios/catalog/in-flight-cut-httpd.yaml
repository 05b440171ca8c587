# Apache httpd stops at once on SIGTERM, and its downloads take longer than the preStop sleep.
name: in-flight-cut-httpd broken
workload: deploy/web
manifests: [apps/httpd-files.yaml, apps/debian-server.yaml]
path: /download
rate: 12/s
responseTimeout: 10s
expectCause: in-flight-cut
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [sh, start.sh]
            lifecycle: {preStop: {sleep: {seconds: 2}}}
---
# SIGWINCH is its graceful stop. The hook sends it, and waits so that SIGTERM does not follow.
name: in-flight-cut-httpd fixed
workload: deploy/web
manifests: [apps/httpd-files.yaml, apps/debian-server.yaml]
path: /download
rate: 12/s
responseTimeout: 10s
setupPatch:
  spec:
    template:
      spec:
        containers:
          - name: web
            command: [sh, start.sh]
            lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 2; kill -WINCH 1; sleep 25"]}}}

# To uWSGI, SIGTERM means a reload that kills the workers with their requests. It then goes on accepting until SIGKILL,
# so the exit code is 137 although the grace period cut nothing.
name: in-flight-cut-uwsgi broken
workload: deploy/web
manifests: [apps/python-files.yaml, apps/debian-server.yaml]
rate: 20/s
expectCause: in-flight-cut
setupPatch:
  spec:
    template:
      spec:
        terminationGracePeriodSeconds: 8
        containers:
          - name: web
            command: [uwsgi-core, --ini, uwsgi.ini]
            env: [{name: WORK_SECONDS, value: "1.5"}]
---
# A hook makes SIGTERM a graceful stop. That closes the listener, so it needs a sleep too.
name: in-flight-cut-uwsgi fixed
workload: deploy/web
manifests: [apps/python-files.yaml, apps/debian-server.yaml]
rate: 20/s
setupPatch:
  spec:
    template:
      spec:
        terminationGracePeriodSeconds: 8
        containers:
          - name: web
            command: [uwsgi-core, --ini, uwsgi.ini]
            args: [--hook-master-start, "unix_signal:15 gracefully_kill_them_all"]
            env: [{name: WORK_SECONDS, value: "1.5"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}

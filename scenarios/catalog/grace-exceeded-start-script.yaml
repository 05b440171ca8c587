# The start script does not exec gunicorn, so the signal goes to a shell that ignores it. gunicorn serves its kept
# connections until SIGKILL.
name: grace-exceeded-start-script broken
workload: deploy/web
manifests: [apps/python-files.yaml, apps/debian-server.yaml]
rate: 40/s
expectCause: grace-exceeded
setupPatch:
  spec:
    template:
      spec:
        terminationGracePeriodSeconds: 7
        containers:
          - name: web
            command: [sh, start.sh]
            env: [{name: WORK_SECONDS, value: "1"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}
---
# With exec, gunicorn gets the signal. It leaves kept connections unanswered while it stops, so they are turned off.
name: grace-exceeded-start-script fixed
workload: deploy/web
manifests: [apps/python-files.yaml, apps/debian-server.yaml]
rate: 40/s
setupPatch:
  spec:
    template:
      spec:
        terminationGracePeriodSeconds: 7
        containers:
          - name: web
            command: [sh, start-with-exec.sh]
            env: [{name: WORK_SECONDS, value: "1"}]
            lifecycle: {preStop: {sleep: {seconds: 3}}}

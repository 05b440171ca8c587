# Requests take longer than the preStop sleep, and php-fpm does not wait for them: its
# process_control_timeout is 0 by default.
name: in-flight-cut broken
workload: deploy/php
manifests: [apps/php-fpm.yaml]
script: /app/index.php
rate: 10/s
responseTimeout: 10s
baselineTime: 2s
expectCause: in-flight-cut
setupPatch:
  spec:
    replicas: 3
    template:
      spec:
        containers:
          - name: php
            lifecycle: {preStop: {sleep: {seconds: 3}}}
            env:
              - {name: WORK_SECONDS, value: "4"}
              - {name: WORKERS, value: "40"}
---
# With process_control_timeout, SIGQUIT lets the workers finish.
name: in-flight-cut fixed
workload: deploy/php
manifests: [apps/php-fpm.yaml]
script: /app/index.php
rate: 10/s
responseTimeout: 10s
baselineTime: 2s
setupPatch:
  spec:
    replicas: 3
    template:
      spec:
        containers:
          - name: php
            lifecycle: {preStop: {sleep: {seconds: 3}}}
            env:
              - {name: WORK_SECONDS, value: "4"}
              - {name: WORKERS, value: "40"}
              - {name: CONTROL_TIMEOUT, value: 10s}

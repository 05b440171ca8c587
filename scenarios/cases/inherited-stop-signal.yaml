# After https://github.com/nginx/kubernetes-ingress/pull/1501
# Cause (model-labelled): a Go program drains on SIGTERM, but its image inherits STOPSIGNAL SIGQUIT from nginx's. On
# that signal it dumps its stacks and exits.
name: inherited-stop-signal broken
workload: deploy/web
manifests: [../catalog/apps/go-server.yaml]
connections: new
rate: 15/s
responseTimeout: 10s
baselineTime: 6s
expectCause: in-flight-cut
setupPatch:
  spec:
    template:
      spec:
        initContainers:
          - name: install
            image: lab.local/sample:1
            command: [sh, -c, "cat /bin/sample >/tmp/controller; chmod +x /tmp/controller"]
            volumeMounts: [{name: tmp, mountPath: /tmp}]
        containers:
          - name: web
            image: nginx:stable
            command: [/tmp/controller, -work=5s, -drain=0s]
---
# Fix: an image whose stop signal is SIGTERM, or a hook that sends SIGTERM and waits.
name: inherited-stop-signal fixed
workload: deploy/web
manifests: [../catalog/apps/go-server.yaml]
connections: new
rate: 15/s
responseTimeout: 10s
baselineTime: 6s
setupPatch:
  spec:
    template:
      spec:
        initContainers:
          - name: install
            image: lab.local/sample:1
            command: [sh, -c, "cat /bin/sample >/tmp/controller; chmod +x /tmp/controller"]
            volumeMounts: [{name: tmp, mountPath: /tmp}]
        containers:
          - name: web
            image: busybox:1.37
            command: [/tmp/controller, -work=5s, -drain=0s]

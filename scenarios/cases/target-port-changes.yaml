# After https://github.com/emissary-ingress/emissary/pull/750
# Cause (model-labelled): the release moves the server to another port, and the Service's numbered targetPort with it.
# Traffic goes to that port at once, where the old pods do not listen.
name: target-port-changes broken
workload: deploy/web
rate: 40/s
responseTimeout: 2s
manifests: [apps/node.yaml, ../catalog/apps/debian-server.yaml]
exec: |
  port=$(($(kubectl get deploy/web -o 'jsonpath={.spec.template.spec.containers[0].ports[0].containerPort}') + 1))
  kubectl patch deploy/web -p '{"spec": {"template": {"spec": {"containers": [{"name": "web",
    "env": [{"name": "PORT", "value": "'$port'"}],
    "ports": [{"$patch": "replace"}, {"name": "http", "containerPort": '$port'}]}]}}}}' &&
  kubectl patch service/web -p '{"spec": {"ports": [{"port": 80, "targetPort": '$port'}]}}'
expectCause: traffic-switch
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [node, server.js]
            ports: [{name: http, containerPort: 8080}]
            readinessProbe: {tcpSocket: {port: http}, initialDelaySeconds: 2}
            lifecycle: {preStop: {sleep: {seconds: 3}}}
---
# Fix: name the port, and give that name as the targetPort.
name: target-port-changes fixed
workload: deploy/web
rate: 40/s
responseTimeout: 2s
manifests: [apps/node.yaml, ../catalog/apps/debian-server.yaml, apps/named-port.yaml]
exec: |
  port=$(($(kubectl get deploy/web -o 'jsonpath={.spec.template.spec.containers[0].ports[0].containerPort}') + 1))
  kubectl patch deploy/web -p '{"spec": {"template": {"spec": {"containers": [{"name": "web",
    "env": [{"name": "PORT", "value": "'$port'"}],
    "ports": [{"$patch": "replace"}, {"name": "http", "containerPort": '$port'}]}]}}}}'
setupPatch:
  spec:
    replicas: 2
    template:
      spec:
        containers:
          - name: web
            command: [node, server.js]
            ports: [{name: http, containerPort: 8080}]
            readinessProbe: {tcpSocket: {port: http}, initialDelaySeconds: 2}
            lifecycle: {preStop: {sleep: {seconds: 3}}}

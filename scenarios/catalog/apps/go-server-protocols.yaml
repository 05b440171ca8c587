# The Go server of scenarios/lab/sample, behind ports that name their protocols.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 2, maxUnavailable: 0}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: lab.local/sample:1
          ports: [{containerPort: 8080}, {containerPort: 9090}]
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 3}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports:
    - {name: multiplexed, port: 80, targetPort: 8080, appProtocol: kubernetes.io/h2c}
    - {name: live, port: 81, targetPort: 8080, appProtocol: kubernetes.io/ws}
    - {name: grpc, port: 9090}

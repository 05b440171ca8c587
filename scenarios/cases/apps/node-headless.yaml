# The Deployment of debian-server.yaml, without its Service.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: lab.local/debian:1
          workingDir: /app
          ports: [{containerPort: 8080}]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
          volumeMounts: [{name: app, mountPath: /app}, {name: usr, mountPath: /usr, readOnly: true}]
      volumes: [{name: app, configMap: {name: web}}, {name: usr, hostPath: {path: /usr}}]

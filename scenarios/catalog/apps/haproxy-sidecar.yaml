# haproxy takes the pod's traffic, and passes it to the Go server beside it. Only haproxy has a preStop hook.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  haproxy.cfg: |
    global
      maxconn 500
      nbthread 1
    listen web
      mode http
      bind :8080
      retries 0
      timeout connect 1s
      timeout client 30s
      timeout server 30s
      server app 127.0.0.1:9000
---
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
        - name: app
          image: lab.local/sample:1
          args: ["-listen=127.0.0.1:9000", -work=20ms, -drain=0s]
        - name: proxy
          image: haproxy:lts
          command: [haproxy, -W, -db, -f, /app/haproxy.cfg]
          ports: [{containerPort: 8080}]
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
            periodSeconds: 1
          lifecycle:
            preStop:
              sleep: {seconds: 4}
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: web}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]

# haproxy behind an entry script that takes 2 s, with no readiness probe.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  haproxy.cfg: |
    global
      maxconn 500
      nbthread 1
    frontend web
      mode http
      timeout client 30s
      bind :8080
      http-request return status 200 content-type text/plain string hello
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
        - name: web
          image: haproxy:lts
          command: [sh, -c, "sleep 2; exec haproxy -W -db -f /app/haproxy.cfg"]
          ports: [{containerPort: 8080}]
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: web}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]

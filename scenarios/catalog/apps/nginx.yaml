# nginx that answers by itself, with a readiness probe and no preStop hook.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  nginx.conf: |
    daemon off;
    user nobody nogroup;
    pid /tmp/nginx.pid;
    error_log stderr;
    events {}
    http {
      access_log off;
      server {
        listen 8080;
        return 200 "hello from $hostname\n";
      }
    }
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
          image: nginx:stable
          command: [nginx, -c, /app/nginx.conf]
          ports: [{containerPort: 8080}]
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: web}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]

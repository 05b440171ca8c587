# nginx in front of the php Service.
apiVersion: v1
kind: ConfigMap
metadata: {name: nginx}
data:
  nginx.conf: |
    daemon off;
    user nobody nogroup;
    pid /tmp/nginx.pid;
    error_log stderr;
    events { worker_connections 4096; }
    http {
      access_log /dev/stdout;
      server {
        listen 8080;
        location / {
          fastcgi_pass php:9000;
          fastcgi_param REQUEST_METHOD $request_method;
          fastcgi_param SCRIPT_FILENAME /app/index.php;
        }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx}
spec:
  selector:
    matchLabels: {app: nginx}
  template:
    metadata:
      labels: {app: nginx}
    spec:
      containers:
        - name: nginx
          image: nginx:stable
          command: [nginx, -c, /app/nginx.conf]
          ports: [{containerPort: 8080}]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: nginx}}]
---
apiVersion: v1
kind: Service
metadata: {name: nginx}
spec:
  selector: {app: nginx}
  ports: [{port: 80, targetPort: 8080}]

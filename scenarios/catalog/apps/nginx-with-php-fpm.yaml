# nginx and php-fpm in one pod. Only nginx has a preStop hook.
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
        location / {
          fastcgi_pass 127.0.0.1:9000;
          fastcgi_param REQUEST_METHOD $request_method;
          fastcgi_param SCRIPT_FILENAME /app/index.php;
        }
      }
    }
  php-fpm.conf: |
    [global]
    error_log = /proc/self/fd/2
    [www]
    listen = 0.0.0.0:9000
    user = nobody
    group = nogroup
    pm = static
    pm.max_children = 4
  index.php: |
    <?php echo "hello from ", gethostname(), "\n";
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
        - name: nginx
          image: nginx:stable
          command: [nginx, -c, /app/nginx.conf]
          ports: [{containerPort: 8080}]
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          volumeMounts: [{name: app, mountPath: /app}]
        - name: php
          image: php:fpm
          command: [php-fpm, --nodaemonize, --no-php-ini, --fpm-config, /app/php-fpm.conf]
          ports: [{containerPort: 9000}]
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: web}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]

# nginx in front of a headless Service, whose addresses it keeps for 5 s.
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  clusterIP: None
  selector: {app: web}
  ports: [{port: 8080}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: front}
data:
  start.sh: |
    cat >/tmp/nginx.conf <<END
    daemon off;
    user nobody nogroup;
    pid /tmp/nginx.pid;
    error_log stderr;
    events {}
    http {
      access_log /dev/stdout;
      resolver 10.200.0.1 valid=5s ipv6=off;
      server {
        listen 8080;
        set \$pods web.$(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace).svc.cluster.local;
        location / { proxy_pass http://\$pods:8080; }
      }
    }
    END
    exec nginx -c /tmp/nginx.conf
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: front}
spec:
  selector:
    matchLabels: {app: front}
  template:
    metadata:
      labels: {app: front}
    spec:
      containers:
        - name: nginx
          image: nginx:stable
          command: [sh, /app/start.sh]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: front}}]
---
apiVersion: v1
kind: Service
metadata: {name: front}
spec:
  selector: {app: front}
  ports: [{port: 80, targetPort: 8080}]

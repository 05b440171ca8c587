# nginx with a download that takes about 4 s.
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
      server { listen 8080; root /tmp; limit_rate 10k; }
    }
  start.sh: |
    truncate -s 45K /tmp/report
    exec nginx -c /app/nginx.conf

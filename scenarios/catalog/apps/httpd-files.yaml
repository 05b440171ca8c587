# Apache httpd for debian-server.yaml. /download takes about 4 s.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  httpd.conf: |
    ServerRoot /usr/lib/apache2
    LoadModule mpm_event_module modules/mod_mpm_event.so
    LoadModule authz_core_module modules/mod_authz_core.so
    LoadModule env_module modules/mod_env.so
    LoadModule ratelimit_module modules/mod_ratelimit.so
    Listen 8080
    ServerName localhost
    User nobody
    Group nogroup
    DefaultRuntimeDir /run
    PidFile /run/httpd.pid
    ErrorLog /dev/stderr
    DocumentRoot /tmp
    <Location /download>
      SetOutputFilter RATE_LIMIT
      SetEnv rate-limit 10
    </Location>
  start.sh: |
    truncate -s 40K /tmp/download
    exec apache2 -DFOREGROUND -f /app/httpd.conf

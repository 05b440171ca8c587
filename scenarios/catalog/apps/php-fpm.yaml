# Eight php-fpm pods behind a Service, as they are commonly deployed.
apiVersion: v1
kind: ConfigMap
metadata: {name: php}
data:
  php-fpm.conf: |
    [global]
    error_log = /proc/self/fd/2
    process_control_timeout = ${CONTROL_TIMEOUT}
    [www]
    listen = 0.0.0.0:9000
    user = nobody
    group = nogroup
    pm = static
    pm.max_children = ${WORKERS}
    clear_env = no
    catch_workers_output = yes
    decorate_workers_output = no
  index.php: |
    <?php
    if (isset($_SERVER['HTTP_X_VEGETA_SEQ'])) file_put_contents('php://stderr', "request \"$_SERVER[HTTP_X_VEGETA_SEQ]\"\n");
    // A signal ends usleep early, so go by the clock.
    for ($end = microtime(true) + getenv('WORK_SECONDS'); microtime(true) < $end;) usleep(10000);
    echo "hello from ", gethostname(), "\n";
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: php}
spec:
  replicas: 8
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector:
    matchLabels: {app: php}
  template:
    metadata:
      labels: {app: php}
    spec:
      containers:
        - name: php
          image: php:fpm
          command: [php-fpm, --nodaemonize, --no-php-ini, --fpm-config, /app/php-fpm.conf]
          env:
            - {name: WORK_SECONDS, value: "0.05"}
            - {name: WORKERS, value: "8"}
            - {name: CONTROL_TIMEOUT, value: "0"} # php-fpm's default
          ports: [{containerPort: 9000}]
          readinessProbe:
            tcpSocket: {port: 9000}
            periodSeconds: 1
          volumeMounts: [{name: app, mountPath: /app}]
      volumes: [{name: app, configMap: {name: php}}]
---
apiVersion: v1
kind: Service
metadata: {name: php}
spec:
  selector: {app: php}
  ports: [{port: 9000}]

# Replaces the Service of php-fpm.yaml with one that routes to a pod until the pod has gone.
apiVersion: v1
kind: Service
metadata: {name: php}
spec:
  selector: {app: php}
  publishNotReadyAddresses: true
  ports: [{port: 9000}]

# A DaemonSet that exits at once on its signal.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  minReadySeconds: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: lab.local/sample:1
          args: [-on-signal=exit]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]

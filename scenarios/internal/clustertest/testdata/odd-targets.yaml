# Workloads that cannot be rolled, or whose Service is not clear.
apiVersion: apps/v1
kind: Deployment
metadata: {name: paused}
spec:
  selector: {matchLabels: {app: paused}}
  template:
    metadata:
      labels: {app: paused}
    spec:
      containers:
        - name: web
          image: lab.local/sample:1
---
apiVersion: v1
kind: Service
metadata: {name: paused-a}
spec:
  selector: {app: paused}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: metrics, port: 9090}]
---
apiVersion: v1
kind: Service
metadata: {name: paused-b}
spec:
  selector: {app: paused}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: empty}
spec:
  replicas: 0
  selector: {matchLabels: {app: empty}}
  template:
    metadata:
      labels: {app: empty}
    spec:
      containers:
        - name: web
          image: lab.local/sample:1
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: manual}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: manual}}
  template:
    metadata:
      labels: {app: manual}
    spec:
      containers:
        - name: web
          image: lab.local/sample:1
---
apiVersion: v1
kind: Service
metadata: {name: manual}
spec:
  selector: {app: manual}
  ports: [{port: 80, targetPort: 8080}]

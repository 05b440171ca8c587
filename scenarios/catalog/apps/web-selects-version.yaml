# Replaces the Service of go-server.yaml with one that also selects on the version.
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web, version: v1}
  ports: [{port: 80, targetPort: 8080}]

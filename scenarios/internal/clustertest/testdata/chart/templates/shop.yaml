apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: {{ .Values.replicas | default 2 }}
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: web
          image: {{ .Values.image | default "lab.local/sample:1" }}
          env: [{name: PASSWORD, value: {{ .Values.password | default "none" | quote }} }]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
          {{- with dig "sleep" 3 .Values.AsMap }}
          lifecycle: {preStop: {sleep: {seconds: {{ . }} }}}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  labels: {edition: {{ .Values.edition | default 1 | quote }} }
spec:
  selector: {app: shop}
  ports: [{port: 80, targetPort: 8080}]

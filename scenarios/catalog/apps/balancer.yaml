# The balancer of scenarios/lab/balancer, in front of the pods of the Service web. The ConfigMap balancer says how late it is.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: balancer}
rules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: balancer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: balancer}
subjects: [{kind: ServiceAccount, name: default}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: balancer}
spec:
  selector:
    matchLabels: {app: balancer}
  template:
    metadata:
      labels: {app: balancer}
    spec:
      containers:
        - name: balancer
          image: lab.local/balancer:1
          args: [-add-delay=$(ADD_DELAY), -drop-delay=$(DROP_DELAY)]
          envFrom: [{configMapRef: {name: balancer}}]
          ports: [{containerPort: 8080}]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata: {name: balancer}
spec:
  selector: {app: balancer}
  ports: [{port: 80, targetPort: 8080}]

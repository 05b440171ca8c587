# Room for three pods that ask for no resources, as the Go server does, and no more.
apiVersion: v1
kind: ResourceQuota
metadata: {name: pods}
spec:
  hard: {pods: "3"}
  scopes: [BestEffort]

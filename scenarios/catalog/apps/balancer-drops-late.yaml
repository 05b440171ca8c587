# Settings for balancer.yaml.
apiVersion: v1
kind: ConfigMap
metadata: {name: balancer}
data: {ADD_DELAY: 0s, DROP_DELAY: 8s}

# The cluster of 'make demo-kind'. With several nodes, routes change at different moments, as in production.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: rollprobe
nodes:
  - role: control-plane
  - role: worker
  - role: worker

name: checkout
workload: deployment/web
namespace: shop
service: web:80
path: /health
rate: 200/s
header: {Accept: application/json}
responseTimeout: 2s
maxDroppedIn: {replace: 3}
agentImage: mirror.example/busybox:1
baseline: suite.json
repeat: 3
matrix:
  connections: [new, reuse]

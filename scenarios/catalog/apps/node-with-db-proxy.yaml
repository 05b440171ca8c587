# A slow database, and the files for debian-server.yaml of a Node application that reaches it through a proxy in its own pod.
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - {name: db, image: "lab.local/sample:1", args: [-work=500ms]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  shop.js: |
    const http = require('http')
    let draining = false
    const server = http.createServer(async (request, response) => {
      const seq = request.headers['x-vegeta-seq']
      if (seq) console.log(`request "${seq}"`)
      response.statusCode = await new Promise(resolve =>
        http.get('http://127.0.0.1:5432', {agent: false}, rows => { rows.resume(); resolve(200) }).on('error', () => resolve(500)))
      if (draining) response.setHeader('Connection', 'close')
      response.end('hello\n')
    }).listen(8080)
    process.on('SIGTERM', () => {
      draining = true
      setTimeout(() => server.close(() => process.exit()), 4000)
    })
  db-proxy.cfg: |
    global
      maxconn 200
      nbthread 1
    listen db
      bind 127.0.0.1:5432
      timeout connect 1s
      timeout client 1m
      timeout server 1m
      server db db:8080

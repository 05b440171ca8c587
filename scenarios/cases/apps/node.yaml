# A Node server that drains well unless its environment says otherwise.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  server.js: |
    const {WORK_MS = 20, DRAIN_MS = 2000, WHILE_CLOSING = 200, PORT = 8080} = process.env
    let closing = false
    const server = require('http').createServer((request, response) => {
      response.statusCode = closing ? Number(WHILE_CLOSING) : 200
      setTimeout(() => {
        if (closing) response.setHeader('Connection', 'close')
        response.end('hello\n')
      }, WORK_MS)
    }).listen(PORT)
    process.on('SIGTERM', () => {
      closing = true
      setTimeout(() => server.close(() => process.exit()), DRAIN_MS)
    })
  package.json: |
    {"scripts": {
      "start": "export NODE_ENV=production && node server.js",
      "start-with-exec": "export NODE_ENV=production && exec node server.js"
    }}

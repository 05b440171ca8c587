# An ASGI application that streams, and a WSGI one that may need a proxy in its pod.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  stream.py: |
    import asyncio, os

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        for _ in range(int(os.environ.get("CHUNKS", 0))):
            await send({"type": "http.response.body", "body": b"word ", "more_body": True})
            await asyncio.sleep(1)
        await send({"type": "http.response.body", "body": b"end"})
  orders.py: |
    import os, time, urllib.request

    def application(request, respond):
        if database := os.environ.get("DATABASE"):
            try:
                urllib.request.urlopen(database).read()
            except OSError:
                respond("500 Internal Server Error", [("Content-Length", "0")])
                return []
        time.sleep(float(os.environ.get("WORK_SECONDS", 0)))
        respond("200 OK", [("Content-Length", "3")])
        return [b"ok\n"]
  proxy.cfg: |
    global
      maxconn 200
      nbthread 1
    frontend database
      mode http
      timeout client 10s
      bind :5432
      http-request return status 200 content-type text/plain string row

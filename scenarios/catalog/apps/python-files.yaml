# A WSGI application for debian-server.yaml, and ways to start it.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  shop.py: |
    import os, time

    def application(request, respond):
        if seq := request.get("HTTP_X_VEGETA_SEQ"):
            os.write(1, f'request "{seq}"\n'.encode())
        time.sleep(float(os.environ["WORK_SECONDS"]))
        respond("200 OK", [("Content-Type", "text/plain"), ("Content-Length", "6")])
        return [b"hello\n"]
  uwsgi.ini: |
    [uwsgi]
    plugin = python3
    module = shop
    master = true
    threads = 32
    http-socket = :8080
    add-header = Connection: close
    disable-logging = true
  start.sh: |
    echo starting
    gunicorn --bind :8080 --threads 32 shop
  start-with-exec.sh: |
    echo starting
    exec gunicorn --bind :8080 --threads 32 --keep-alive 0 shop

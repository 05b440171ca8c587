# A Rack application for debian-server.yaml.
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  config.ru: |
    run(lambda do |request|
      seq = request["HTTP_X_VEGETA_SEQ"]
      $stdout.syswrite("request \"#{seq}\"\n") if seq
      sleep 0.02
      [200, {"Content-Type" => "text/plain"}, ["hello\n"]]
    end)

# Rolls a Flagger canary back if it drops requests. Probe the canary's own pods with
# 'rollprobe export deploy/web --service web-canary', and add to the Canary:
#
#   analysis:
#     metrics:
#       - {name: dropped-requests, templateRef: {name: rollprobe}, interval: 1m, thresholdRange: {max: 0}}
#
# Flagger keeps those pods at zero between releases, so leave the target out of the alert RollprobeNotMeasuring.
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata: {name: rollprobe}
spec:
  provider: {type: prometheus, address: "http://prometheus.monitoring:9090"}
  # There is no result while nothing is measured, which Flagger counts as a failed check.
  query: |
    sum(increase(rollprobe_dropped_requests_total{namespace="{{ namespace }}", workload="deployment/{{ target }}"}[{{ interval }}]))
      and min(rollprobe_rate_held{namespace="{{ namespace }}", workload="deployment/{{ target }}"}) == 1

# Aborts an Argo Rollouts canary that drops requests. Probe the Rollout with 'rollprobe export rollout/web', and add to it:
#
#   strategy:
#     canary:
#       analysis:
#         templates: [{templateName: rollprobe}]
#         args: [{name: namespace, value: shop}, {name: name, value: web}]
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: rollprobe}
spec:
  args: [{name: namespace}, {name: name}]
  metrics:
    - name: dropped-requests
      initialDelay: 30s
      interval: 30s
      # There is no result while nothing is measured. That is inconclusive, and pauses the canary.
      successCondition: len(result) > 0 && result[0] == 0
      failureCondition: len(result) > 0 && result[0] > 0
      provider:
        prometheus:
          address: http://prometheus.monitoring:9090
          query: |
            sum(increase(rollprobe_dropped_requests_total{namespace="{{args.namespace}}", workload="rollout/{{args.name}}"}[1m]))
              and min(rollprobe_rate_held{namespace="{{args.namespace}}", workload="rollout/{{args.name}}"}) == 1

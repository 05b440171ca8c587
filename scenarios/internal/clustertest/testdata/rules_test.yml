rule_files: [../../../../docs/examples/prometheus-rules.yml]
tests:
  - name: a clean workload raises nothing
    interval: 1m
    input_series:
      - {series: 'rollprobe_rollouts_total{namespace="shop", workload="deployment/web", verdict="pass"}', values: 0+1x20}
      - {series: 'rollprobe_rollouts_total{namespace="shop", workload="deployment/web", verdict="fail"}', values: 3x20}
      - {series: 'rollprobe_rollout_stalled{namespace="shop", workload="deployment/web", reason="paused"}', values: 1x20}
      - {series: 'rollprobe_requests_total{namespace="shop", workload="deployment/web", phase="steady"}', values: 0+1200x20}
      - {series: 'rollprobe_dropped_requests_total{namespace="shop", workload="deployment/web", phase="steady", error="eof"}', values: 0+1x20}
      - {series: 'rollprobe_dropped_requests_by_cause_total{namespace="shop", workload="deployment/web", during="steady", cause="background"}', values: 0+1x20}
      - {series: 'rollprobe_target_up{namespace="shop", workload="deployment/web"}', values: 1x20}
      - {series: 'rollprobe_watch_connected{namespace="shop", workload="deployment/web"}', values: 1x14 0 0 1x4}
      - {series: 'rollprobe_rate_held{namespace="shop", workload="deployment/web"}', values: 1x20}
      - {series: rollprobe_config_last_reload_successful, values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 16m, exp_samples: []}

  - name: a bad rollout alerts for half an hour
    interval: 1m
    input_series:
      - {series: 'rollprobe_rollouts_total{namespace="shop", workload="deployment/web", verdict="fail"}', values: 0 0 1x40}
    alert_rule_test:
      - alertname: RollprobeRolloutOverBudget
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload: deployment/web}
            exp_annotations:
              summary: A rollout of shop/deployment/web dropped requests, or broke another budget.
              description: The exporter's landing page has its timeline, the cause and the fix.
      - {alertname: RollprobeRolloutOverBudget, eval_time: 35m, exp_alerts: []}

  - name: each other trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'rollprobe_rollout_stalled{namespace="shop", workload="deployment/web", reason="image-pull"}', values: 1x20}
      - {series: 'rollprobe_requests_total{namespace="shop", workload="deployment/web", phase="steady"}', values: 0+1200x20}
      - {series: 'rollprobe_dropped_requests_total{namespace="shop", workload="deployment/web", phase="steady", error="eof"}', values: 0+600x20}
      - {series: 'rollprobe_dropped_requests_by_cause_total{namespace="shop", workload="deployment/web", during="steady", cause="crash"}', values: 0 0 4x20}
      - {series: 'rollprobe_target_up{namespace="shop", workload="deployment/web"}', values: 1x20}
      - {series: 'rollprobe_watch_connected{namespace="shop", workload="deployment/web"}', values: 0x20}
      - {series: 'rollprobe_rate_held{namespace="shop", workload="deployment/web"}', values: 1x20}
      - {series: rollprobe_config_last_reload_successful, values: 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RollprobeRolloutStalled"}', value: 1}
          - {labels: '{alertname="RollprobeDropsBetweenRollouts"}', value: 1}
          - {labels: '{alertname="RollprobeTargetFailing"}', value: 1}
          - {labels: '{alertname="RollprobeNotMeasuring"}', value: 1}
          - {labels: '{alertname="RollprobeBadFiles"}', value: 1}

  - name: silence alerts too
    interval: 1m
    alert_rule_test:
      - alertname: RollprobeAbsent
        eval_time: 11m
        exp_alerts:
          - {exp_labels: {severity: warning}, exp_annotations: {summary: No rollprobe exporter is being scraped.}}

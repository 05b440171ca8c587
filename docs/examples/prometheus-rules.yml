groups:
  - name: rollprobe
    rules:
      - alert: RollprobeRolloutOverBudget
        expr: sum by (namespace, workload, scenario) (increase(rollprobe_rollouts_total{verdict="fail"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A rollout of {{ $labels.namespace }}/{{ $labels.workload }} dropped requests, or broke another budget.
          description: The exporter's landing page has its timeline, the cause and the fix.

      - alert: RollprobeRolloutStalled
        expr: max by (namespace, workload, reason) (rollprobe_rollout_stalled{reason!="paused"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The rollout of {{ $labels.namespace }}/{{ $labels.workload }} is stuck ({{ $labels.reason }}).

      - alert: RollprobeDropsBetweenRollouts
        expr: |
          sum by (namespace, workload, scenario, cause) (
            increase(rollprobe_dropped_requests_by_cause_total{during="steady", cause!~"background|stale-route"}[30m])
          ) > 0
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.namespace }}/{{ $labels.workload }} dropped requests at an eviction, a crash or a change of scale
            ({{ $labels.cause }}).

      - alert: RollprobeTargetFailing
        expr: |
          sum by (namespace, workload, scenario) (rate(rollprobe_dropped_requests_total{phase="steady"}[5m]))
            / sum by (namespace, workload, scenario) (rate(rollprobe_requests_total{phase="steady"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.workload }} fails {{ $value | humanizePercentage }} of the requests at rest.'

      - alert: RollprobeNotMeasuring
        expr: max by (namespace, workload, scenario) (rollprobe_target_up * rollprobe_watch_connected * rollprobe_rate_held) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A rollout of {{ $labels.namespace }}/{{ $labels.workload }} would go unmeasured.
          description: The target is missing, the watch is cut, or the rate is not held. The exporter's log says which.

      - alert: RollprobeBadFiles
        expr: rollprobe_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The exporter refused its scenario files, and still uses the old ones.

      - alert: RollprobeAbsent
        expr: absent(rollprobe_config_last_reload_successful)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No rollprobe exporter is being scraped.

apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: aiperf-operator
spec:
  groups:
  - name: aiperf-operator
    rules:
    - alert: AIPerfOperatorHasNoLeader
      expr: absent(leader_election_master_status{job="aiperf-operator-manager-metrics"} == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No manager leads, or none can be scraped. Jobs do not start, stop or get a verdict.
    - alert: AIPerfOperatorReconcilesFail
      expr: |-
        sum by (controller) (rate(controller_runtime_reconcile_errors_total{job=~"aiperf-operator-.+-metrics"}[10m]))
          / sum by (controller) (rate(controller_runtime_reconcile_total{job=~"aiperf-operator-.+-metrics"}[10m]))
          > 0.1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Over 10% of the reconciles of {{ $labels.controller }} fail. Its pod's log has the cause.
    - alert: AIPerfOperatorWorkerStuck
      expr: max by (controller) (workqueue_longest_running_processor_seconds{job=~"aiperf-operator-.+-metrics"}) > 300
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: A reconcile of {{ $labels.controller }} has run for over 5 minutes.
    - alert: AIPerfResultsServiceDown
      expr: max(up{job="aiperf-operator-results-metrics"}) == 0 or sum(aiperf_jobs_blocked{reason="ResultsUnavailable"}) > 0
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: The results service is down or has no room. New jobs wait for it, then fail.
    - alert: AIPerfResultsVolumeNearlyFull
      expr: aiperf_results_free_bytes / (aiperf_results_free_bytes + aiperf_results_stored_bytes) < 0.2
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The results volume has under 20% left. Enlarge it, delete runs, or let them expire.
    - alert: AIPerfJobsBlocked
      expr: sum by (resource_namespace, reason) (aiperf_jobs_blocked) > 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: Jobs in {{ $labels.resource_namespace }} cannot start ({{ $labels.reason }}). See their status.startupIssue.
    - alert: AIPerfJobsKeepFailing
      expr: sum by (reason) (increase(aiperf_job_failures_total[30m])) >= 5
      labels: {severity: warning}
      annotations:
        summary: Five or more jobs failed with {{ $labels.reason }} in half an hour.

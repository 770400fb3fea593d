# For `promtool test rules`. Each alert has series that must fire it and series that must not.
rule_files: [rules.yaml]
tests:
- name: healthy
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{job="aiperf-operator-manager-metrics",pod="a"}', values: 1x10 0x50}
  - {series: 'leader_election_master_status{job="aiperf-operator-manager-metrics",pod="b"}', values: 0x12 1x48}
  - {series: 'controller_runtime_reconcile_total{job="aiperf-operator-manager-metrics",controller="c"}', values: 0+100x60}
  - {series: 'controller_runtime_reconcile_errors_total{job="aiperf-operator-manager-metrics",controller="c"}', values: 0+5x60}
  - {series: 'workqueue_longest_running_processor_seconds{job="another-operator",controller="c"}', values: 900x60}
  - {series: 'up{job="aiperf-operator-results-metrics"}', values: 1x13 0 1x45}
  - {series: aiperf_results_free_bytes, values: 25x60}
  - {series: aiperf_results_stored_bytes, values: 75x60}
  - {series: 'aiperf_jobs_blocked{resource_namespace="team",reason="Unschedulable"}', values: _x30 1x29}
  - {series: 'aiperf_job_failures_total{reason="Evicted"}', values: 90x30 92x29}
  promql_expr_test:
  - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 55m, exp_samples: []}
- name: all is wrong
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{job="aiperf-operator-manager-metrics"}', values: 0x60}
  - {series: 'leader_election_master_status{job="another-operator"}', values: 1x60}
  - {series: 'controller_runtime_reconcile_total{job="aiperf-operator-manager-metrics",controller="c"}', values: 0+100x60}
  - {series: 'controller_runtime_reconcile_errors_total{job="aiperf-operator-manager-metrics",controller="c"}', values: 0+20x60}
  - {series: 'workqueue_longest_running_processor_seconds{job="aiperf-operator-results-metrics",controller="c"}', values: 0+60x60}
  - {series: 'up{job="aiperf-operator-results-metrics"}', values: 0x60}
  - {series: aiperf_results_free_bytes, values: 15x60}
  - {series: aiperf_results_stored_bytes, values: 85x60}
  - {series: 'aiperf_jobs_blocked{resource_namespace="team",reason="Unschedulable"}', values: 1x60}
  - {series: 'aiperf_job_failures_total{reason="Evicted"}', values: 0x30 6x29}
  promql_expr_test:
  - expr: sum by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 40m
    exp_samples:
    - {labels: '{alertname="AIPerfOperatorHasNoLeader"}', value: 1}
    - {labels: '{alertname="AIPerfOperatorReconcilesFail"}', value: 1}
    - {labels: '{alertname="AIPerfOperatorWorkerStuck"}', value: 1}
    - {labels: '{alertname="AIPerfResultsServiceDown"}', value: 1}
    - {labels: '{alertname="AIPerfResultsVolumeNearlyFull"}', value: 1}
    - {labels: '{alertname="AIPerfJobsBlocked"}', value: 1}
    - {labels: '{alertname="AIPerfJobsKeepFailing"}', value: 1}
- name: no manager is scraped, and the results pod has no address
  interval: 1m
  input_series:
  - {series: 'aiperf_jobs_blocked{resource_namespace="team",reason="ResultsUnavailable"}', values: 1x10}
  promql_expr_test:
  - expr: sum by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 6m
    exp_samples:
    - {labels: '{alertname="AIPerfOperatorHasNoLeader"}', value: 1}
    - {labels: '{alertname="AIPerfResultsServiceDown"}', value: 1}

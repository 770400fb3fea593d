# The SGLang settings that hold the most users within an SLA. Start it with --enable-metrics, so that its
# bottleneck can guide the tuning. See docs/tuning.md.
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfSweep
metadata:
  name: tune-sglang
spec:
  server:
    copyOf: {kind: Deployment, name: sglang}
    tune:
    - {arg: --max-running-requests, values: [32, 64, 128, 256]}
    - {arg: --chunked-prefill-size, values: [2048, 4096, 8192]}
    - {arg: --mem-fraction-static, values: [0.8, 0.85, 0.9]}
    - {arg: --schedule-policy, values: [fcfs, lpm]}
    budget: {gpuHours: 8}
  cost: {perGpuHour: 2.5}
  sweep:
    type: adaptive_search
    planner: monotonic_sla
    searchSpace:
    - {path: concurrency, lo: 1, hi: 2048, kind: int}
    slaFilters:
    - {metricTag: time_to_first_token, stat: p95, op: le, threshold: 500}  # milliseconds
    - {metricTag: inter_token_latency, stat: p95, op: le, threshold: 40}
    objectives:
    - {metric: output_token_throughput, direction: maximize}
    maxIterations: 24
  benchmark:
    model: Qwen/Qwen3-0.6B
    endpoint:
      urls: [http://sglang:30000]  # each copy's address takes the place of the host and the port
      streaming: true
    dataset: {isl: 1024, osl: 256}
    profiling: {type: concurrency}

# A capacity table: the highest concurrency within an SLA, for each of three input lengths.
# The answers are in status.aggregate.searches, each with its interval and the limit that binds.
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfSweep
metadata:
  name: capacity
spec:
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
    maxIterations: 24  # for each scenario
    budgetSeconds: 3600  # likewise; a search that runs out ends on a lower load that it has confirmed
    scenarios:  # leave out for a single search
      - {name: chat, benchmark: {dataset: {isl: 256}}}
      - {name: rag, benchmark: {dataset: {isl: 2048}}}
      - {name: long-context, benchmark: {dataset: {isl: 8192}}}
  cost:
    perGpuHour: 2.5
    demand: {users: 2000}  # each answer then says how many replicas that needs, and what they cost a month
  failurePolicy:
    retries: 1
  benchmark:
    model: Qwen/Qwen3-0.6B
    endpoint:
      urls: [http://my-server:8000]
      streaming: true
    dataset:
      osl: 128
    profiling:
      type: concurrency  # with no requests or duration, the search sizes each probe itself

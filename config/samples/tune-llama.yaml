# How many slots should llama.cpp have? Apply it in the namespace aiperf-demo, after `make demo SERVER=llama`.
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfSweep
metadata:
  name: tune-llama
spec:
  server:
    copyOf: {kind: Deployment, name: llama}
    tune:
    - {arg: --parallel, values: [2, 4, 6]}
    budget: {gpuHours: 2}  # a copy with no GPU counts as one
  cost: {perReplicaHour: 0.04}
  sweep:
    type: adaptive_search
    planner: monotonic_sla
    searchSpace:
    - {path: concurrency, lo: 1, hi: 16, kind: int}
    slaFilters:
    - {metricTag: time_to_first_token, stat: p50, op: le, threshold: 900}  # milliseconds
    objectives:
    - {metric: output_token_throughput, direction: maximize}
    maxIterations: 24
  benchmark:
    model: smol
    endpoint:
      urls: [http://llama:8080]  # each copy's address takes the place of the host and the port
      streaming: true
    tokenizer: {name: /opt/tokenizers/smol}
    dataset: {isl: 32, osl: 16}
    profiling: {type: concurrency}

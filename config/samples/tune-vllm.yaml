# The vLLM settings that hold the most users within an SLA, for each GPU. It measures copies of the Deployment,
# one at a time, so the namespace needs room for one more replica. See docs/tuning.md.
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfSweep
metadata:
  name: tune-vllm
spec:
  server:
    copyOf: {kind: Deployment, name: vllm}
    tune:
    - {arg: --max-num-seqs, values: [32, 64, 128, 256]}
    - {arg: --max-num-batched-tokens, values: [2048, 8192, 16384]}
    - {arg: --gpu-memory-utilization, values: [0.85, 0.9, 0.95]}
    - arg: --tensor-parallel-size  # with as many GPUs
      values: [1, 2]
      patch:
        spec:
          template:
            spec:
              containers:
              - name: vllm
                resources:
                  requests: {nvidia.com/gpu: $value}
                  limits: {nvidia.com/gpu: $value}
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
      urls: [http://vllm:8000]  # each copy's address takes the place of the host and the port
      streaming: true
    dataset: {isl: 1024, osl: 256}
    profiling: {type: concurrency}

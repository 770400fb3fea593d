# Apply this right after the server's own manifest. It waits for the rollout, records the server in
# status.server, and fails if a million output tokens cost more than the limit.
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfJob
metadata:
  name: after-deploy
spec:
  server:
    waitForRollout: true
  cost:
    perGpuHour: 2.5
  thresholds:
    sla:
      - {metricTag: cost_per_million_output_tokens, op: le, threshold: 0.6}
  benchmark:
    model: Qwen/Qwen3-0.6B
    endpoint:
      urls: [http://my-server:8000]
      streaming: true
    dataset:
      prompts: {isl: 512, osl: 128}
    profiling:
      type: concurrency
      concurrency: 64
      duration: 120s

# The job that `make demo SERVER=llama` runs: llama.cpp with a small real model, on one core.
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfJob
metadata:
  name: demo-llama
spec:
  cost:
    perReplicaHour: 0.04  # about what one core rents for
  benchmark:
    model: smol
    endpoint:
      urls: [http://llama.aiperf-demo:8080]
      streaming: true
    tokenizer:
      name: /opt/tokenizers/smol
    dataset:
      prompts: {isl: 32, osl: 16}
    profiling:
      type: concurrency
      concurrency: 2
      requests: 12

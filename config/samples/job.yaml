# The job that `make demo` runs, against a mock server that batches as vLLM does.
# For your own server, change the model, the URL and the tokenizer.
apiVersion: aiperf.nvidia.com/v1alpha1
kind: AIPerfJob
metadata:
  name: demo
spec:
  benchmark:
    model: mock
    endpoint:
      urls: [http://mock.aiperf-demo:8000]
      streaming: true
    tokenizer:
      name: /opt/tokenizers/gpt2  # a folder in the demo's engine image; a Hugging Face name works too
    dataset:
      type: synthetic
      prompts: {isl: 128, osl: 32}  # input and output length, in tokens
    profiling:
      type: concurrency
      concurrency: 8
      requests: 160

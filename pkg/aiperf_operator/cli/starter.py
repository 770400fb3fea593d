"""The manifests that `init` writes."""

import json

from aiperf_operator.api.names import API_VERSION
from aiperf_operator.cli.manifest import check_text

_MANIFEST = """\
apiVersion: {api_version}
kind: {kind}
metadata:
  generateName: {stem}  # each run gets a name of its own; for `kubectl apply`, write `name` instead
spec:
{steering}\
  benchmark:
    model: {model}
    endpoint:
      urls: [{url}]  # as a pod reaches it
      streaming: true
    tokenizer:
      name: {tokenizer}  # a Hugging Face name, or a folder in the image
    dataset:
      prompts: {{isl: 512, osl: 128}}  # input and output length, in tokens
    warmup:
      type: concurrency
      concurrency: 4
      requests: 16
    profiling:
      type: concurrency
      concurrency: 16
{length}"""
_STEERING = {
    "job": """\
  thresholds:
    maxErrorRate: 0.05
    # sla:
    #   - {metricTag: time_to_first_token, stat: p95, op: le, threshold: 500}  # milliseconds
""",
    "sweep": """\
  sweep:
    type: grid
    parameters:
      concurrency: [4, 16, 64]
  multiRun:
    numRuns: 3  # trials of each, which give every figure an interval
""",
    "search": """\
  sweep:  # finds the highest concurrency within the SLA
    type: adaptive_search
    planner: monotonic_sla
    searchSpace:
      - {path: concurrency, lo: 1, hi: 128, kind: int}
    slaFilters:
      - {metricTag: time_to_first_token, stat: p95, op: le, threshold: 500}  # milliseconds
    objectives:
      - {metric: output_token_throughput, direction: maximize}
    maxIterations: 24
""",
}


def starter(shape: str, name: str, model: str, url: str, tokenizer: str | None) -> str:
    """A manifest that `validate` accepts."""
    given = {"stem": f"{name}-", "model": model, "url": url, "tokenizer": tokenizer or model}
    text = _MANIFEST.format(
        api_version=API_VERSION,
        kind="AIPerfJob" if shape == "job" else "AIPerfSweep",
        steering=_STEERING[shape],
        length="" if shape == "search" else "      requests: 400\n",  # a search sizes its own probes
        **{key: json.dumps(value, ensure_ascii=False) for key, value in given.items()},
    )
    check_text(text)
    return text

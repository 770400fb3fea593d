"""AIPerf configs in the spellings that the engine takes and the CRD does not."""

PLAIN = """\
benchmark:
  model: ${MODEL:smol}
  endpoint: {url: "http://llama:8080", streaming: true}
  dataset: {type: synthetic, prompts: {isl: 64, osl: 16}}
  phases: {type: concurrency, concurrency: 2, requests: 20}
"""

SPELLINGS = {
    "plain": PLAIN,
    "flat": """\
random_seed: 3
model: smol
endpoint: {url: [llama:8080, other:8080], use_server_token_count: true}
dataset: {isl: 64}
phases: {type: poisson, rate: 2, requests: 20}
server_metrics: {enabled: false}
sweep: {type: grid, parameters: {datasets.main.prompts.isl: [8, 16]}}
""",
    "loose": """\
randomSeed: "7"
multi_run: {num_runs: "2", set_consistent_seed: "yes"}
benchmark:
  models: [smol]
  endpoint: {url: llama, type: Chat, streaming: "true", timeout: "60", connection_reuse: STICKY_USER_SESSIONS}
  dataset: {type: synthetic}
  phases: {name: steady, type: concurrency, concurrency: "${USERS:4}", duration: 60, grace_period: .inf}
  logging: {level: debug}
""",
    "templates": """\
variables: {n: 2, y: 5}
randomSeed: "{{ n * y }}"
multiRun: {numRuns: "{{ n }}"}
benchmark:
  model: smol
  endpoint:
    url: http://llama:8080
    extra: {n: 1, y: n, user: "{{ endpoint.url }}"}
  dataset: {type: synthetic, entries: "{{ phases.requests * y }}"}
  phases: {type: concurrency, concurrency: "{{ n }}", requests: 20}
""",
}

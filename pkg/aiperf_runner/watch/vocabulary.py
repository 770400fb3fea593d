"""Reads each engine's Prometheus metrics into one vocabulary."""

import re
from collections import defaultdict
from contextlib import suppress

from aiperf_runner.measure.activity import Reading

_ENGINES = {"vllm": "vllm", "sglang": "sglang", "trtllm": "tensorrt-llm", "llamacpp": "llama.cpp"}
# For each field of a Reading, its names after the engine's prefix. The first that a server has counts.
_NAMES = {
    "running": ("num_requests_running", "num_running_reqs", "requests_processing"),
    "waiting": ("num_requests_waiting", "num_queue_reqs", "requests_deferred"),
    "kv_cache": ("kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage", "kv_cache_utilization"),
    "preemptions": ("num_preemptions_total", "num_retracted_requests_total"),
    "cache_hits": (
        *("prefix_cache_hits_total", "gpu_prefix_cache_hits_total"),
        *("cached_tokens_total", "prompt_cached_tokens_total"),
    ),
    "cache_queries": ("prefix_cache_queries_total", "gpu_prefix_cache_queries_total", "prompt_tokens_total"),
    "ended": ("e2e_request_latency_seconds_count",),
    "ended_seconds": ("e2e_request_latency_seconds_sum",),
    "ended_tokens": ("tokens_predicted_total",),
}
# A router or a relabelling turns the colon into an underscore.
_SAMPLE = re.compile(
    rf"\n({'|'.join(_ENGINES)})[:_]({'|'.join(name for names in _NAMES.values() for name in names)})"
    r"(\{[^\n]{0,2000}\})? +(\S+)"
)
# The ranks that share one batch may each report it.
_RANK = re.compile(r'\b(tp|pp|moe_ep)_rank="\d+"')


def read_metrics(text: str, at: float) -> tuple[str, Reading] | None:
    """With the engine's name. None if the text has no metric that we know."""
    engine = ""
    series: dict[str, dict[str, float]] = defaultdict(dict)
    for prefix, name, labels, value in _SAMPLE.findall("\n" + text):
        with suppress(ValueError):
            if 0 <= (number := float(value)) < 1e14:
                engine, key = _ENGINES[prefix], _RANK.sub("", labels)
                series[name][key] = max(number, series[name].get(key, 0))
    found = {}
    for field, names in _NAMES.items():
        if values := next((series[name].values() for name in names if name in series), None):
            found[field] = max(values) if field == "kv_cache" else sum(values)
    return (engine, Reading(at, **found)) if engine else None

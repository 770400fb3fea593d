"""Keeps a prefix cache from flattering a server: synthetic prompts are unique unless the spec says not.

Left alone, the engine makes 100 prompts and repeats them, and one seed gives the same 100 in every run.
"""

from dataclasses import dataclass

from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.predicted_findings import ENGINE_ENTRIES
from aiperf_operator.workload.sizing import expected_requests, input_tokens, quickest_seconds

# Preparing prompts takes time and memory. Past these, prompts repeat, and the run says so.
MAX_ENTRIES = 1_000_000
MAX_PREPARED_TOKENS = 100_000_000
# The marker takes about 14 tokens out of the prompt's length, which a shorter prompt cannot give.
MIN_MARKED_TOKENS = 32


@dataclass(frozen=True)
class Prompts:
    entries: int
    add_marker: bool = False  # have the engine start each prompt with a unique tag
    fresh: bool = False  # one prompt for each request, from a seed drawn in the pod
    marked: bool = False  # by us or by the user


def plan_prompts(benchmark: Benchmark) -> Prompts:
    dataset = benchmark.dataset
    entries = dataset.entries or ENGINE_ENTRIES
    if dataset.cache_bust_target is not None:
        return Prompts(entries, marked=str(dataset.cache_bust_target).lower().endswith("prefix"))
    # One of the engine's scenarios fixes its own dataset settings.
    if dataset.type != "synthetic" or dataset.prefix_prompts or benchmark.scenario:
        return Prompts(entries)
    media = {"images", "audio", "video", "rankings"} & (dataset.model_extra or {}).keys()
    text = "isl" in dataset.prompts or "sequenceDistribution" in dataset.prompts or not media
    if benchmark.endpoint.supports.cache_bust and text and input_tokens(benchmark) >= MIN_MARKED_TOKENS:
        return Prompts(entries, add_marker=True, marked=True)
    if media:  # too large to prepare one for each request
        return Prompts(entries, fresh=True)
    affordable = min(MAX_ENTRIES, MAX_PREPARED_TOKENS // input_tokens(benchmark))
    needed = expected_requests(benchmark, quickest_seconds(benchmark))
    return Prompts(max(entries, min(needed, affordable)), fresh=True)

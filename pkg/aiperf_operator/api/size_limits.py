"""Sizes that no cluster could run. Below these, the arithmetic of sizing and every count in status fit."""

import math
from collections.abc import Iterator

from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.errors import Problem, join_path
from aiperf_operator.api.normalize import PATH

MAX_COUNT = 10**12
MAX_AT_ONCE = 10**7  # users, or requests a second
MAX_SECONDS = 10**9
MAX_LENGTH = 10**8  # tokens of a request, or turns of a session
MAX_PROCESSES = 10**5  # also the most pods that Kubernetes gives an Indexed Job


def oversized(benchmark: Benchmark) -> Iterator[Problem]:
    for index, phase in enumerate(benchmark.phases):
        path, duration = join_path(PATH, "phases", index), phase.duration != math.inf and phase.duration
        yield from _above(MAX_COUNT, path, {"requests": phase.requests, "sessions": phase.sessions})
        yield from _above(MAX_SECONDS, path, {"duration": duration})
        yield from _above(MAX_AT_ONCE, path, {"concurrency": phase.concurrency, "users": phase.users})
        yield from _above(MAX_AT_ONCE, path, {"rate": phase.rate, "rateSeries": phase.rate_series})
    dataset, path = benchmark.dataset, join_path(PATH, "datasets", 0)
    lengths = {name: dataset.prompts.get(name) for name in ("isl", "osl")}
    yield from _above(MAX_COUNT, path, {"entries": dataset.entries})
    yield from _above(
        MAX_LENGTH, path, {"prompts": lengths, "turns": (dataset.model_extra or {}).get("turns")}
    )
    runtime, path = benchmark.runtime, join_path(PATH, "runtime")
    yield from _above(MAX_PROCESSES, path, {"workers": runtime.workers, "workersMin": runtime.workers_min})
    yield from _above(MAX_PROCESSES, path, {"recordProcessors": runtime.record_processors})


def _above(limit: int, path: str, value: object) -> Iterator[Problem]:
    """Of every number in `value`, which may be a distribution or a series."""
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if inner is not None:
                yield from _above(limit, join_path(path, step), inner)
    elif isinstance(value, int | float) and value > limit:
        yield Problem(path, f"must be at most {limit:,}", "Lower it.")

"""Drives NVIDIA's two SLA planners on the batching model. It runs under the engine's Python.

A probe is what their defaults make it: 1,000 requests, judged as a whole, after the planner's own warm-up.
"""

import importlib
import itertools
from typing import Any

from hack.bench.capacity.cases import MAX_ITERATIONS, RANGE, Case, Kind, Result
from hack.mock_server.truth import Latency
from hack.mock_server.virtual import Run

PLANNERS = {
    "monotonic_sla": "monotonic.MonotonicSLASearchPlanner",
    "smooth_isotonic": "smooth_isotonic.SmoothIsotonicSLAPlanner",
}
REQUESTS = 1000
RATE_STEPS = 16  # they search whole numbers only, so a rate is counted in this part of the lowest one


def theirs(name: str) -> Any:
    module, _, attribute = f"aiperf.{name}".rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def search(name: str, case: Case) -> Result:
    lo = 1 if case.kind is Kind.USERS else RATE_STEPS
    benchmark = {
        "model": "mock",
        "endpoint": {"urls": ["http://server:8000"], "streaming": True},
        "dataset": {"type": "synthetic"},
        "profiling": {"type": "concurrency", "requests": lo * RANGE},  # only so that every load is valid
    }
    block = {
        "type": "adaptive_search",
        "planner": name,
        "searchSpace": [{"path": "concurrency", "lo": lo, "hi": lo * RANGE, "kind": "int"}],
        "objectives": [{"metric": "request_throughput", "direction": "maximize"}],
        "slaFilters": case.sla,
        "maxIterations": MAX_ITERATIONS,
    }
    planner = theirs(f"orchestrator.search_planner.{PLANNERS[name]}")(
        theirs("config.BenchmarkConfig").model_validate(benchmark),
        theirs("config.sweep.AdaptiveSearchSweep").model_validate(block),
    )
    seconds, seeds = 0.0, itertools.count(1000 * case.seed + 1)
    while asked := planner.ask():
        config, variation = asked
        (steps,) = variation.values.values()
        metrics, took = _probe(case, steps * case.lo / lo, next(seeds))
        # A warm-up's drain is not charged.
        seconds += took + sum(phase.duration for phase in config.phases if phase.name == "warmup")
        result = theirs("orchestrator.models.RunResult")(label="run", success=True, summary_metrics=metrics)
        planner.tell(variation, [result])
    passing = (planner.boundary_summary() or {}).get("feasible_max")
    return Result(passing["value"] * case.lo / lo if passing else 0, len(planner.history()), seconds)


def _probe(case: Case, load: float, seed: int) -> tuple[dict[str, Any], float]:
    drawn = case.drawn
    count = max(REQUESTS, load) if case.kind is Kind.USERS else REQUESTS  # the engine refuses fewer
    run = Run(drawn.server, drawn.workload, case.load(load), requests=count, noise=drawn.noise, seed=seed)
    requests = list(run)
    metrics = {each.value: {"unit": "ms", "p95": each.percentile(requests)} for each in Latency}
    return metrics | {"request_throughput": {"unit": "requests/sec", "avg": count / run.now}}, run.now

"""Our search on the batching model: the real plan, planner, steady window and judge, in virtual time."""

import math
from collections.abc import Sequence
from typing import Any

from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.ledger import Entry
from aiperf_operator.sweep.plan import resolve_sweep
from aiperf_operator.sweep.progress import Progress
from aiperf_operator.sweep.search.advice import point_of
from hack.bench.capacity.cases import MAX_ITERATIONS, Case, Kind, Result
from hack.bench.simulation import simulate
from hack.bench.virtual_job import outcome_of, status_of, table_of
from hack.mock_server.virtual import Load, Rate, Run, Users


def manifest(case: Case, profiling: dict[str, Any] | None = None, **sweep: Any) -> dict[str, Any]:
    """With no more arguments, every setting is the default."""
    users = case.kind is Kind.USERS
    return {
        "benchmark": {
            "model": "mock",
            "endpoint": {"urls": ["http://server:8000"], "streaming": True},
            "dataset": {"type": "synthetic"},
            "profiling": {"type": "concurrency" if users else "poisson", **(profiling or {})},
        },
        "sweep": {
            "type": "adaptive_search",
            "planner": "monotonic_sla",
            "searchSpace": [
                {"path": case.kind.value, "lo": case.lo, "hi": case.hi, "kind": "int" if users else "real"}
            ],
            "objectives": [{"metric": "request_throughput", "direction": "maximize"}],
            "slaFilters": case.sla,
            "maxIterations": MAX_ITERATIONS,
            **sweep,
        },
    }


def run_search(
    case: Case, spec: dict[str, Any], gap_seconds: float = 1, begun: Sequence[Entry] = ()
) -> Progress:
    drawn = case.drawn

    def serve(probe: Variation, trial: int) -> dict[str, Any]:
        phase = probe.document["benchmark"]["phases"][-1]
        load: Load = (
            Rate(phase["rate"])
            if "rate" in phase
            else Users(phase["concurrency"], phase.get("concurrencyRamp", 0))
        )
        stop = {"requests": phase.get("requests", math.inf), "seconds": phase.get("duration", math.inf)}
        seed = 1000 * case.seed + 10 * probe.index + trial + 1  # the truth has seed 0
        run = Run(drawn.server, drawn.workload, load, **stop, noise=drawn.noise, seed=seed)
        return status_of(outcome_of(table_of(run), load))

    return simulate(resolve_sweep(spec), serve, gap_seconds=gap_seconds, begun=begun)[0]


def result_of(progress: Progress) -> Result:
    (answer,) = progress.advice(0).answers
    runs = [run for probe in progress.variations for run in probe.runs]
    low, high = answer.interval or (0, 0)
    return Result(
        next(iter(point_of(answer.passing[0]).values())) if answer.passing else 0,
        len(runs),
        sum(run.summary.value("benchmark_duration") or 0 for run in runs),
        (low, math.inf if high is None else high),
    )

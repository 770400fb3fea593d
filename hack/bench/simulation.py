"""Runs a sweep's real planning against a function that stands in for the server."""

from collections.abc import Callable, Sequence
from typing import Any

from aiperf_operator.model.run import Run
from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.ledger import Entry, Finished
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress
from aiperf_operator.sweep.schedule import next_step

BENCHMARK: dict[str, Any] = {
    "model": "mock",
    "endpoint": {"urls": ["http://server:8000"], "streaming": True},
    "dataset": {"type": "synthetic"},
    "profiling": {"type": "concurrency", "requests": 5000},
}

# (variation, trial) -> the job's final status, in which the phase is Completed unless it is given
Server = Callable[[Variation, int], dict[str, Any]]


def simulate(
    plan: Plan, server: Server, *, gap_seconds: float = 1, begun: Sequence[Entry] = ()
) -> tuple[Progress, list[Entry]]:
    """The sweep at its end, and its ledger. A run takes the gap and its duration; the oldest ends first."""
    progress, ledger, now = Progress(plan), list(begun), 1.0
    progress.apply(begun)
    while not (step := next_step(progress, now)).done:
        assert not step.examine, "a simulation has no per-request values"
        entries = step.entries
        if not entries and progress.active:
            index, trial = next(iter(progress.active))
            status = {"phase": "Completed"} | server(progress.variations[index].variation, trial)
            run = Run.from_status(status)
            now += gap_seconds + (run.summary.value("benchmark_duration") or 0)
            entries = [Finished(index, trial, now, run)]
        elif not entries and step.wake_at:
            now = step.wake_at
        progress.apply(entries)
        ledger += entries
    return progress, ledger

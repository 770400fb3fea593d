"""What a sweep's children mean for its ledger, and its ledger for its end. No I/O, and no change of state."""

from collections.abc import Iterator
from dataclasses import dataclass

from aiperf_operator.analysis.gate.verdict import INCONCLUSIVE
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.api.sweep_status import GAVE_UP
from aiperf_operator.controllers.sweep.children import created_entry, finished_entry, phase_of
from aiperf_operator.controllers.sweep.state import Aggregating, Ending
from aiperf_operator.model.run import Run
from aiperf_operator.sweep.aggregate import MAX_TEXT
from aiperf_operator.sweep.ledger import CancelRequested, Entry, Finished, TuningStopped
from aiperf_operator.sweep.progress import Progress, RunKey
from controller_runtime.meta import Object

GATE_RETRY_SECONDS = 10.0
GATE_PATIENCE_SECONDS = 600.0
NO_ANSWER = "the results service has not answered"


@dataclass(frozen=True)
class Observed:
    cancel: bool
    children: dict[RunKey, Object]  # of the active runs; for a deleted one, its last known state
    deleted: set[RunKey]


def news(progress: Progress, observed: Observed, now: float) -> Iterator[Entry]:
    """What has happened that the ledger lacks."""
    cancelled = progress.cancelled or observed.cancel
    if cancelled and not progress.cancelled:
        yield CancelRequested()
    for key, run in progress.active.items():
        child, is_called_off = observed.children.get(key), cancelled or progress.is_called_off(key[0])
        if child and run.created is None:
            yield created_entry(run.chosen, child)
        if child and phase_of(child) in TERMINAL_PHASES:
            yield finished_entry(run.chosen, child, now)
        elif key in observed.deleted:
            phase, error = (
                "Cancelled" if is_called_off else "Failed",
                "the AIPerfJob was deleted while it ran",
            )
            yield Finished(*key, now, Run(phase=phase, reason="ChildDeleted", message=error))
        elif child is None and is_called_off:
            yield Finished(*key, now, Run(phase="Cancelled", reason="NeverStarted"))
    if (until := idle_until(progress, observed)) and now >= until:
        message = "a copy of the server was ready, but the benchmark could not start beside it in time"
        yield TuningStopped("BenchmarkNotStarted", f"{message}; leave room for both in the quota or queue")


def idle_until(progress: Progress, observed: Observed) -> float | None:
    """While a ready copy waits for its benchmark to start: when to stop holding its GPUs for that."""
    study = progress.studies and progress.studies.current
    if not (study and study.ready and progress.active):
        return None
    if any(phase_of(child) not in ("Pending", "Queued") for child in observed.children.values()):
        return None
    plan, last = progress.plan, progress.lanes[0].last
    cooldown = max(plan.sweep.cooldown_seconds, plan.spec.multi_run.cooldown_seconds)
    return (last.at + cooldown if last else study.ready.at) + max(plan.tuned.spec.ready_timeout_seconds, 60)


def ending_of(progress: Progress, now: float) -> Ending:
    """Once no run is left, and before any gate."""
    total, first = progress.finished, progress.first_failure
    if progress.cancelled:
        return Ending("Cancelled", "Cancelled", f"Cancelled after {total - progress.called_off} runs", now)
    if studies := progress.studies:
        if studies.stopped:
            return Ending("Failed", studies.stopped.reason, studies.stopped.message, now)
        if not (progress.gave_up or progress.phases["Completed"]):
            study = studies.all[0]
            why = (
                f"{studies.label(study.setting)}: {study.fate}, {study.ended.message if study.ended else ''}"
            )
            return Ending("Failed", "NoSettingWorked", f"No copy of the server could be measured; {why}", now)
    if not progress.phases["Completed"]:
        first = first or next(iter(progress.runs.values())).finished
    if first is None:
        return Ending("Succeeded", "Succeeded", f"{total} runs finished", now)
    label = progress.variations[first.variation].variation.label[:MAX_TEXT]
    failures, cause = progress.failures, f"first, {label}: {first.run.message or first.run.reason}"
    if progress.gave_up:
        return Ending("Failed", GAVE_UP, f"failurePolicy ended the sweep, as {failures} failed; {cause}", now)
    if not progress.phases["Completed"]:
        return Ending("Failed", "NoRunSucceeded", f"None of {total} runs succeeded; {cause}", now)
    return Ending("PartiallyFailed", "PartiallyFailed", f"{failures} of {total} runs failed; {cause}", now)


def await_gate(progress: Progress, error: str, waited: float, now: float) -> Aggregating | Ending:
    """While the gate has given no verdict. `error` is that of its last failed try."""
    cause = f"the baseline cannot be read: {error or NO_ANSWER}"
    if waited >= GATE_PATIENCE_SECONDS:
        return Ending("Failed", INCONCLUSIVE, f"after {waited / 60:.0f} minutes, {cause}", now)
    is_late = error or waited >= GATE_RETRY_SECONDS
    return Aggregating(progress, blocked=cause if is_late else "", wake_at=now + GATE_RETRY_SECONDS)

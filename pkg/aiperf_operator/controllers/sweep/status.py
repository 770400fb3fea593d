"""A sweep's status, as a function of its state. Its size is bounded whatever the sweep's. No I/O."""

import itertools

import orjson

from aiperf_operator.api import names
from aiperf_operator.api.sweep_status import (
    TERMINAL_PHASES,
    AIPerfSweepStatus,
    ChildEvent,
    ChildRef,
    CurrentCell,
    FinishedRun,
    RunStates,
    RunsTruncated,
)
from aiperf_operator.controllers.edits import acknowledge_spec, mark_health
from aiperf_operator.controllers.sweep.children import phase_of
from aiperf_operator.controllers.sweep.state import Abandoned, Aggregating, Ended, Ending, Running, State
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.sweep.aggregate import MAX_LISTED, MAX_TEXT, Snapshot, bounded_values, status_figures
from aiperf_operator.sweep.ledger import Created, Finished
from aiperf_operator.sweep.progress import Progress
from aiperf_runner.measure.figures import Figure
from controller_runtime.meta import (
    Object,
    find_condition,
    format_time,
    key_of,
    parse_time,
    pick,
    set_condition,
    status_of,
    uid_of,
)

MAX_MESSAGE_LENGTH = 8192


def is_terminal(sweep: Object) -> bool:
    return status_of(sweep).get("phase") in TERMINAL_PHASES


def awaits_storing(sweep: Object) -> bool:
    """A sweep that was refused, or that lost its ledger, has nothing to store."""
    return "aggregation" in status_of(sweep) and not status_of(sweep).get("resultsAvailable")


def recorded_ending(sweep: Object) -> Ending:
    status = status_of(sweep)
    at = parse_time(status["completedAt"])
    return Ending(status["phase"], status["reason"], status.get("error", ""), at, status.get("gate"))


def status_in(state: State, sweep: Object, now: float) -> Object:
    status = {"phase": "Pending", "runEpoch": names.run_epoch(sweep["metadata"]), **status_of(sweep)}
    acknowledge_spec(AIPERF_SWEEP, sweep, status, now)
    match state:
        case Running():
            _show_progress(status, state, now)
        case Ended():
            if state.progress:
                _show_progress(status, Aggregating(state.progress), now)
                _show_ending(status, state.ending)
                _show_final_aggregate(status)
            if state.stored is not None:
                _show_storage(status, state, sweep)
        case Abandoned(ending):
            status.pop("aggregation", None)
            if ending.reason == "InvalidSpec":
                set_condition(
                    status, "ConfigValid", False, ending.reason, ending.message[:MAX_MESSAGE_LENGTH], now
                )
            _show_ending(status, ending)
    if state.blocked:
        reason = "CannotJudge" if isinstance(state, Aggregating) else "CannotStartRun"
        set_condition(status, "Blocked", True, reason, state.blocked[:MAX_MESSAGE_LENGTH], now)
    elif find_condition(status, "Blocked"):
        set_condition(status, "Blocked", False, "Unblocked", "", now)
    mark_health(status, now)
    return status


def _show_progress(status: Object, state: Running, now: float) -> None:
    progress, plan, done = state.progress, state.progress.plan, isinstance(state, Aggregating)
    phases = {key: phase_of(state.children.get(key, {})) for key in progress.active}
    waiting = sum(phase in ("Pending", "Queued") for phase in phases.values())
    finished = ((run.created, run.finished) for run in reversed(progress.runs.values()) if run.finished)
    figures = status_figures(plan)
    runs = [_finished_run(progress, figures, *each) for each in itertools.islice(finished, MAX_LISTED)][::-1]
    shown = AIPerfSweepStatus(
        phase="Aggregating" if done else "Running",
        notes=[note.message for note in plan.notes] or None,
        started_at=status.get("startedAt") or format_time(now),
        total_variations=len(progress.variations) if done else plan.max_variations,
        skipped_variations=progress.skipped or None,
        max_total_runs=plan.max_runs,
        completed_runs=progress.completed,
        failed_runs=progress.failures,
        run_states=RunStates(
            pending=waiting,
            running=len(phases) - waiting,
            **{phase.lower(): progress.phases[phase] for phase in ("Completed", "Failed", "Cancelled")},
        ),
        runs=runs,
    )
    if len(runs) < progress.finished:
        shown.runs_truncated = RunsTruncated(total=progress.finished, included=len(runs))
    if key := next(reversed(progress.active or progress.runs), None):
        (index, trial), run, current = key, progress.runs[key], progress.variations[key[0]]
        label = current.variation.label[:MAX_TEXT]
        shown.current_cell = CurrentCell(
            variation_index=index, label=label, trial=trial, converged=current.converged
        )
        if run.created:
            phase = run.finished.run.phase if run.finished else phases[key]
            shown.last_child_event = ChildEvent(name=run.created.name, phase=phase)
            if not run.finished:
                shown.current_child_ref = ChildRef(name=run.created.name, index=index, label=label)
    status.pop("currentChildRef", None)
    status |= shown.model_dump(by_alias=True, exclude_none=True, exclude={"conditions"})
    status["aggregate"] = Snapshot(progress, ended=done).extract().to_status()
    status["aggregation"] = {"phase": "Running"}
    set_condition(status, "ConfigValid", True, "Valid", "Every variation is valid", now)
    if progress.cancelled:
        set_condition(status, "Cancelling", True, "CancelRequested", "Stopping the running jobs", now)


def _finished_run(
    progress: Progress, figures: list[Figure], child: Created | None, end: Finished
) -> FinishedRun:
    variation, run = progress.variations[end.variation].variation, end.run
    metrics: Object = {}
    for metric, stat in figures:
        if (value := run.value(metric, stat)) is not None:
            metrics.setdefault(metric, {})[stat] = value
    return FinishedRun(
        index=end.variation,
        trial=end.trial,
        label=variation.label[:MAX_TEXT],
        values=orjson.dumps(bounded_values(variation.values)).decode(),
        phase=run.phase,
        reason=run.reason or None,
        partial=run.partial or None,
        attempts=end.attempts if end.attempts > 1 else None,
        child_name=child.name if child else None,
        started_at=end.started_at,
        completed_at=end.completed_at,
        metrics=metrics | {"error_rate": round(run.summary.error_rate, 6)} if run.summary else None,
    )


def _show_ending(status: Object, ending: Ending) -> None:
    phase, reason, message = ending.phase, ending.reason, ending.message[:MAX_MESSAGE_LENGTH]
    ended = format_time(ending.at, micro=True)
    status |= {"phase": phase, "reason": reason, "completedAt": ended, "completionTime": ended}
    for stale in ("currentCell", "currentChildRef"):
        status.pop(stale, None)
    if ending.error:
        status["error"] = message
    if ending.gate is not None:
        status["gate"] = ending.gate
    set_condition(status, "Complete", phase in ("Succeeded", "PartiallyFailed"), reason, message, ending.at)
    set_condition(status, "Failed", phase == "Failed", reason, message, ending.at)
    if find_condition(status, "Cancelling"):
        set_condition(status, "Cancelling", False, reason, message, ending.at)


def _show_final_aggregate(status: Object) -> None:
    status["aggregation"] = {"phase": "Complete", "completedAt": status["completedAt"]}
    # NVIDIA's operator has these two parts of the aggregate as well.
    children = [
        {"name": run["childName"], "variation_index": run["index"], "trial_index": run["trial"]}
        for run in status["runs"]
        if "childName" in run
    ]
    status["aggregate"]["parent"] = pick(status, "phase", "totalVariations", "completedRuns", "failedRuns")
    status["aggregate"]["children"] = {"sweep_run_epoch": str(status["runEpoch"]), "children": children}


def _show_storage(status: Object, state: Ended, sweep: Object) -> None:
    status["resultsAvailable"] = state.stored
    status["aggregation"] = pick(status["aggregation"], "phase", "completedAt")
    if state.stored:
        namespace, name = key_of(sweep)
        run = f"/api/v1/namespaces/{namespace}/aiperfsweeps/{name}/runs/{uid_of(sweep)}"
        status["aggregateRef"] = {"apiPath": f"{run}/files/aggregate.json"}
    else:
        status["aggregation"]["error"] = f"The results are not stored yet: {state.store_error}"[
            :MAX_MESSAGE_LENGTH
        ]

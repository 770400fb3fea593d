"""What becomes of a job, as a pure function of what was observed and the time."""

from dataclasses import replace

from aiperf_operator.analysis.gate.verdict import PASS
from aiperf_operator.api.job_status import TERMINAL_PHASES, AIPerfJobStatus, Workload
from aiperf_operator.api.names import run_epoch
from aiperf_operator.compat.nvidia import leftovers as nvidia
from aiperf_operator.controllers.edits import SPEC_CHANGED, acknowledge_spec
from aiperf_operator.controllers.job.observer import Observation
from aiperf_operator.controllers.job.progress import follow, note_late_results
from aiperf_operator.controllers.job.state import Job, State
from aiperf_operator.controllers.job.status import (
    CANCELLED,
    Action,
    Decision,
    Draft,
    Ending,
    Event,
    Obstacle,
    requested_stop,
)
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.workload import observed
from aiperf_operator.workload.render import Rendering
from aiperf_runner.outcome import Reason
from controller_runtime import Object
from controller_runtime.meta import format_time, is_deleting, key_of, uid_of

# Nothing tells us when a store or a quota frees up, so what they block is tried again this often.
BLOCKED_RETRY_SECONDS = 5
# A launch that is prepared this soon after the job's creation saves a write of the phase Pending.
QUICK_LAUNCH_SECONDS = 2


def decide(seen: Observation, now: float, patience: float) -> Decision:
    """`patience` is how long a pod may stay blocked."""
    job, state = seen.job, seen.job.state
    if state is State.ENDED_ELSEWHERE or is_deleting(job.stored):
        return Decision(job.status)
    draft, action = Draft(job, now), None
    _acknowledge_spec(job, draft)
    if state in (State.NEW, State.UNLAUNCHED):
        action = _launch(seen, draft)
    elif state is not State.ENDED:
        action = _go_on(seen, draft, patience)
    if draft.status.phase in TERMINAL_PHASES:
        note_late_results(draft)
    if action in seen.done:  # it goes on in the background, and its end brings another reconcile
        action = None
        if state is State.NEW and not draft.has_passed(
            observed.created_at(job.stored) + QUICK_LAUNCH_SECONDS
        ):
            return Decision(job.status, look_again_at=draft.look_again_at)
    return Decision(draft.status, tuple(draft.events), action, draft.look_again_at)


def give_up(job: Job, ending: Ending, now: float) -> Decision:
    """For a job that could not be decided. It reads as little of the job as it can."""
    draft = Draft(job, now)
    _acknowledge_spec(job, draft)
    draft.finish(ending)
    return Decision(draft.status, tuple(draft.events))


def _acknowledge_spec(job: Job, draft: Draft) -> None:
    if job.state is State.NEW or job.status.observed_generation != job.stored["metadata"]["generation"]:
        status = job.status.to_json()
        is_intact = acknowledge_spec(AIPERF_JOB, job.stored, status, draft.now)
        draft.status = AIPerfJobStatus.model_validate(status)
        if not is_intact and not job.status.holds(SPEC_CHANGED):
            message = "an immutable field was edited; the edit has no effect"
            draft.events.append(Event(SPEC_CHANGED, message, warning=True))


def _launch(seen: Observation, draft: Draft) -> Action | None:
    job, status = seen.job, draft.status
    if seen.started_by_nvidia:
        draft.finish(Ending(nvidia.REASON, nvidia.MESSAGE))
        return None
    status.phase, status.job_id = "Pending", key_of(job.stored).name
    status.run_epoch = run_epoch(job.stored["metadata"])
    if stop := requested_stop(job):
        draft.finish(stop)
        return None
    if seen.rendering and seen.workload:
        _record(seen.rendering, seen.workload, draft)
        return Action.RELEASE
    if isinstance(seen.setback, Obstacle) and seen.setback.reason == Reason.RESULTS_UNAVAILABLE:
        draft.condition("ResultsAvailable", False, "StoreUnavailable", seen.setback.message)
    return _once_prepared(Action.CREATE, seen, draft)


def _once_prepared(action: Action, seen: Observation, draft: Draft) -> Action | None:
    if draft.status.holds(SPEC_CHANGED):
        message = "the spec was edited before its workload started; create a new AIPerfJob"
        draft.finish(Ending(SPEC_CHANGED, message))
    elif seen.setback:
        _wait_or_fail(draft, seen.setback)
    else:
        return action if seen.rendering else Action.PREPARE
    return None


def _record(rendering: Rendering, workload: Object, draft: Draft) -> None:
    status, kind, name = draft.status, rendering.kind.kind, key_of(workload).name
    status.workload = Workload(
        kind=kind,
        name=name,
        uid=uid_of(workload),
        worker_pods=rendering.sizing.worker_pods,
        workers_per_pod=rendering.sizing.workers_per_pod,
    )
    status.job_set_name, status.endpoints, status.startup_issue = name, rendering.endpoints, None
    status.server = rendering.server
    status.start_time = status.start_time or format_time(draft.now)
    if observed.is_queued(workload):
        status.phase = "Queued"
    else:
        status.admission_time = format_time(draft.now, micro=True)
    counts = [phase.requests for phase in rendering.plan.phases if phase.measured]
    if all(counts):
        status.requests_total = sum(filter(None, counts))
    draft.condition("ConfigValid", True, "Valid")
    draft.condition("ResourcesCreated", True, "Created")
    if rendering.plan.results:
        draft.condition("ResultsAvailable", False, "NotYet")
    draft.events.append(Event("Launched", f"created the {kind} {name}"))
    for reason in dict.fromkeys(note.reason for note in rendering.notes):
        messages = "; ".join(note.message for note in rendering.notes if note.reason == reason)
        draft.events.append(Event(reason, messages, warning=True))


def _go_on(seen: Observation, draft: Draft, patience: float) -> Action | None:
    workload = seen.workload if seen.workload and not is_deleting(seen.workload) else None
    if workload and not observed.is_released(workload) and not requested_stop(seen.job):
        return _once_prepared(Action.RELEASE, seen, draft)
    passed = follow(seen, draft, patience)
    if isinstance(passed, Action):
        return passed
    is_bad_news = draft.status.phase == "Failed" or not draft.status.workload or not seen.workload
    if is_bad_news and Action.CONFIRM not in seen.done:
        return Action.CONFIRM
    action = _gate(seen, draft, passed) if passed else None
    # The monitor finds a ConfigMap through its workload, so it would miss one that has none.
    return Action.DELETE_SUPPORT if not workload and draft.status.phase in TERMINAL_PHASES else action


def _gate(seen: Observation, draft: Draft, passed: Ending) -> Action | None:
    if seen.job.spec.cancel:
        draft.finish(CANCELLED)
    elif seen.setback:
        _wait_or_fail(draft, seen.setback)
    elif seen.comparison:
        judgement, draft.status.gate = seen.comparison
        if judgement.verdict == PASS:
            draft.finish(replace(passed, message=f"{passed.message}; {judgement.message}"))
        else:
            draft.finish(Ending(judgement.verdict, judgement.message))
    else:
        return Action.JUDGE
    return None


def _wait_or_fail(draft: Draft, setback: Obstacle | Ending) -> None:
    if ending := draft.hold(setback) if isinstance(setback, Obstacle) else setback:
        draft.finish(ending)
    else:
        draft.has_passed(draft.now + BLOCKED_RETRY_SECONDS)

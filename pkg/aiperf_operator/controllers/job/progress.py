"""Decides the status of a job that has a workload."""

from dataclasses import replace

from aiperf_operator.api import job_status
from aiperf_operator.api.base import parse
from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.api.job_status import AIPerfJobStatus, Attempt, Workers
from aiperf_operator.controllers.job.diagnosis import EVICTED, NO_QUEUE, explain_end, find_obstacle
from aiperf_operator.controllers.job.observer import Observation
from aiperf_operator.controllers.job.server import note_what_was_not_read, record_server
from aiperf_operator.controllers.job.state import State
from aiperf_operator.controllers.job.status import CANCELLED, Action, Draft, Ending, Event, requested_stop
from aiperf_operator.controllers.job.verdict import measured_run, verdict
from aiperf_operator.controllers.sharing import ENDED_BEFORE_LOAD, note_sharing
from aiperf_operator.model.run import Run
from aiperf_operator.workload import observed
from aiperf_operator.workload.pod import grace_seconds
from aiperf_runner.outcome import Outcome, Reason
from controller_runtime import Object
from controller_runtime.meta import format_time, is_deleting, key_of, parse_time, uid_of

PREEMPTED = "Preempted"
# Faults of the cluster, which say nothing about the server or the spec.
RETRIED = (EVICTED, Reason.WORKER_LOST)
# Beyond the pod's grace period, for a node that never reports back.
SILENT_NODE_SECONDS = 30


def follow(seen: Observation, draft: Draft, patience: float) -> Ending | Action | None:
    """Returns what the verdict waits for: an action, or the baseline that a passing run has yet to meet."""
    pod = _leader(seen, draft)
    outcome = _outcome(pod, draft.status)
    has_finished = outcome is not None and outcome.reason == Reason.FINISHED
    if seen.sharing and seen.job.state is not State.GATING:
        note_sharing(draft.status, seen.sharing, has_finished=has_finished)
    if has_finished:
        return _conclude(seen, draft, outcome, None)
    stop = requested_stop(seen.job)
    if not stop and _was_preempted(seen, draft):
        draft.start_over(PREEMPTED)
        message = "Kueue suspended the run; it starts over when admitted again"
        draft.events.append(Event(PREEMPTED, message, warning=True))
        pod, outcome = _leader(seen, draft), None

    if seen.workload is None or is_deleting(seen.workload):
        name = draft.status.job_set_name
        ending: Ending | None = stop or Ending("WorkloadDeleted", f"{name} was deleted before the run ended")
    elif _is_over(seen, draft, pod, outcome, stop):
        spoke = outcome and outcome.reason != Reason.INTERRUPTED and stop != CANCELLED
        ending = Ending(outcome.reason, outcome.message) if outcome and spoke else stop or explain_end(pod)
        if ending.reason == Reason.WORKER_LOST:
            # Under cgroup v2 an OOM kill takes the worker's runner too, so only its pod can tell.
            ends = (
                explain_end(each) for each in (*seen.pods, *seen.departed) if not observed.is_leader(each)
            )
            ending = next((each for each in ends if each.reason == Reason.OOM_KILLED), ending)
    else:
        ending = _show_progress(seen, seen.workload, draft, pod, patience)
    return _conclude(seen, draft, outcome, ending) if ending else None


def _leader(seen: Observation, draft: Draft) -> Object | None:
    """The present attempt's leader pod. A pod that is new to us begins an attempt."""
    status, results = draft.status, draft.status.results
    known = {uid_of(pod): pod for pod in (*seen.departed, *seen.pods) if observed.is_leader(pod)}
    if status.open_attempt is None:
        listed = {attempt.pod_uid for attempt in status.attempts or ()}
        if new := [pod for uid, pod in known.items() if uid not in listed]:
            pod = min(new, key=observed.created_at)
            started = pod["metadata"]["creationTimestamp"]
            draft.begin_attempt(Attempt(podUID=uid_of(pod), pod_name=key_of(pod).name, start_time=started))
        elif results and results.run_id and results.run_id not in listed:
            # A pod that finished and went while no manager was watching has left its results.
            stored = Outcome.decode(results.outcome or "")
            if stored and stored.reason == Reason.FINISHED:
                draft.begin_attempt(Attempt(podUID=results.run_id))
    return known.get(status.open_attempt.pod_uid) if status.open_attempt else None


def _outcome(pod: Object | None, status: AIPerfJobStatus) -> Outcome | None:
    """Through the results service, or else from the pod: either may be the only one that is left."""
    attempt, results = status.open_attempt, status.results
    stored = results.outcome if attempt and results and results.run_id == attempt.pod_uid else None
    return (Outcome.decode(stored) if stored else None) or (observed.outcome_of(pod) if pod else None)


def _was_preempted(seen: Observation, draft: Draft) -> bool:
    attempt, workload = draft.status.open_attempt, seen.workload
    if attempt is None or workload is None or not observed.is_queued(workload):
        return False
    # The rest is for a suspension that came and went unseen.
    listed = {each.pod_uid for each in draft.status.attempts or ()}
    replaced = any(observed.is_leader(pod) and uid_of(pod) not in listed for pod in seen.pods)
    lives = any(uid_of(pod) == attempt.pod_uid and not is_deleting(pod) for pod in seen.pods)
    resumed_since = attempt.start_time and observed.resumed_at(workload) > parse_time(attempt.start_time)
    return observed.is_suspended(workload) or (not lives and bool(replaced or resumed_since))


def _is_over(
    seen: Observation, draft: Draft, pod: Object | None, outcome: Outcome | None, stop: Ending | None
) -> bool:
    if draft.status.open_attempt is None:  # no pod yet, or one that came and went unseen
        return bool(stop or (seen.workload and observed.has_ended(seen.workload)))
    if outcome or pod is None or pod not in seen.pods:
        return True
    if not observed.is_running(pod):
        has_ended = observed.pod_has_ended(pod) or observed.runner_state(pod, "terminated")
        return bool(stop or has_ended or is_deleting(pod))
    # The runner is writing down what it measured. Wait, but not for ever.
    if is_deleting(pod):
        return draft.has_passed(parse_time(pod["metadata"]["deletionTimestamp"]) + SILENT_NODE_SECONDS)
    if stopped := draft.status.stop:
        grace = grace_seconds(seen.job.stored["spec"])
        return draft.has_passed(parse_time(stopped.time) + grace + SILENT_NODE_SECONDS)
    return False


def _show_progress(
    seen: Observation, workload: Object, draft: Draft, leader: Object | None, patience: float
) -> Ending | None:
    status = draft.status
    if observed.is_queued(workload) and observed.is_suspended(workload):
        status.phase, status.admission_time = "Queued", None
        return draft.hold(None if observed.names_a_queue(workload) else NO_QUEUE)
    if status.admission_time is None:
        # Kubernetes' own time, to the second, counts if the admission came while no manager was watching.
        queued = (status.attempts and status.attempts[-1].end_time) or status.start_time
        resumed = observed.resumed_at(workload)
        admitted = min(draft.now, resumed + 1) if queued and resumed >= parse_time(queued) else draft.now
        status.admission_time = format_time(admitted, micro=True)

    assert status.workload
    pods = [pod for pod in seen.pods if not is_deleting(pod) or pod is leader]
    worker_pods, per_pod = status.workload.worker_pods, status.workload.workers_per_pod
    with_workers = [pod for pod in pods if not (worker_pods and observed.is_leader(pod))]
    ready, total = len(list(filter(observed.is_running, with_workers))), worker_pods or 1
    if pods:
        status.workers = Workers(
            ready=ready * per_pod, total=total * per_pod, ready_pods=ready, total_pods=total
        )
    if leader and observed.is_running(leader) and ready >= total:
        status.phase = "Running"
        draft.condition("WorkersReady", True, "Ready")
        draft.condition("BenchmarkRunning", True, "Running")
    elif status.phase != "Running" or leader is None:
        status.phase = "Initializing" if any(map(observed.is_scheduled, pods)) else "Pending"
    if status.phase == "Running":
        return draft.hold(None)
    return draft.hold(find_obstacle(pods, worker_pods + 1, seen.warnings, patience))


def _conclude(
    seen: Observation, draft: Draft, outcome: Outcome | None, ending: Ending | None
) -> Ending | Action | None:
    """With no `ending`, the run was measured whole and its figures decide."""
    spec, status, retry = seen.job.spec, draft.status, (draft.status.retries or 0) + 1
    if ending and ending.reason in RETRIED and retry <= spec.retries and not spec.cancel:
        draft.start_over(ending.reason)
        status.phase, status.retries, status.workload, status.stop = "Pending", retry, None, None
        draft.events.append(
            Event("Retrying", f"retry {retry} of {spec.retries}: {ending.message}", warning=True)
        )
        return None

    thresholds, run = parse(Thresholds, spec.thresholds or {}), Run.from_status(status.to_json())
    if outcome:
        known = list(run.findings)  # once the run is at its gate, those about the server too
        if outcome.summary and seen.job.state is not State.GATING:
            if status.server and seen.sighting is None:
                return Action.LOOK_UP
            known += record_server(seen, draft, outcome.served)
            note_what_was_not_read(draft, outcome.activity)
        run = measured_run(outcome, thresholds, known, status.server)
        _record_conditions(draft, outcome, run)
    draft.record_figures(replace(run, partial=ending is not None))
    if ending is None:
        assert outcome
        ending = verdict(run, outcome, thresholds)
    if ending.phase == "Failed" and outcome and outcome.commonest_error not in ending.message:
        ending = Ending(ending.reason, f"{ending.message}; the commonest error was {outcome.commonest_error}")
    if ending.phase == "Completed" and thresholds.baseline:
        return ending
    draft.finish(ending)
    return None


def _record_conditions(draft: Draft, outcome: Outcome, run: Run) -> None:
    if run.summary:
        found = run.findings
        draft.status.validity = [job_status.Finding(reason=f.reason, message=f.message) for f in found]
        messages = "; ".join(each.message for each in found)
        draft.condition("Valid", not found, found[0].reason if found else "NoFindings", messages)
    elif outcome.reason in ENDED_BEFORE_LOAD:
        draft.status.validity = draft.status.shared_with = None
    if outcome.reason == Reason.CONFIG_REJECTED:
        draft.condition("ConfigValid", False, outcome.reason, outcome.message)
    if outcome.reason == Reason.ENDPOINT_UNREACHABLE:
        draft.condition("EndpointReachable", False, outcome.reason, outcome.message)
    elif outcome.summary.succeeded:
        draft.condition("EndpointReachable", True, "Answered")
    if outcome.storage_error:
        draft.condition("ResultsAvailable", False, "NotStored", outcome.storage_error)
    elif draft.status.condition("ResultsAvailable"):  # set at launch, where there is a store
        draft.condition("ResultsAvailable", True, "Stored")


def note_late_results(draft: Draft) -> None:
    """For a job that ended with no word from its runner: its uploads are kept, and more may yet arrive."""
    shown, results = draft.status.condition("ResultsAvailable"), draft.status.results
    if shown is None or shown.reason not in ("NotYet", "NothingStored", "Incomplete"):
        return
    if results is None:
        draft.condition("ResultsAvailable", False, "NothingStored", "no pod got as far as opening a run")
    elif results.committed:
        draft.condition("ResultsAvailable", True, "Stored")
    else:
        draft.condition(
            "ResultsAvailable", True, "Incomplete", "the records that arrived during the run are kept"
        )

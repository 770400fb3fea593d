"""Decides the status of a job that has a workload."""

from dataclasses import replace

from aiperf_operator.api.base import parse
from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.controllers.job.diagnosis import EVICTED, explain_end, find_obstacle
from aiperf_operator.controllers.job.observer import Observation
from aiperf_operator.controllers.job.status import CANCELLED, Draft, Ending, Event, requested_stop
from aiperf_operator.controllers.job.verdict import measured_run, verdict
from aiperf_operator.model.findings import Finding, Flaw
from aiperf_operator.model.run import Run
from aiperf_operator.workload import observed
from aiperf_operator.workload.pod import grace_seconds
from aiperf_runner.outcome import Outcome, Reason
from controller_runtime import Key, Object
from controller_runtime.meta import find_condition, format_time, is_deleting, key_of, parse_time, uid_of

PREEMPTED = "Preempted"
# Faults of the cluster, which say nothing about the server or the spec.
RETRIED = (EVICTED, Reason.WORKER_LOST)
# Beyond the pod's grace period, for a node that never reports back.
SILENT_NODE_SECONDS = 30


def follow(seen: Observation, draft: Draft, patience: float) -> None:
    """`patience` is how long a pod may stay blocked."""
    pod = _leader(seen, draft)
    outcome = _outcome(pod, draft)
    if outcome and outcome.reason == Reason.FINISHED:
        _conclude(seen, draft, outcome, None)
        return
    stop = requested_stop(seen.job)
    if not stop and _was_preempted(seen, draft):
        draft.start_over(PREEMPTED)
        draft.events.append(
            Event(PREEMPTED, "Kueue suspended the run; it starts over when admitted again", warning=True)
        )
        pod, outcome = _leader(seen, draft), None

    if seen.workload is None or is_deleting(seen.workload):
        name = draft.status["workload"]["name"]
        ending: Ending | None = stop or Ending("WorkloadDeleted", f"{name} was deleted before the run ended")
    elif _is_over(seen, draft, pod, outcome, stop):
        spoke = outcome and outcome.reason != Reason.INTERRUPTED and stop != CANCELLED
        ending = Ending(outcome.reason, outcome.message) if outcome and spoke else stop or explain_end(pod)
        if ending.reason == Reason.WORKER_LOST:
            # Under cgroup v2 an OOM kill takes the worker's runner too, so only its pod can tell.
            ends = (explain_end(each) for each in seen.pods if not observed.is_leader(each))
            ending = next((each for each in ends if each.reason == Reason.OOM_KILLED), ending)
    else:
        ending = _show_progress(seen, seen.workload, draft, pod, patience)
    if ending:
        _conclude(seen, draft, outcome, ending)


def _leader(seen: Observation, draft: Draft) -> Object | None:
    """The present attempt's leader pod. A pod that is new to us begins an attempt."""
    known = {uid_of(pod): pod for pod in seen.departed + seen.pods if observed.is_leader(pod)}
    if draft.open_attempt() is None:
        listed = {attempt["podUID"] for attempt in draft.status.get("attempts", ())}
        for pod in sorted(known.values(), key=observed.created_at):
            if uid_of(pod) not in listed:
                started = pod["metadata"]["creationTimestamp"]
                draft.begin_attempt(
                    {"podName": key_of(pod).name, "podUID": uid_of(pod), "startTime": started}
                )
                break
        else:  # a pod that finished and went while no manager was watching has left its results
            results = draft.status.get("results", {})
            stored = Outcome.decode(results.get("outcome", ""))
            if stored and stored.reason == Reason.FINISHED and results["runId"] not in listed:
                draft.begin_attempt({"podUID": results["runId"]})
    attempt = draft.open_attempt()
    return known.get(attempt["podUID"]) if attempt else None


def _outcome(pod: Object | None, draft: Draft) -> Outcome | None:
    """Through the results service, or else from the pod: either may be the only one that is left."""
    attempt, results = draft.open_attempt(), draft.status.get("results", {})
    stored = results.get("outcome", "") if attempt and results.get("runId") == attempt["podUID"] else ""
    return Outcome.decode(stored) or (observed.outcome_of(pod) if pod else None)


def _was_preempted(seen: Observation, draft: Draft) -> bool:
    attempt, workload = draft.open_attempt(), seen.workload
    if attempt is None or workload is None or not observed.is_queued(workload):
        return False
    # The last two are for a suspension that came and went unseen.
    replaced = {uid_of(pod) for pod in seen.pods if observed.is_leader(pod)} - {
        each["podUID"] for each in draft.status["attempts"]
    }
    lives = any(uid_of(pod) == attempt["podUID"] and not is_deleting(pod) for pod in seen.pods)
    resumed_since = (observed.resumed_at(workload) or 0) > parse_time(attempt["startTime"])
    return observed.is_suspended(workload) or (not lives and (bool(replaced) or resumed_since))


def _is_over(
    seen: Observation, draft: Draft, pod: Object | None, outcome: Outcome | None, stop: Ending | None
) -> bool:
    if draft.open_attempt() is None:  # no pod yet, or one that came and went unseen
        return bool(stop or (seen.workload and observed.has_ended(seen.workload)))
    if outcome or pod is None or pod not in seen.pods:
        return True
    if not observed.is_running(pod):
        return bool(
            stop
            or observed.pod_has_ended(pod)
            or observed.runner_state(pod, "terminated")
            or is_deleting(pod)
        )
    # The runner is writing down what it measured. Wait, but not for ever.
    if is_deleting(pod):
        return draft.has_passed(parse_time(pod["metadata"]["deletionTimestamp"]) + SILENT_NODE_SECONDS)
    if stopped := draft.status.get("stop"):
        return draft.has_passed(
            parse_time(stopped["time"]) + grace_seconds(seen.job["spec"]) + SILENT_NODE_SECONDS
        )
    return False


def _show_progress(
    seen: Observation, workload: Object, draft: Draft, leader: Object | None, patience: float
) -> Ending | None:
    status = draft.status
    if observed.is_queued(workload) and observed.is_suspended(workload):
        status["phase"] = "Queued"
        draft.drop("admissionTime", "startupIssue")
        return None
    # Kubernetes' own time, to the second, counts if the admission came while no manager was watching.
    resumed = observed.resumed_at(workload)
    fresh = resumed and resumed >= parse_time(
        status.get("attempts", [{}])[-1].get("endTime") or status["startTime"]
    )
    admitted = min(draft.now, resumed + 1) if resumed and fresh else draft.now
    status.setdefault("admissionTime", format_time(admitted, micro=True))

    pods = [pod for pod in seen.pods if not is_deleting(pod) or pod is leader]
    worker_pods, per_pod = status["workload"]["workerPods"], status["workload"]["workersPerPod"]
    ready_pods = sum(
        observed.is_running(pod) for pod in pods if not (worker_pods and observed.is_leader(pod))
    )
    total_pods = worker_pods or 1
    running = leader is not None and observed.is_running(leader) and ready_pods >= total_pods
    if running or status["phase"] != "Running" or leader is None:
        status["phase"] = (
            "Running" if running else "Initializing" if any(map(observed.is_scheduled, pods)) else "Pending"
        )
    if pods:
        status["workers"] = {
            "ready": ready_pods * per_pod,
            "total": total_pods * per_pod,
            "readyPods": ready_pods,
            "totalPods": total_pods,
        }
    if running:
        draft.condition("WorkersReady", True, "Ready")
        draft.condition("BenchmarkRunning", True, "Running")
        if seen.rivals and "validity" not in status:
            status["validity"] = [_shared_endpoint(key_of(seen.job), seen.rivals[0]).to_json()]
    if status["phase"] == "Running":
        return draft.hold(None)
    return draft.hold(find_obstacle(pods, worker_pods + 1, seen.warnings, patience))


def _shared_endpoint(job: Key, rival: Key) -> Finding:
    # A name from another namespace is not this user's to see.
    other = f"the job {rival.name}" if rival.namespace == job.namespace else "a job in another namespace"
    return Finding(
        Flaw.SHARED_ENDPOINT, f"{other} ran against the same endpoint at the same time; run one at a time"
    )


def _conclude(seen: Observation, draft: Draft, outcome: Outcome | None, ending: Ending | None) -> None:
    """With no `ending`, the run was measured whole and its figures decide."""
    spec, status = seen.job["spec"], draft.status
    allowed = (spec.get("failurePolicy") or {}).get("retries", 0)
    if ending and ending.reason in RETRIED and status.get("retries", 0) < allowed and not spec.get("cancel"):
        draft.start_over(ending.reason)
        draft.drop("workload", "stop")
        status |= {"phase": "Pending", "retries": status.get("retries", 0) + 1}
        draft.events.append(
            Event("Retrying", f"retry {status['retries']} of {allowed}: {ending.message}", warning=True)
        )
        return

    if outcome:
        thresholds = parse(Thresholds, spec.get("thresholds") or {})
        shared = Run.from_status(status).finding(Flaw.SHARED_ENDPOINT)
        run = replace(
            measured_run(outcome, thresholds, [shared] if shared else []), partial=ending is not None
        )
        draft.record_figures(run)
        if run.summary:
            found = run.findings
            status["validity"] = [each.to_json() for each in found]
            messages = "; ".join(each.message for each in found)
            draft.condition("Valid", not found, found[0].reason if found else "NoFindings", messages)
        ending = ending or verdict(run, outcome, thresholds)
        _record_conditions(draft, outcome)
    else:
        draft.record_figures(replace(Run.from_status(status), partial=True))
    assert ending is not None
    if (
        outcome
        and outcome.commonest_error
        and ending.phase == "Failed"
        and outcome.commonest_error not in ending.message
    ):
        ending = Ending(ending.reason, f"{ending.message}; the commonest error was {outcome.commonest_error}")
    if ending.phase == "Completed" and (spec.get("thresholds") or {}).get("baseline"):
        draft.passed_so_far = ending
    else:
        draft.finish(ending)


def _record_conditions(draft: Draft, outcome: Outcome) -> None:
    if outcome.reason == Reason.CONFIG_REJECTED:
        draft.condition("ConfigValid", False, outcome.reason, outcome.message)
    if outcome.reason == Reason.ENDPOINT_UNREACHABLE:
        draft.condition("EndpointReachable", False, outcome.reason, outcome.message)
    elif outcome.summary.succeeded:
        draft.condition("EndpointReachable", True, "Answered")
    if outcome.storage_error:
        draft.condition("ResultsAvailable", False, "NotStored", outcome.storage_error)
    elif find_condition(draft.status, "ResultsAvailable"):  # set at launch, where there is a store
        draft.condition("ResultsAvailable", True, "Stored")


def note_late_results(draft: Draft) -> None:
    """For a job that ended with no word from its runner: its uploads are kept, and more may yet arrive."""
    shown = (find_condition(draft.status, "ResultsAvailable") or {}).get("reason")
    if shown not in ("NotYet", "NothingStored", "Incomplete"):
        return
    if (results := draft.status.get("results")) is None:
        draft.condition("ResultsAvailable", False, "NothingStored", "no pod got as far as opening a run")
    elif results.get("committed"):
        draft.condition("ResultsAvailable", True, "Stored")
    else:
        draft.condition(
            "ResultsAvailable", True, "Incomplete", "the records that arrived during the run are kept"
        )

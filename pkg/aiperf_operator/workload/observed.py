"""Reads a workload and its pods, as a Job or as a JobSet. The transforms keep just what is read."""

from collections.abc import Iterable

from aiperf_operator.api import names
from aiperf_operator.workload.pod import CONTAINER
from aiperf_operator.workload.render import WORKERS_JOB
from aiperf_runner.outcome import Outcome
from controller_runtime import Object
from controller_runtime.meta import (
    annotations_of,
    condition_is_true,
    find_condition,
    is_deleting,
    labels_of,
    parse_time,
    pick,
    status_of,
)

HELD_ANNOTATION = f"{names.GROUP}/held-by-kueue"  # on a workload that named no queue
_INDEX = "batch.kubernetes.io/job-completion-index"
_REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
_METADATA = ("namespace", "name", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")
_LABELS = (names.JOB_ID_LABEL, names.JOB_UID_LABEL, names.WORKLOAD_LABEL, names.QUEUE_LABEL, _REPLICATED_JOB)
_ANNOTATIONS = (names.RELEASED_ANNOTATION, names.SPEC_HASH_ANNOTATION, HELD_ANNOTATION, _INDEX)
_CONDITION = ("type", "status", "reason", "message", "lastTransitionTime")


def slim_workload(workload: Object) -> Object:
    status = status_of(workload)
    return {
        "metadata": _slim_metadata(workload),
        "spec": pick(workload["spec"], "suspend", "completions"),
        "status": pick(status, "startTime", "failed", "replicatedJobsStatus") | _slim_conditions(status),
    }


def slim_pod(pod: Object) -> Object:
    status = status_of(pod)
    containers = {
        group: [pick(each, "name", "state", "imageID") for each in status[group]]
        for group in ("initContainerStatuses", "containerStatuses")
        if group in status
    }
    return {
        "metadata": _slim_metadata(pod),
        "spec": pick(pod["spec"], "nodeName", "activeDeadlineSeconds"),
        "status": pick(status, "phase", "reason", "message") | _slim_conditions(status) | containers,
    }


def _slim_metadata(obj: Object) -> Object:
    return pick(obj["metadata"], *_METADATA) | {
        "labels": pick(labels_of(obj), *_LABELS),
        "annotations": pick(annotations_of(obj), *_ANNOTATIONS),
    }


def _slim_conditions(status: Object) -> Object:
    return {"conditions": [pick(each, *_CONDITION) for each in status.get("conditions") or ()]}


def created_at(obj: Object) -> float:
    return parse_time(obj["metadata"]["creationTimestamp"])


def spec_hash(workload: Object) -> str:
    return annotations_of(workload).get(names.SPEC_HASH_ANNOTATION, "")


def pods_of(workload_name: str, pods: Iterable[Object]) -> list[Object]:
    return [pod for pod in pods if labels_of(pod).get(names.WORKLOAD_LABEL) == workload_name]


def is_released(workload: Object) -> bool:
    return names.RELEASED_ANNOTATION in annotations_of(workload)


def is_queued(workload: Object) -> bool:
    return names_a_queue(workload) or HELD_ANNOTATION in annotations_of(workload)


def names_a_queue(workload: Object) -> bool:
    """Kueue's webhook adds the label itself where the namespace has a default queue."""
    return names.QUEUE_LABEL in labels_of(workload)


def is_suspended(workload: Object) -> bool:
    return bool(workload["spec"].get("suspend"))


def resumed_at(workload: Object) -> float:
    """When its controller last saw it leave suspension; 0 if never."""
    suspension = find_condition(status_of(workload), "Suspended")
    resumed = suspension.get("lastTransitionTime") if suspension and suspension["status"] == "False" else None
    return max(map(parse_time, filter(None, (resumed, status_of(workload).get("startTime")))), default=0)


def has_ended(workload: Object) -> bool:
    return any(condition_is_true(status_of(workload), each) for each in ("Complete", "Completed", "Failed"))


def has_failed_pods(workload: Object) -> bool:
    """Pods that a suspension removed do not count."""
    status = status_of(workload)
    return any(each.get("failed") for each in (status, *status.get("replicatedJobsStatus", ())))


def is_leader(pod: Object) -> bool:
    return annotations_of(pod).get(_INDEX, "0") == "0" and labels_of(pod).get(_REPLICATED_JOB) != WORKERS_JOB


def is_scheduled(pod: Object) -> bool:
    return bool(pod["spec"].get("nodeName"))


def pod_has_ended(pod: Object) -> bool:
    return status_of(pod).get("phase") in ("Succeeded", "Failed")


def can_be_stopped(pod: Object) -> bool:
    is_going = pod_has_ended(pod) or is_deleting(pod) or pod["spec"].get("activeDeadlineSeconds") == 1
    return is_scheduled(pod) and not is_going


def has_failed(pod: Object) -> bool:
    """A sidecar keeps a pod Running after its runner has given up."""
    exit_code = (runner_state(pod, "terminated") or {}).get("exitCode")
    return bool(exit_code) or status_of(pod).get("phase") == "Failed"


def runner_status(pod: Object) -> Object:
    return next(
        (each for each in status_of(pod).get("containerStatuses", ()) if each["name"] == CONTAINER), {}
    )


def runner_state(pod: Object, state: str) -> Object | None:
    """`state` is waiting, running or terminated."""
    found: Object | None = runner_status(pod).get("state", {}).get(state)
    return found


def is_running(pod: Object) -> bool:
    return runner_state(pod, "running") is not None and not pod_has_ended(pod)


def outcome_of(pod: Object) -> Outcome | None:
    return Outcome.decode((runner_state(pod, "terminated") or {}).get("message", ""))

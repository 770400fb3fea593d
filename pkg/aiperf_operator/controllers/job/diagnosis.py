"""Why a launch was refused, why a pod has not started, or why it ended without a word from the runner."""

import re
from collections.abc import Iterator, Sequence

from aiperf_operator.api.errors import SpecError
from aiperf_operator.controllers.job.launch import NameTaken
from aiperf_operator.controllers.job.status import INVALID_SPEC, Action, Ending, Obstacle
from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.service.client import ResultsUnavailable
from aiperf_operator.workload import observed
from aiperf_runner.outcome import Reason
from controller_runtime import Object
from controller_runtime.errors import BadRequest, Invalid, KubernetesError, TooLarge
from controller_runtime.meta import condition_is_true, find_condition, is_deleting, key_of, status_of, uid_of

EVICTED = "Evicted"
# Attaching a disk or a network can fail for some minutes and then work.
SLOW_FACTOR = 7
INTERNAL_ERROR = "InternalError"
NO_QUEUE = Obstacle(
    "NoQueue",
    "Kueue holds every workload in this namespace, and admits none without a queue; apply the job again "
    "with scheduling.queueName, or after creating a LocalQueue named default",
    "SchedulingConstraint",
    patience=None,
)

_IMAGE = ("ImagePullFailed", "ImagePull", "check spec.image and podTemplate.imagePullSecrets")
_CONFIG = ("ContainerConfigError", "ContainerConfig", "check podTemplate")
_WAITING = {
    "ErrImagePull": _IMAGE,
    "ImagePullBackOff": _IMAGE,
    "ErrImageNeverPull": _IMAGE,
    "InvalidImageName": _IMAGE,
    "CreateContainerConfigError": _CONFIG,
    "CreateContainerError": _CONFIG,
    "CrashLoopBackOff": ("SidecarFailed", "CrashLoop", "see that container's log"),
}
_REFUSALS = (  # the first that matches; OpenShift's refusal also speaks of a ServiceAccount
    ("PodSecurity|security context constraint", "PodSecurityViolation", "remove that from podTemplate"),
    ("service ?account", "ServiceAccountMissing", "create it, or correct podTemplate.serviceAccountName"),
    ("quota", "QuotaExceeded", "raise the namespace's ResourceQuota, or set spec.resources to fit it"),
    ("", "PodRefused", "check podTemplate against the namespace's policies"),
)


def explain_error(error: Exception, action: Action, options: OperatorOptions) -> Obstacle | Ending:
    """What waiting cannot cure is an ending."""
    if isinstance(error, SpecError):
        return Ending(INVALID_SPEC, str(error))
    if isinstance(error, Invalid | BadRequest | TooLarge):
        return Ending(
            INVALID_SPEC, f"Kubernetes refused the workload; check podTemplate and resources: {error}"
        )
    if isinstance(error, ResultsUnavailable):
        effect = "no load is sent while its results could not be kept"
        if action is Action.JUDGE:
            effect = "the run cannot be compared with its baseline"
        patience = options.workload.results_wait_seconds
        return Obstacle(Reason.RESULTS_UNAVAILABLE.value, f"{effect}: {error}", "Results", patience)
    if isinstance(error, NameTaken):
        return Obstacle("NameTaken", str(error), "Workload", options.startup_grace_seconds)
    if not isinstance(error, KubernetesError | OSError):
        return explain_bug(error)
    reason = "QuotaExceeded" if "quota" in str(error) else "WorkloadRefused"
    return Obstacle(reason, str(error), "Workload", options.startup_grace_seconds)


def explain_bug(error: Exception) -> Ending:
    """Without the error's own text, which may quote another tenant's data."""
    advice = "please report this with the manager's log and the job's manifest"
    return Ending(
        INTERNAL_ERROR, f"the operator could not handle this job ({type(error).__name__}); {advice}"
    )


def find_obstacle(
    pods: list[Object], expected: int, warnings: Sequence[Object], patience: float
) -> Obstacle | None:
    """One that will fail the job comes before one that is only waited for."""
    found = [obstacle for pod in pods for obstacle in _pod_obstacles(pod, warnings, patience)]
    refusals = [each.get("message", "") for each in warnings if each["reason"] == "FailedCreate"]
    if len(pods) < expected and refusals:
        reason, advice = next(
            (r, a) for pattern, r, a in _REFUSALS if re.search(pattern, refusals[-1], re.IGNORECASE)
        )
        found.append(Obstacle(reason, f"{refusals[-1]}; {advice}", "PodCreation", patience))
    return min(
        found,
        key=lambda each: (each.patience is None, each.patience, each.pod, each.reason, each.message),
        default=None,
    )


def _pod_obstacles(pod: Object, warnings: Sequence[Object], patience: float) -> Iterator[Obstacle]:
    name, status = key_of(pod).name, status_of(pod)
    if not observed.is_scheduled(pod):
        if message := (find_condition(status, "PodScheduled") or {}).get("message"):
            if re.search(r'persistentvolumeclaim "[^"]+" not found', message):
                yield Obstacle(
                    "VolumeMissing", f"{message}; create it", "SchedulingConstraint", patience, name
                )
            else:  # an autoscaler may yet add a node
                yield Obstacle("Unschedulable", message, "SchedulingDelay", None, name)
        return
    for container in _containers(pod):
        waiting = container.get("state", {}).get("waiting", {})
        if known := _WAITING.get(waiting.get("reason")):
            (reason, category, advice), message = known, waiting.get("message", waiting["reason"])
            if category == "ContainerConfig" and re.search("secret", message, re.IGNORECASE):
                reason, advice = "SecretMissing", "create the Secret and its key in the job's namespace"
            yield Obstacle(
                reason, f"container {container['name']}: {message}; {advice}", category, patience, name
            )
    mounted = condition_is_true(status, "PodReadyToStartContainers") or any(
        each.get("imageID") for each in _containers(pod)
    )
    for warning in warnings:
        if warning["involvedObject"].get("uid") == uid_of(pod) and not mounted:
            message = warning.get("message", "")
            reason, factor, advice = "VolumeMountFailed", SLOW_FACTOR, "check podTemplate.volumes"
            if warning["reason"] == "FailedCreatePodSandBox":
                reason = "PodSandboxFailed"
                advice = "check the node's network plugin and podTemplate.runtimeClassName"
            elif warning["reason"] == "FailedMount" and re.search(r"not found|non-existent", message):
                reason, factor = "VolumeMissing", 1
            yield Obstacle(reason, f"{message}; {advice}", "ContainerConfig", patience * factor, name)


def explain_end(pod: Object | None) -> Ending:
    """For a pod that is gone or has ended, and that we did not stop."""
    if pod is None:
        return Ending(EVICTED, "the pod was deleted before the run ended")
    name, status = key_of(pod).name, status_of(pod)
    ended, outcome = observed.runner_state(pod, "terminated") or {}, observed.outcome_of(pod)
    if outcome and outcome.reason not in (Reason.INTERRUPTED, Reason.FINISHED):
        return Ending(outcome.reason, outcome.message)
    if ended.get("reason") == "OOMKilled":
        return Ending(
            Reason.OOM_KILLED.value, f"pod {name} ran out of memory; raise spec.resources.limits.memory"
        )
    disruption = find_condition(status, "DisruptionTarget")
    if disruption or status.get("reason") or is_deleting(pod):
        cause = status.get("message") or (disruption or {}).get("message") or "it was deleted"
        advice = "failurePolicy.retries reruns such a job"
        return Ending(EVICTED, f"pod {name} was stopped before the run ended: {cause}; {advice}")
    for container in _containers(pod):
        end = container.get("state", {}).get("terminated", {})
        if end.get("exitCode") and container is not observed.runner_status(pod) and not ended:
            cause = f"init container {container['name']} exited with code {end['exitCode']}; see its log"
            return Ending("InitContainerFailed", cause)
    if ended.get("reason") == "StartError":
        cause = f"{ended.get('message', '')}; spec.image needs `python` and `aiperf` on its PATH"
        return Ending(Reason.ENGINE_UNSUPPORTED.value, cause)
    code = ended.get("exitCode")
    return Ending("PodFailed", f"pod {name} ended with code {code} and reported no outcome; see its log")


def explain_lost_worker(workload: Object, pods: list[Object]) -> Ending | None:
    """The leader notices a lost worker by itself, unless the worker never got as far as joining."""
    leader_waits = any(
        not (observed.has_failed(pod) or observed.pod_has_ended(pod) or is_deleting(pod))
        for pod in filter(observed.is_leader, pods)
    )
    failed = [pod for pod in pods if observed.has_failed(pod)]
    # A pod that is being deleted may be Kueue's doing, which only the workload's own count tells apart.
    any_lost = observed.has_failed_pods(workload) or not all(map(is_deleting, failed))
    if not (leader_waits and any_lost):
        return None
    lost = explain_end(next(iter(failed), None))
    reason = Reason.WORKER_LOST.value if lost.reason == EVICTED else lost.reason
    return Ending(reason, f"a worker pod was lost: {lost.message}")


def _containers(pod: Object) -> list[Object]:
    status = status_of(pod)
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]

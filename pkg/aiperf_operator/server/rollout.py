"""Whether a rollout is over, by the rules of `kubectl rollout status`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aiperf_operator.server.pods import Pod
from controller_runtime import Kind, Object
from controller_runtime.meta import find_condition, key_of, status_of


@dataclass(frozen=True)
class Unfinished:
    message: str
    has_failed: bool = False


def _of_deployment(deployment: Object) -> Unfinished | None:
    name, status = f"the Deployment {key_of(deployment).name}", status_of(deployment)
    wanted, updated = deployment["spec"]["replicas"], status.get("updatedReplicas", 0)
    progressing = find_condition(status, "Progressing") or {}
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return Unfinished(f"{name} has passed its progressDeadlineSeconds", has_failed=True)
    if updated < wanted:
        paused = ", and is paused" if deployment["spec"].get("paused") else ""
        return Unfinished(f"{name} has updated {updated} of {wanted} replicas{paused}")
    if (available := status.get("availableReplicas", 0)) < updated:
        return Unfinished(f"{name} has {available} of {updated} replicas available")
    if (old := status.get("replicas", 0) - updated) > 0:
        return Unfinished(f"{name} has yet to replace {old} of its old replicas")
    return None


def _of_stateful_set(stateful_set: Object) -> Unfinished | None:
    name, spec, status = (
        f"the StatefulSet {key_of(stateful_set).name}",
        stateful_set["spec"],
        status_of(stateful_set),
    )
    strategy = spec["updateStrategy"]
    wanted = spec["replicas"] - strategy.get("rollingUpdate", {}).get("partition", 0)
    if strategy["type"] == "RollingUpdate" and (updated := status.get("updatedReplicas", 0)) < wanted:
        return Unfinished(f"{name} has updated {updated} of {wanted} replicas")
    if (ready := status.get("readyReplicas", 0)) < spec["replicas"]:
        return Unfinished(f"{name} has {ready} of {spec['replicas']} replicas ready")
    return None


# The kinds whose own status is read. Any other is judged by its pods.
RULES: dict[Kind, Callable[[Object], Unfinished | None]] = {
    Kind("apps/v1", "Deployment", "deployments"): _of_deployment,
    Kind("apps/v1", "StatefulSet", "statefulsets"): _of_stateful_set,
}


def rollout_of_workload(kind: Kind, workload: Object) -> Unfinished | None:
    if status_of(workload).get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return Unfinished(f"the {kind.kind} {key_of(workload).name} has yet to act on its new spec")
    return RULES[kind](workload)


def rollout_of_pods(pods: Sequence[Pod]) -> Unfinished | None:
    """Of one workload's pods."""
    staying = [pod for pod in pods if pod.left_at is None and not pod.has_ended]
    kind, name = pods[0].workload
    if (ready := sum(pod.ready_since is not None for pod in staying)) < len(staying):
        return Unfinished(f"the {kind} {name} has {ready} of {len(staying)} pods ready")
    if len({pod.revision for pod in staying}) > 1:
        return Unfinished(f"the {kind} {name} has both old and new pods")
    return None

"""Sets the server at a run's end against the server at its launch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from aiperf_operator.analysis.server_changes import server_changes, what_changed
from aiperf_operator.api.server import ServerPod
from aiperf_operator.model.findings import Finding, Flaw
from aiperf_operator.model.server import Server, with_notes
from aiperf_operator.server.pods import MAX_PODS_LISTED, Pod, describe, serving
from aiperf_operator.server.rollout import Unfinished
from aiperf_runner.outcome import Served
from controller_runtime.meta import parse_time

CLOCK_SKEW_SECONDS = 2  # between nodes; Kubernetes' times are also cut to the second


@dataclass(frozen=True)
class Sighting:
    """What one lookup found."""

    server: Server | None = None
    pods: Sequence[Pod] = ()
    was_read: bool = False  # so that no pods means that there are none
    unfinished: Unfinished | None = None  # what `waitForRollout` waits for


@dataclass(frozen=True)
class Review:
    server: Server | None
    findings: list[Finding] = field(default_factory=list)
    was_resized: bool = False  # the launch's count of replicas did not hold for the run


def review(launch: Server | None, now: Sighting, served: Served) -> Review:
    """A job can wait for hours in a queue, so what changed is placed by its own time: in the run, or not."""
    if not now.was_read:
        was_known = launch and launch.replicas is not None
        note = "the server could not be read when the run ended, so a restart or a rollout may be missed"
        return Review(_as_told(with_notes(launch, note) if was_known else launch, served))
    known = {pod.uid: pod for pod in (launch.pods if launch else None) or ()}
    ready = serving(now.pods)
    # Past the cap, a pod that is not listed may have been there all along.
    is_cut = len(known) == MAX_PODS_LISTED
    joined = [pod.ready_since or 0 for pod in ready if pod.uid not in known]
    early = 0 if is_cut else sum(since < served.first_request_at for since in joined)
    late = sum(since > served.last_answer_at for since in joined)
    came = sum(served.first_request_at <= since <= served.last_answer_at for since in joined)
    stayed = {p.uid for p in now.pods if not p.has_ended and (p.left_at or 1e99) > served.last_answer_at}
    # A pod that is gone has left no time. One that was replaced outside the run is taken to have left then.
    went = max(len(known.keys() - stayed) - early - late, 0)

    ran = now.server if now.server and (early or not known) else launch
    findings = list(filter(None, [_change(launch, now, came, went) if came or went else None]))
    crashes = [(pod, count) for pod in now.pods if (count := _restarts(pod, known.get(pod.uid), served))]
    if crashes:
        findings.append(_restarted(crashes))
    ran = ran and ran.model_copy(update={"restarts": sum(count for _, count in crashes)})
    was_resized = bool(came or went) or _size(ran) != _size(launch)
    return Review(_as_told(ran, served), findings, was_resized)


def _size(server: Server | None) -> tuple[int | None, int | None]:
    return (server.replicas, server.gpus) if server else (None, None)


def _as_told(server: Server | None, served: Served) -> Server | None:
    told = {name: text for name, text in (("engine", served.engine), ("version", served.version)) if text}
    return (server or Server()).model_copy(update=told) if told else server


def _change(launch: Server | None, now: Sighting, came: int, went: int) -> Finding:
    ready = serving(now.pods)
    revisions = {pod.revision for pod in ready if launch and launch.workload_is(*pod.workload)}
    if launch and launch.replicas and revisions - {launch.revision or ""}:
        new = describe([pod for pod in ready if pod.revision != (launch.revision or "")])
        changes = [each for each in server_changes(launch, new) if each.setting != "replicas"]
        return Finding(
            Flaw.SERVER_ROLLED_OUT.value,
            f"the {launch.workload} was rolled out during the run"
            f"{f' ({what_changed(changes)})' if changes else ''}, so the figures mix two servers; "
            "run it again, with spec.server.waitForRollout if it follows a deploy",
        )
    return Finding(
        Flaw.REPLICAS_CHANGED.value,
        f"{came} of the server's pods came and {went} went during the run, which left {len(ready)} ready; "
        "unless scaling is what you measure, fix the number of replicas, and set spec.server.waitForRollout",
    )


def _last_end(pod: Pod) -> dict[str, str]:
    status = pod.container_status
    return status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated") or {}


def _restarts(pod: Pod, before: ServerPod | None, served: Served) -> int:
    """The kubelet counts a restart once the container starts again, and keeps only the last one's time."""
    counted = pod.restarts - before.restarts if before else 0
    if pod.left_at is not None or not (ended := _last_end(pod).get("finishedAt")):
        return counted
    if parse_time(ended) < served.first_request_at - CLOCK_SKEW_SECONDS:
        return 0
    is_in_run = parse_time(ended) <= served.last_answer_at + CLOCK_SKEW_SECONDS
    return max(counted, 1) if is_in_run else max(counted - 1, 0)


def _restarted(crashes: list[tuple[Pod, int]]) -> Finding:
    (pod, _), total = crashes[0], sum(count for _, count in crashes)
    cause = f" ({reason})" if (reason := _last_end(pod).get("reason")) else ""
    return Finding(
        Flaw.SERVER_RESTARTED.value,
        f"the server restarted {'once' if total == 1 else f'{total} times'} during the run{cause}; "
        f"see `kubectl logs --previous -n {pod.stored['metadata']['namespace']} {pod.name}`",
    )

"""What a copy's Job and pod mean for the ledger. No I/O."""

from dataclasses import dataclass, field

from aiperf_operator.api.tuning import TunedServerSpec
from aiperf_operator.model.tuning import Fate
from aiperf_operator.server.copy import LEASE_SECONDS
from aiperf_operator.server.copy_health import (
    STUCK_SECONDS,
    Trouble,
    address_of,
    placed_at,
    stuck_on,
    trouble_of,
)
from aiperf_operator.sweep.ledger import CopyPlaced, CopyReady, TuningEntry
from aiperf_operator.sweep.tune.studies import Study
from controller_runtime.meta import Object, find_condition, parse_time, status_of, uid_of


@dataclass(frozen=True)
class SeenCopy:
    job: Object | None
    pod: Object | None
    refusal: str = ""  # the latest reason why its pod, or its Job, could not be created


@dataclass
class CopyNews:
    entries: list[TuningEntry] = field(default_factory=list)
    trouble: Trouble | None = None  # which ends the study
    waits_for: str = ""
    look_again_at: float | None = None


def copy_news(spec: TunedServerSpec, study: Study, seen: SeenCopy, now: float) -> CopyNews:
    assert study.created is not None
    news, pod, placed = CopyNews(), seen.pod, study.placed
    if pod and not placed and (at := placed_at(pod)) is not None:
        news.entries.append(placed := CopyPlaced(study.number, min(at, now), uid_of(pod)))
    news.trouble = trouble_of(seen.job, pod, study.created.container, had_pod=placed is not None)
    if news.trouble or study.ready:
        return news
    if pod is None:
        return waiting_for_a_pod(spec, study, seen, now)
    if address := address_of(pod):
        news.entries.append(CopyReady(study.number, now, address))
        return news
    patience, container = spec.ready_timeout_seconds, ""
    if placed is None:
        why = (find_condition(status_of(pod), "PodScheduled") or {}).get("message")
        since, cause = (
            parse_time(pod["metadata"]["creationTimestamp"]),
            f"no node took it: {why or 'no reason'}",
        )
        news.waits_for = f"a node: {why}" if why else ""
    elif stuck := stuck_on(pod):
        since, cause, patience = placed.at, stuck, min(patience, STUCK_SECONDS)
    else:
        since, cause, container = placed.at, f"it was not ready after {patience:g} s", study.created.container
    news.look_again_at = since + patience
    if now >= since + patience:
        news.trouble = Trouble(Fate.NEVER_READY, cause, container)
    return news


def waiting_for_a_pod(spec: TunedServerSpec, study: Study, seen: SeenCopy, now: float) -> CopyNews:
    """A queue or a quota may take hours, in which nothing is spent. Any other refusal will not pass."""
    is_queued = seen.job is not None and bool(seen.job["spec"].get("suspend"))
    is_refused = bool(seen.refusal) and "exceeded quota" not in seen.refusal and not is_queued
    what = "admission by Kueue" if is_queued else seen.refusal and f"admission: {seen.refusal}"
    patience = min(STUCK_SECONDS, spec.ready_timeout_seconds) if is_refused else spec.queue_timeout_seconds
    if now < (deadline := study.begun.at + patience):
        return CopyNews(waits_for=what, look_again_at=deadline)
    if is_refused:
        return CopyNews(trouble=Trouble(Fate.REFUSED, seen.refusal))
    return CopyNews(trouble=Trouble(Fate.NEVER_READY, f"it waited {patience:g} s for {what or 'its pod'}"))


def lease_for(job: Object, now: float) -> tuple[int, float | None]:
    """The deadline that the Job should have, and when to move it on. It counts from each admission."""
    if job["spec"].get("suspend") or not (started := status_of(job).get("startTime")):
        return LEASE_SECONDS, None
    age, seconds = now - parse_time(started), int(job["spec"].get("activeDeadlineSeconds") or 0)
    if not LEASE_SECONDS / 2 < seconds - age <= LEASE_SECONDS * 1.5:
        seconds = max(int(age), 0) + LEASE_SECONDS
    return seconds, now + seconds - age - LEASE_SECONDS / 2

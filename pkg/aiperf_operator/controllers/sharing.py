"""Notices jobs whose load reaches one endpoint at the same time."""

from dataclasses import dataclass

from aiperf_operator.api.job_status import AIPerfJobStatus, Finding
from aiperf_operator.model.findings import Flaw
from aiperf_runner.outcome import Reason
from controller_runtime import Key, Object
from controller_runtime.meta import find_condition, status_of, uid_of

MAX_RIVALS_LISTED = 16
ENDED_BEFORE_LOAD = (Reason.ENDPOINT_UNREACHABLE, Reason.CONFIG_REJECTED)


@dataclass(frozen=True)
class Sharing:
    job: Key
    sends_load: bool
    rivals: dict[str, Key]  # by UID, the other jobs that send load to its endpoints now
    cleared: frozenset[str]  # those of status.sharedWith that turned out to have sent none


def loaded_endpoints(job: Object) -> list[str]:
    """With no results service a pod reports nothing until it ends, so any that runs may be sending."""
    status = status_of(job)
    if status.get("phase") != "Running" or "summary" in status:
        return []
    is_silent = find_condition(status, "ResultsAvailable") is None
    return list(status.get("endpoints", ())) if is_silent or status.get("subPhase") == "profiling" else []


def uid_if_sent_no_load(job: Object) -> list[str]:
    status = status_of(job)
    sent_none = status.get("reason") in ENDED_BEFORE_LOAD and len(status.get("attempts", ())) == 1
    return [uid_of(job)] if sent_none and "summary" not in status else []


def note_sharing(status: AIPerfJobStatus, seen: Sharing, *, has_finished: bool) -> None:
    """A run can be so short that it is never seen sending. It is then held against the load at its end."""
    sends = seen.sends_load or (has_finished and status.shared_with is None)
    if not (sends or seen.cleared):
        return
    known, rivals = status.shared_with or [], seen.rivals if sends else {}
    uids = [uid for uid in dict.fromkeys([*known, *rivals]) if uid not in seen.cleared]
    status.shared_with = uids[:MAX_RIVALS_LISTED]
    if not uids:
        status.validity = None
    elif uids[:1] != known[:1]:
        message = f"{_name(seen.job, rivals.get(uids[0]))} ran against the same endpoint at the same time"
        status.validity = [Finding(reason=Flaw.SHARED_ENDPOINT, message=f"{message}; run one at a time")]


def _name(job: Key, rival: Key | None) -> str:
    if rival is None:
        return "another job"
    # A name from another namespace is not this user's to see.
    return f"the job {rival.name}" if rival.namespace == job.namespace else "a job in another namespace"

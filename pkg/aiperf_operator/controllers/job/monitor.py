"""Keeps a job's deadlines, and acts when they pass: it stops pods, and deletes spent workloads."""

from contextlib import suppress
from dataclasses import dataclass

from aiperf_operator.api.job_status import TERMINAL_PHASES, Stop
from aiperf_operator.controllers.job.diagnosis import explain_lost_worker
from aiperf_operator.controllers.job.launch import delete_support
from aiperf_operator.controllers.job.state import Job, State
from aiperf_operator.controllers.job.status import CANCELLED, Draft, Ending
from aiperf_operator.controllers.stores import BY_JOB, Stores, job_key
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.workload import observed
from aiperf_operator.workload.render import workload_name
from controller_runtime import Key, Kind, Manager, Object, Result, Rule
from controller_runtime.errors import NotFound
from controller_runtime.kinds import JOB, POD
from controller_runtime.meta import format_time, is_deleting, key_of, parse_time, status_of, uid_of

RBAC = (Rule(POD, "patch"),)

LINGER_SECONDS = 10


@dataclass(frozen=True)
class Chores:
    # Recorded first, so that the reconciler never mistakes a stopped pod for an evicted one.
    stop: Stop | None
    pods_to_stop: list[Object]
    workloads_to_delete: list[tuple[Kind, Object]]
    look_again_at: float | None


class Monitor:
    def __init__(self, manager: Manager, stores: Stores) -> None:
        self._client, self._clock, self._stores = manager.client, manager.clock, stores

    def jobs_to_check(self, child: Object) -> list[Key]:
        return [key for key in job_key(child) if (job := self._stores.jobs.get(key)) and may_have_chores(job)]

    async def reconcile(self, job: Job, stored: Object) -> Result | None:
        if is_deleting(stored) or job.state in (State.NEW, State.ENDED_ELSEWHERE):
            return None
        client, uid, stores = self._client, uid_of(stored), self._stores.workloads
        workloads = [(kind, each) for kind, store in stores.items() for each in store.by_index(BY_JOB, uid)]
        chores = decide_chores(job, workloads, self._stores.pods.by_index(BY_JOB, uid), self._clock.now())
        with suppress(NotFound):  # whatever vanished brings another reconcile
            if chores.stop:
                patch = {"status": {"stop": chores.stop.model_dump()}}
                await client.patch(AIPERF_JOB, stored, patch, lock=True, subresource="status")
            # Unlike deletion, a passed deadline leaves the pod's object, and so its log and its outcome.
            for pod in chores.pods_to_stop:
                await client.patch(POD, pod, {"spec": {"activeDeadlineSeconds": 1}})
            for kind, workload in chores.workloads_to_delete:
                one_pod = kind == JOB and workload["spec"].get("completions", 1) == 1
                await delete_support(client, uid, key_of(workload), observed.spec_hash(workload), one_pod)
                await client.delete(kind, workload)  # last: while it exists, a new manager will finish this
        return Result(chores.look_again_at and chores.look_again_at - self._clock.now())


def may_have_chores(stored: Object) -> bool:
    """Most changes are of jobs that simply run, and this spares the monitor from reading those."""
    spec, status = stored.get("spec", {}), status_of(stored)
    may_be_stopped = spec.get("cancel") or spec.get("timeoutSeconds") or status.get("stop")
    may_lose_a_worker = (status.get("workload") or {}).get("workerPods")
    may_have_leftovers = status.get("phase") in TERMINAL_PHASES or status.get("retries")
    return bool(may_be_stopped or may_lose_a_worker or may_have_leftovers)


def decide_chores(job: Job, workloads: list[tuple[Kind, Object]], pods: list[Object], now: float) -> Chores:
    draft, recorded, stop, to_stop = Draft(job, now), job.status.workload, None, []
    if recorded and job.state in (State.LAUNCHED, State.STOPPING):
        workload = next((each for _, each in workloads if uid_of(each) == recorded.uid), None)
        own_pods = observed.pods_of(recorded.name, pods)
        if not job.status.stop and (cause := _cause_to_stop(job, workload, own_pods, draft)):
            stop = Stop(reason=cause.reason, message=cause.message, time=format_time(now, micro=True))
        if stop or job.status.stop:  # workers stay until their leader has their records and dismisses them
            to_stop = [pod for pod in own_pods if observed.is_leader(pod)]
    # Once there is a verdict nothing may go on running: not a sidecar, not a pod that starts late.
    elif job.state is State.ENDED and pods and not _may_linger(pods, draft):
        to_stop = pods
    spent = [
        (kind, each)
        for kind, each in workloads
        if not is_deleting(each) and _is_spent(job, each, observed.pods_of(key_of(each).name, pods), draft)
    ]
    return Chores(stop, list(filter(observed.can_be_stopped, to_stop)), spent, draft.look_again_at)


def _cause_to_stop(job: Job, workload: Object | None, pods: list[Object], draft: Draft) -> Ending | None:
    if job.spec.cancel:  # with nothing to stop, the reconciler ends it at once
        return (
            CANCELLED if any(observed.is_running(pod) and observed.is_leader(pod) for pod in pods) else None
        )
    if workload is None or observed.is_suspended(workload):
        return None
    timeout, admitted = job.spec.timeout_seconds, job.status.admission_time
    if timeout and admitted and draft.has_passed(parse_time(admitted) + timeout):
        return Ending("TimedOut", f"the run took longer than timeoutSeconds ({timeout:g})")
    return (
        explain_lost_worker(workload, pods)
        if job.status.workload and job.status.workload.worker_pods
        else None
    )


def _has_ended_for(seconds: float, draft: Draft) -> bool:
    ended = draft.status.completion_time
    return ended is not None and draft.has_passed(parse_time(ended) + seconds)


def _may_linger(pods: list[Object], draft: Draft) -> bool:
    """Pods whose runner has had its say send no more load, and get a moment to end by themselves."""
    is_stored = draft.status.results and draft.status.results.committed
    has_reported = is_stored or any(observed.outcome_of(pod) for pod in pods if observed.is_leader(pod))
    return has_reported and not _has_ended_for(LINGER_SECONDS, draft)


def _is_spent(job: Job, workload: Object, pods: list[Object], draft: Draft) -> bool:
    recorded, name = job.status.workload, key_of(workload).name
    if recorded is None or uid_of(workload) != recorded.uid:
        # An earlier try's, or one that was made and never recorded; unless it is being launched right now.
        earlier = {workload_name(job.stored, retry) for retry in range(job.status.retries or 0)}
        return job.state is State.ENDED or name in earlier or (recorded is not None and name == recorded.name)
    if job.state is not State.ENDED:
        return False
    keep = job.spec.keep_failed_pods and job.status.phase == "Failed"
    all_placed = len(pods) > recorded.worker_pods and all(map(observed.is_scheduled, pods))
    ran = any(observed.runner_state(pod, "waiting") is None and observed.runner_status(pod) for pod in pods)
    is_settled = all_placed and not observed.is_suspended(workload) and (ran or keep)
    if not (observed.has_ended(workload) or is_settled):  # it could still start a pod
        return True
    return not keep and _has_ended_for(job.spec.ttl_seconds_after_finished, draft)

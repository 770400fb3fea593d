"""Gathers what there is to know about a job's workload."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aiperf_operator.analysis.gate.verdict import Judgement
from aiperf_operator.api import names
from aiperf_operator.api.baseline import GateStatus
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.controllers.job.state import Job
from aiperf_operator.controllers.job.status import Action, Ending, Obstacle
from aiperf_operator.controllers.sharing import Sharing, loaded_endpoints
from aiperf_operator.controllers.stores import (
    BY_JOB,
    BY_LOADED_ENDPOINT,
    BY_SUBJECT,
    SENT_NO_LOAD,
    Stores,
    job_key,
    subject_of,
)
from aiperf_operator.kinds import JOB_SET
from aiperf_operator.server.review import Sighting
from aiperf_operator.workload.observed import created_at, pods_of, slim_pod, slim_workload
from aiperf_operator.workload.render import LEADER_JOB, WORKERS_JOB, Rendering
from controller_runtime import Change, Client, Key, Kind, Object, Selection
from controller_runtime.kinds import JOB, POD
from controller_runtime.meta import key_of, labels_of, parse_time, status_of, uid_of

# Warnings name a Job, which is the workload or one of a JobSet's two.
JOB_SUFFIXES = ("", f"-{LEADER_JOB}-0", f"-{WORKERS_JOB}-0")

Comparison = tuple[Judgement, GateStatus]


@dataclass(frozen=True)
class Observation:
    job: Job
    workload: Object | None = None  # the one that status records, or that was created just now
    pods: Sequence[Object] = ()
    departed: Sequence[Object] = ()  # the last state of pods deleted while we watched
    warnings: Sequence[Object] = ()
    sharing: Sharing | None = None
    started_by_nvidia: bool = False
    # This reconcile's actions, and what came of them.
    done: frozenset[Action] = frozenset()
    rendering: Rendering | None = None
    sighting: Sighting | None = None
    comparison: Comparison | None = None
    setback: Obstacle | Ending | None = None


def workload_kind(job: Job) -> Kind:
    return JOB_SET if job.status.workload and job.status.workload.kind == JOB_SET.kind else JOB


class Observer:
    def __init__(self, client: Client, stores: Stores) -> None:
        self._client = client
        self._stores = stores
        # An evicted pod's object, with its termination message, is gone within a second.
        self._departed: dict[str, list[Object]] = defaultdict(list)  # by their job's UID
        stores.pods.subscribe(self._remember_departure)
        stores.jobs.subscribe(self._forget_departures)

    def cached(self, job: Job) -> Observation:
        if not (recorded := job.status.workload):
            return Observation(job)
        key, uid, store = (
            key_of(job.stored),
            uid_of(job.stored),
            self._stores.workloads.get(workload_kind(job)),
        )
        workload = store.get(Key(key.namespace, recorded.name)) if store else None
        workload = workload if workload and uid_of(workload) == recorded.uid else None
        pods = pods_of(recorded.name, self._stores.pods.by_index(BY_JOB, uid))
        departed = pods_of(recorded.name, self._departed.get(uid, ()))
        warnings = self._warnings(workload, pods) if workload else []
        return Observation(
            job, workload, pods, departed, warnings, self._sharing(job) if pods or departed else None
        )

    async def live(self, seen: Observation) -> Observation:
        """Caches of different kinds lag by different amounts, so no job fails on their word alone."""
        job, namespace = seen.job, key_of(seen.job.stored).namespace
        recorded = job.status.workload
        assert recorded
        selection = Selection(namespace, f"{names.JOB_UID_LABEL}={uid_of(job.stored)}")
        pods = pods_of(recorded.name, map(slim_pod, await self._client.list(POD, selection)))
        found = await self._client.find(workload_kind(job), Key(namespace, recorded.name))
        workload = slim_workload(found) if found and uid_of(found) == recorded.uid else None
        cached, present = self.cached(job), set(map(uid_of, pods))
        departed = [*cached.departed, *(pod for pod in cached.pods if uid_of(pod) not in present)]
        return replace(seen, workload=workload, pods=pods, departed=departed)

    def jobs_warned_by(self, warning: Object) -> list[Key]:
        namespace, name = subject_of(warning)
        keys = {Key(namespace, name.removesuffix(suffix)) for suffix in JOB_SUFFIXES}
        stores = (self._stores.pods, *self._stores.workloads.values())
        return [job_key(child)[0] for store in stores for key in keys if (child := store.get(key))]

    def rivals_of(self, job: Object) -> dict[str, Key]:
        endpoints, jobs = status_of(job).get("endpoints", ()), self._stores.jobs
        others = (other for each in endpoints for other in jobs.by_index(BY_LOADED_ENDPOINT, each))
        return {
            uid_of(each): key_of(each)
            for each in others
            if loaded_endpoints(each) and uid_of(each) != uid_of(job)
        }

    def _sharing(self, job: Job) -> Sharing:
        cleared = (
            uid for uid in job.status.shared_with or () if self._stores.jobs.by_index(SENT_NO_LOAD, uid)
        )
        sends_load = bool(loaded_endpoints(job.stored))
        return Sharing(key_of(job.stored), sends_load, self.rivals_of(job.stored), frozenset(cleared))

    def _warnings(self, workload: Object, pods: list[Object]) -> list[Object]:
        namespace, name = key_of(workload)
        subjects = [*(Key(namespace, name + suffix) for suffix in JOB_SUFFIXES), *map(key_of, pods)]
        return [
            warning
            for store in self._stores.warnings
            for subject in subjects
            for warning in store.by_index(BY_SUBJECT, subject)
            # Events outlive an earlier workload of the same name.
            if parse_time(warning.get("lastTimestamp") or warning["metadata"]["creationTimestamp"])
            >= created_at(workload)
        ]

    def _remember_departure(self, change: Change) -> None:
        if change.new is None and change.old is not None:
            [key] = job_key(change.old)
            job, uid = self._stores.jobs.get(key), labels_of(change.old)[names.JOB_UID_LABEL]
            if job and uid_of(job) == uid and not _has_ended(job):
                self._departed[uid].append(change.old)

    def _forget_departures(self, change: Change) -> None:
        if change.new is None or _has_ended(change.new):
            self._departed.pop(uid_of(change.objects()[0]), None)


def _has_ended(job: Object) -> bool:
    return status_of(job).get("phase") in TERMINAL_PHASES

"""Starts, watches and removes the copies of a server that a sweep measures. It has one at a time."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from aiperf_operator.api import names
from aiperf_operator.api.tuning import CopyOf
from aiperf_operator.controllers.stores import BY_SUBJECT
from aiperf_operator.controllers.sweep.copy_news import (
    CopyNews,
    SeenCopy,
    copy_news,
    lease_for,
    waiting_for_a_pod,
)
from aiperf_operator.controllers.sweep.launcher import REFUSED_RETRY_SECONDS, Blocked
from aiperf_operator.controllers.sweep.threads import in_thread
from aiperf_operator.model.tuning import Fate
from aiperf_operator.server.copy import COPY_LABEL, GRACE_SECONDS, Terms, copy_job, copy_name, copy_policy
from aiperf_operator.server.copy_health import Trouble, explained
from aiperf_operator.server.original import COPYABLE, CannotCopy, Original
from aiperf_operator.server.pods import Pod
from aiperf_operator.sweep.ledger import CopyCreated, StudyEnded, Surveyed, TuningStopped
from aiperf_operator.sweep.tune.space import Space
from aiperf_operator.sweep.tune.studies import Studies, Study
from controller_runtime import Key, Manager, Object, Rule, Store
from controller_runtime.errors import (
    AlreadyExists,
    BadRequest,
    Forbidden,
    Invalid,
    KubernetesError,
    NotFound,
    TooLarge,
)
from controller_runtime.kinds import JOB, NETWORK_POLICY, POD
from controller_runtime.meta import (
    is_controlled_by,
    is_deleting,
    key_of,
    labels_of,
    parse_time,
    pick,
    status_of,
    uid_of,
)

RBAC = (
    *(Rule(each.kind, "get") for each in COPYABLE.values()),
    Rule(JOB, "get list watch create patch delete"),
    Rule(POD, "list watch"),
    Rule(POD, "get", "log"),
    Rule(NETWORK_POLICY, "create"),
)

APPEAR_SECONDS = 30  # for a workload that was applied together with the sweep
LEAVE_SECONDS = GRACE_SECONDS + 50  # for the last copy's pod; one on a dead node would never go
LOG_LINES, LOG_BYTES, LOG_SECONDS = 400, 256 * 1024, 5
MAX_MESSAGE = 700
_BY_SWEEP = "sweep"


def sweep_of(obj: Object) -> list[Key]:
    return [Key(key_of(obj).namespace, labels_of(obj)[names.SWEEP_LABEL])]


class Copies:
    def __init__(self, manager: Manager, warnings: list[Store]) -> None:
        self._client, self._now, self._warnings = manager.client, manager.clock.now, warnings
        labels: dict[str, str | None] = dict.fromkeys((COPY_LABEL, names.SWEEP_LABEL, names.SWEEP_UID_LABEL))
        self.jobs = manager.cache.store(JOB, labels=labels, transform=_slim)
        self.pods = manager.cache.store(POD, labels=labels, transform=_slim)
        for store in (self.jobs, self.pods):
            store.add_index(_BY_SWEEP, sweep_of)

    def sweeps_warned_by(self, warning: Object) -> list[Key]:
        job = self.jobs.get(Key(key_of(warning).namespace, warning["involvedObject"].get("name", "")))
        return sweep_of(job) if job else []

    async def survey(self, sweep: Object, space: Space) -> Surveyed:
        """Raises CannotCopy and Blocked."""
        originals = {}
        for reference in space.references:
            if (original := await self._read(sweep, reference)) is None:
                missing = f"there is no {reference} in this namespace"
                if self._now() < parse_time(sweep["metadata"]["creationTimestamp"]) + APPEAR_SECONDS:
                    raise Blocked(missing, 1)
                raise CannotCopy(missing)
            originals[str(reference)] = original
        return await in_thread(space.survey, originals)

    async def news(self, sweep: Object, studies: Studies) -> CopyNews:
        """Of the current copy, whose deadline it also moves on."""
        if (study := studies.current) is None or study.created is None:
            return CopyNews()
        seen = await self._observe(sweep, study)
        news = copy_news(studies.plan.tuned.spec, study, seen, self._now())
        if news.trouble or seen.job is None:
            return await self._ended(study, news, seen.pod)
        seconds, renew_at = lease_for(seen.job, self._now())
        if seconds != seen.job["spec"].get("activeDeadlineSeconds"):
            with suppress(NotFound):
                await self._client.patch(JOB, seen.job, {"spec": {"activeDeadlineSeconds": seconds}})
        news.look_again_at = min(filter(None, (news.look_again_at, renew_at)), default=None)
        return news

    async def start(self, sweep: Object, studies: Studies, study: Study) -> CopyNews:
        """The ledger already holds the study. Creating its Job again finds the one from an earlier go."""
        await self.remove(key_of(sweep), keep=copy_name(sweep, study.number))
        if self._is_leaving(sweep, study) and self._now() < (until := study.begun.at + LEAVE_SECONDS):
            return CopyNews(look_again_at=until)
        try:
            return CopyNews([await self._create(sweep, studies, study)])
        except (CannotCopy, Invalid, BadRequest, TooLarge) as error:
            news = CopyNews(trouble=Trouble(Fate.REFUSED, str(error)))
        except Forbidden as error:
            seen = SeenCopy(None, None, str(error))
            news = waiting_for_a_pod(studies.plan.tuned.spec, study, seen, self._now())
            news.look_again_at = min(news.look_again_at or 0, self._now() + REFUSED_RETRY_SECONDS)
        return await self._ended(study, news, None)

    async def remove(self, sweep: Key, keep: str | None = None) -> None:
        """Also those of an earlier sweep of that name, and those that `--cascade=orphan` left."""
        for job in self.jobs.by_index(_BY_SWEEP, sweep):
            if key_of(job).name != keep and not is_deleting(job):
                await self._client.delete(JOB, job)

    async def _create(self, sweep: Object, studies: Studies, study: Study) -> CopyCreated | TuningStopped:
        assert studies.survey is not None
        space, scheduling = studies.plan.tuned, studies.plan.spec.scheduling
        reference = space.reference(study.setting)
        original = await self._read(sweep, reference)
        if original is None or original.digest != studies.survey.digests[str(reference)]:
            what = "deleted" if original is None else "changed"
            message = f"the {reference} was {what} during the sweep, so later copies would not compare"
            return TuningStopped("ServerChanged", message)
        spec = await in_thread(original.changed, space.change(study.setting))
        port, gpus = space.port(study.setting) or original.port(spec), Pod({"spec": spec}).gpus
        seconds = studies.gpu_seconds_left() / (gpus or 1) + GRACE_SECONDS
        terms = Terms(port, seconds, scheduling.queue_name, scheduling.priority_class)
        wanted = copy_job(sweep, study.number, original, spec, terms)
        with suppress(AlreadyExists):
            await self._client.create_unread(NETWORK_POLICY, copy_policy(sweep))
        try:
            job = await self._client.create(JOB, wanted, strict=True)  # so that a typo in a patch is refused
        except AlreadyExists:
            job = await self._client.get(JOB, key_of(wanted))
        if not is_controlled_by(job, uid_of(sweep)):
            raise CannotCopy(f"a Job named {key_of(job).name} exists, and is not this sweep's")
        patch = await in_thread(original.patch_to, spec)
        return CopyCreated(study.number, uid_of(job), original.container, port, gpus, patch)

    async def _read(self, sweep: Object, reference: CopyOf) -> Original | None:
        key = Key(key_of(sweep).namespace, reference.name)
        try:
            workload = await self._client.find(COPYABLE[reference.kind].kind, key)
        except Forbidden as error:
            raise Blocked(str(error), REFUSED_RETRY_SECONDS) from error
        return Original(reference, workload) if workload else None

    async def _observe(self, sweep: Object, study: Study) -> SeenCopy:
        assert study.created is not None
        key, uid = Key(key_of(sweep).namespace, copy_name(sweep, study.number)), study.created.uid
        job = self.jobs.get(key) or await self._client.find(JOB, key)  # the cache may be behind
        pods = [pod for pod in self.pods.by_index(_BY_SWEEP, key_of(sweep)) if is_controlled_by(pod, uid)]
        # Kueue may take a pod back and admit another. Once one has had a node, only that one is the copy.
        pods = [
            pod
            for pod in pods
            if (uid_of(pod) == study.placed.pod_uid if study.placed else not is_deleting(pod))
        ]
        warnings = (each for store in self._warnings for each in store.by_index(BY_SUBJECT, key))
        latest = max(warnings, key=lambda each: each.get("lastTimestamp") or "", default={})
        return SeenCopy(
            job if job and uid_of(job) == uid else None, next(iter(pods), None), latest.get("message", "")
        )

    def _is_leaving(self, sweep: Object, study: Study) -> bool:
        """Waiting for the last copy's pod keeps a sweep from holding two copies' GPUs."""
        pods, name = self.pods.by_index(_BY_SWEEP, key_of(sweep)), copy_name(sweep, study.number)
        return any(labels_of(pod)[COPY_LABEL] != name and not Pod(pod).has_ended for pod in pods)

    async def _ended(self, study: Study, news: CopyNews, pod: Object | None) -> CopyNews:
        if (trouble := news.trouble) is None:
            return news
        if pod and trouble.container:
            trouble = await in_thread(explained, trouble, await self._log(pod, trouble.container))
        now = self._now()
        ended = StudyEnded(
            study.number, min(trouble.at or now, now), trouble.fate, trouble.message[:MAX_MESSAGE]
        )
        return replace(news, entries=[*news.entries, ended], waits_for="", look_again_at=now)

    async def _log(self, pod: Object, container: str) -> str:
        params = {"container": container, "tailLines": str(LOG_LINES), "limitBytes": str(LOG_BYTES)}
        with suppress(KubernetesError, TimeoutError):  # the kubelet has kept the last lines
            async with asyncio.timeout(LOG_SECONDS):
                path = POD.path(*key_of(pod), "log")
                async with self._client.transport.open("GET", path, params=params) as response:
                    return (await response.read()).decode(errors="replace")
        return ""


def _slim(obj: Object) -> Object:
    """Without the containers, whose args and variables can hold credentials."""
    metadata = {
        name: value for name, value in obj["metadata"].items() if name not in ("managedFields", "annotations")
    }
    spec = pick(obj["spec"], "suspend", "activeDeadlineSeconds", "nodeName")
    return {"metadata": metadata, "spec": spec, "status": status_of(obj)}

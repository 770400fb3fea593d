"""Keeps jobs and their stored runs in step: progress and results go to status, and verdicts to the store."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import structlog

from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.model.server import server_from_json
from aiperf_operator.service.progress import Progress
from aiperf_operator.store.bucket import StoreError
from aiperf_operator.store.query import Query
from aiperf_operator.store.record import RunEntry, RunKey, RunRecord, Selector, Verdict, nearly_full
from aiperf_operator.store.runs import RunStore
from controller_runtime import Key, Manager, Object, Rule
from controller_runtime.errors import NotFound
from controller_runtime.meta import format_time, key_of, labels_of, pick, status_of, uid_of

log = structlog.get_logger()

RBAC = (Rule(AIPERF_JOB, "get list watch"), Rule(AIPERF_JOB, "patch", "status"))

STORE_RETRY_SECONDS = 3
EXPIRY_CHECK_SECONDS = 3600  # expiry is counted in days
DELETED = Verdict(phase="Cancelled", reason="Deleted", message="the job was deleted")


class JobSync:
    def __init__(self, manager: Manager, store: RunStore) -> None:
        self.jobs = manager.cache.store(AIPERF_JOB, transform=_slim_job)
        self._client = manager.client
        self._namespaces = manager.options.namespaces
        self._store = store
        self._is_behind = asyncio.Event()
        self._progress: dict[RunKey, Progress] = {}
        self._controller = manager.controller("results", self._reconcile, workers=8).for_(self.jobs)
        manager.add(self._catch_up)
        manager.add(self._expire)

    def run_changed(self, run: RunKey) -> None:
        self._controller.queue.add(Key(run.namespace, run.name))

    def report(self, run: RunKey, progress: Progress) -> None:
        self._progress[run] = progress
        # The delay bounds how often a pod can make us write, however often it reports.
        self._controller.queue.add(Key(run.namespace, run.name), after=0.5)

    async def close_deleted(self, job: Object) -> None:
        """`job` is as it last was. While we were down or behind, only the manager saw how it ended."""
        key = key_of(job)
        for run in await self._store.search(Query.of(key.namespace, "aiperfjobs", uids=[uid_of(job)])):
            is_open = run.name == key.name and run.verdict in (None, DELETED)
            if is_open and (verdict := _verdict(job, run)):
                await self._close(run, verdict, job)

    async def _reconcile(self, key: Key) -> None:
        if not self._store.loaded.is_set():
            self._is_behind.set()
            return
        job, named = self.jobs.get(key), partial(Query.of, key.namespace, "aiperfjobs", name=key.name)
        for run in await self._store.search(named(judged=False)):
            if job and uid_of(job) == run.uid:
                verdict = _verdict(job, run)
            else:
                live = await self._client.find(AIPERF_JOB, key)  # the cache may lag behind an upload
                verdict = DELETED if live is None or uid_of(live) != run.uid else None
            if verdict:
                await self._close(run, verdict, job)
        if job and (last := await self._store.search(named(uids=[uid_of(job)]), 1)):
            status = await self._next_status(job, last[0])
            with suppress(NotFound):
                await self._client.patch_status(AIPERF_JOB, job, status)
            if last[0].ended_at:
                self._progress.pop(last[0].key, None)

    async def _close(self, run: RunEntry, verdict: Verdict, job: Object | None) -> None:
        await self._store.update(run.key, partial(_close, verdict, job))
        self._progress.pop(run.key, None)

    async def _next_status(self, job: Object, run: RunEntry) -> Object:
        status = dict(status_of(job))
        shown = status.get("results", {})
        results = {
            "runId": run.run_id,
            "committed": run.committed_at is not None,
            "files": run.file_count,
            "bytes": run.size,
        }
        if run.expires_at:
            results["expiresAt"] = format_time(run.expires_at)
        # The reconciler needs this only until the verdict is in.
        if run.committed_at and status.get("phase") not in TERMINAL_PHASES:
            known = shown.get("outcome") if shown.get("runId") == run.run_id else None
            results["outcome"] = known or (await self._store.record(run.key)).outcome
        status |= {"results": results, "resultsPath": run.key.url}
        attempt = _attempt(job, run)
        if attempt and "endTime" not in attempt and (progress := self._progress.get(run.key)):
            fields = progress.status_fields()
            status |= fields
            status = {name: v for name, v in status.items() if name not in fields or v not in ("", {})}
        return status

    async def _catch_up(self) -> None:
        """With the jobs that changed or went while we were down, or while the index was made."""
        while True:
            await self._store.loaded.wait()
            with suppress(StoreError):
                for run in await self._store.search(Query(judged=False)):
                    is_watched = not self._namespaces or run.namespace in self._namespaces
                    if run.plural == "aiperfjobs" and is_watched:
                        self.run_changed(run.key)
                for job in self.jobs.all():
                    self._controller.queue.add(key_of(job), priority=-1)
                self._is_behind.clear()
                await self._is_behind.wait()
            await asyncio.sleep(STORE_RETRY_SECONDS)

    async def _expire(self) -> None:
        while True:
            await self._store.checked.wait()
            try:
                await self._store.expire([job["baseline"] for job in self.jobs.all() if job["baseline"]])
                if warning := nearly_full(self._store.used_share()):
                    log.warning("The store is filling up", advice=warning)
            except (StoreError, FileNotFoundError) as error:
                log.error("Cannot use the store", error=str(error))
                await asyncio.sleep(STORE_RETRY_SECONDS)
            else:
                await asyncio.sleep(EXPIRY_CHECK_SECONDS)


def _verdict(job: Object, run: RunEntry) -> Verdict | None:
    status, attempt = status_of(job), _attempt(job, run)
    ended = status.get("phase") in TERMINAL_PHASES
    if (
        attempt
        and "endTime" in attempt
        and (not ended or attempt is not status["attempts"][-1] or attempt["reason"] != status["reason"])
    ):
        return Verdict(phase="Failed", reason=attempt["reason"], message="the job went on to another attempt")
    if not ended:
        return None
    return Verdict(
        phase=status["phase"],
        reason=status["reason"],
        message=status.get("error", ""),
        validity=status.get("validity", []),
        gate=status.get("gate"),
        bottleneck=status.get("bottleneck"),
    )


def _close(verdict: Verdict, job: Object | None, record: RunRecord) -> None:
    if record.verdict not in (None, DELETED):  # the manager's word came first
        return
    record.verdict, record.closed_at = verdict, time.time()
    if job and uid_of(job) == record.uid:
        status, record.labels = status_of(job), labels_of(job)
        if verdict.reason == status.get("reason"):  # a pod that was killed left only what it last reported
            record.summary = record.summary or status.get("summary", {})
            record.steady = record.steady or status.get("steady")
            if server := server_from_json(status.get("server")):
                record.server = server.to_json()


def _attempt(job: Object, run: RunEntry) -> Object | None:
    return next((each for each in status_of(job).get("attempts", ()) if each["podUID"] == run.run_id), None)


def slim_metadata(resource: Object) -> Object:
    return pick(
        resource["metadata"], "namespace", "name", "uid", "resourceVersion", "labels", "creationTimestamp"
    )


def _slim_job(job: Object) -> Object:
    metadata = slim_metadata(job)
    return {
        "metadata": metadata,
        "baseline": Selector.of(metadata["namespace"], "aiperfjobs", job.get("spec") or {}),
        "status": {field: v for field, v in status_of(job).items() if field != "conditions"},
    }

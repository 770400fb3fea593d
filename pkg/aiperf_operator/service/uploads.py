"""The routes that write. A pod can write only the run that bears its own UID."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Base64Bytes, Field

from aiperf_operator.api import names
from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.api.job_status import AIPerfJobStatus
from aiperf_operator.api.sweep_status import CUT_SHORT
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.service.access import NAME, Access
from aiperf_operator.service.bodies import read_json, receive
from aiperf_operator.service.job_sync import JobSync
from aiperf_operator.service.progress import Progress
from aiperf_operator.store.record import (
    MAX_FILES,
    Document,
    FileName,
    RunKey,
    RunRecord,
    Selector,
    StoredFile,
    Verdict,
    check_file_name,
)
from aiperf_operator.store.runs import RunStore
from aiperf_operator.workload.observed import is_leader, runner_status
from aiperf_operator.workload.pod import CONTAINER
from aiperf_runner.outcome import STORED_BYTES, Outcome, Reason
from aiperf_runner.upload import PART_BYTES
from controller_runtime import Client, Key, Kind, Object, Rule
from controller_runtime.kinds import POD
from controller_runtime.meta import labels_of, status_of, uid_of

RBAC = (Rule(POD, "get"), Rule(AIPERF_SWEEP, "get"))

MAX_SWEEP_BYTES = 128 * 2**20
# A runner sends one at a time. The rest are those that it gave up on, and that have yet to time out here.
REQUESTS_A_POD = 4


class Opening(Document):
    expected_bytes: int = Field(ge=0)


class Commit(Document):
    files: list[StoredFile] = Field(max_length=MAX_FILES)
    outcome: str = Field(max_length=STORED_BYTES)
    records_file: str = Field("", max_length=255)


class SweepFiles(Document):
    files: dict[FileName, Base64Bytes] = Field(max_length=100)
    verdict: Verdict | None = None  # once it has ended


class DeletedJob(Document):
    labels: dict[str, str]
    status: dict[str, Any]


class Uploads:
    def __init__(self, client: Client, access: Access, store: RunStore, job_sync: JobSync) -> None:
        self._client = client
        self._access = access
        self._store = store
        self._job_sync = job_sync
        self._under_way = Counter[str]()  # requests, by their pod's UID

    def pod_routes(self) -> list[web.RouteDef]:
        job = _path(AIPERF_JOB)
        return [
            web.post(f"{job}/open", self._of_pod(self._open)),
            web.put(f"{job}/parts/{{offset:[0-9]{{1,15}}}}/{{file:[\\s\\S]+}}", self._of_pod(self._put_part)),
            web.post(f"{job}/progress", self._of_pod(self._progress)),
            web.post(f"{job}/commit", self._of_pod(self._commit)),
        ]

    def manager_routes(self) -> list[web.RouteDef]:
        return [
            web.put(_path(AIPERF_SWEEP), self._put_sweep),
            web.put(f"{_path(AIPERF_JOB)}/deleted", self._put_deleted_job),
        ]

    def _of_pod(self, handle: Callable[[web.Request, RunKey, str], Awaitable[None]]) -> Handler:
        async def handler(request: web.Request) -> web.Response:
            key, pod_name = await self._access.uploader(request)
            # The job is not checked again, so a run whose job was just deleted still keeps what it measured.
            if handle != self._open and self._store.entry(key) is None:
                raise web.HTTPForbidden(text="this pod has opened no run of that job")
            if self._under_way[key.run_id] >= REQUESTS_A_POD:
                raise web.HTTPTooManyRequests(text=f"a pod may have {REQUESTS_A_POD} requests under way")
            self._under_way[key.run_id] += 1
            try:
                await handle(request, key, pod_name)
            finally:
                self._under_way -= Counter([key.run_id])
            return web.json_response({})

        return handler

    async def _open(self, request: web.Request, key: RunKey, pod_name: str) -> None:
        opening = await read_json(request, Opening)
        job, pod = await asyncio.gather(
            self._client.find(AIPERF_JOB, Key(key.namespace, key.name)),
            self._client.find(POD, Key(key.namespace, pod_name)),
        )
        if not (job and pod and (uid_of(job), uid_of(pod)) == (key.uid, key.run_id) and _leads(pod, job)):
            raise web.HTTPForbidden(text="this pod does not lead a run of that job")
        record = _new_record(key, job)
        record.image = next(each["image"] for each in pod["spec"]["containers"] if each["name"] == CONTAINER)
        record.image_digest = runner_status(pod).get("imageID", "")
        await self._store.open(record, opening.expected_bytes)
        self._job_sync.run_changed(key)

    async def _put_part(self, request: web.Request, key: RunKey, _: str) -> None:
        try:
            name = check_file_name(request.match_info["file"])
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        async with receive(request, PART_BYTES) as part:
            if part.sha256 != request.headers.get("X-Content-SHA256"):
                raise web.HTTPUnprocessableEntity(
                    text="the part does not match X-Content-SHA256; send it again"
                )
            await self._store.put_part(key, name, int(request.match_info["offset"]), part.file, part.size)

    async def _progress(self, request: web.Request, key: RunKey, _: str) -> None:
        self._job_sync.report(key, await read_json(request, Progress))

    async def _commit(self, request: web.Request, key: RunKey, pod_name: str) -> None:
        commit = await read_json(request, Commit)
        if (outcome := Outcome.decode(commit.outcome)) is None:
            raise web.HTTPBadRequest(text="the outcome cannot be read")
        # When the run was opened, the kubelet may not have reported the image's digest yet.
        pod = await self._client.find(POD, Key(key.namespace, pod_name))

        def describe(record: RunRecord) -> None:
            record.image_digest = runner_status(pod or {}).get("imageID") or record.image_digest
            record.outcome, record.records_file = commit.outcome, commit.records_file
            record.summary, record.engine_version = outcome.summary.to_json(), outcome.engine_version
            record.steady = outcome.steady.to_json() if outcome.steady else None
            record.partial = outcome.reason != Reason.FINISHED or bool(outcome.storage_error)

        await self._store.commit(key, commit.files, describe)
        self._job_sync.run_changed(key)

    async def _put_sweep(self, request: web.Request) -> web.Response:
        namespace, name, uid = await self._of_manager(request, AIPERF_SWEEP)
        body = await read_json(request, SweepFiles, MAX_SWEEP_BYTES)
        sweep = await self._client.find(AIPERF_SWEEP, Key(namespace, name))
        if sweep is None or uid_of(sweep) != uid:
            raise web.HTTPNotFound(text="that sweep no longer exists")
        record = _new_record(RunKey(namespace, "aiperfsweeps", name, uid, uid), sweep)
        record.committed_at, record.verdict = time.time(), body.verdict
        record.partial = body.verdict is None or body.verdict.reason in CUT_SHORT
        await self._store.replace_files(record, body.files)
        return web.json_response({})

    async def _put_deleted_job(self, request: web.Request) -> web.Response:
        namespace, name, uid = await self._of_manager(request, AIPERF_JOB)
        job = await read_json(request, DeletedJob)
        AIPerfJobStatus.model_validate(job.status)
        metadata = {"namespace": namespace, "name": name, "uid": uid, "labels": job.labels}
        await self._job_sync.close_deleted({"metadata": metadata, "status": job.status})
        return web.json_response({})

    async def _of_manager(self, request: web.Request, kind: Kind) -> tuple[str, str, str]:
        namespace, name, uid = (request.match_info[part] for part in ("namespace", "name", "uid"))
        await self._access.require(request, "patch", kind.plural, namespace, name, subresource="status")
        return namespace, name, uid


def _path(kind: Kind) -> str:
    return f"/upload/v1/{{namespace:{NAME}}}/{kind.plural}/{{name:{NAME}}}/{{uid:{NAME}}}"


def _new_record(key: RunKey, resource: Object) -> RunRecord:
    return RunRecord(
        **key._asdict(),
        epoch=names.run_epoch(resource["metadata"]),
        labels=labels_of(resource),
        created_at=time.time(),
        baseline=Selector.of(key.namespace, key.plural, resource["spec"]),
        spec=redact_spec(resource["spec"]),
    )


def _leads(pod: Object, job: Object) -> bool:
    recorded = (uid_of(job), status_of(job).get("workload", {}).get("name", ""))
    return is_leader(pod) and recorded == (
        labels_of(pod).get(names.JOB_UID_LABEL),
        labels_of(pod).get(names.WORKLOAD_LABEL),
    )

"""The routes that write. A pod can write only the run that bears its own UID."""

import asyncio
import hashlib
import time

from aiohttp import web
from pydantic import Base64Bytes, Field

from aiperf_operator.api import names
from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.api.sweep_status import CUT_SHORT
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.service.access import NAME, Access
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
from controller_runtime import Client, Key, Object, Rule
from controller_runtime.kinds import POD
from controller_runtime.meta import labels_of, status_of, uid_of

RBAC = (Rule(POD, "get"), Rule(AIPERF_SWEEP, "get"))

MAX_JSON_BYTES = 4 * 2**20
MAX_SWEEP_BYTES = 128 * 2**20
PARTS_IN_MEMORY = 3
BODY_SECONDS = 120


class Opening(Document):
    expected_bytes: int = Field(ge=0)


class Commit(Document):
    files: list[StoredFile] = Field(max_length=MAX_FILES)
    outcome: str = Field(max_length=STORED_BYTES)
    records_file: str = Field("", max_length=255)


class SweepFiles(Document):
    files: dict[FileName, Base64Bytes] = Field(max_length=100)
    ttl_days: int | None = None
    verdict: Verdict | None = None  # once it has ended


class Uploads:
    def __init__(
        self, client: Client, access: Access, store: RunStore, job_sync: JobSync, retention_days: int
    ) -> None:
        self._client = client
        self._access = access
        self._store = store
        self._job_sync = job_sync
        self._retention_days = retention_days
        self._part_slots = asyncio.Semaphore(PARTS_IN_MEMORY)

    def routes(self) -> list[web.RouteDef]:
        job, sweep = (
            f"/upload/v1/{{namespace:{NAME}}}/{kind.plural}/{{name:{NAME}}}/{{uid:{NAME}}}"
            for kind in (AIPERF_JOB, AIPERF_SWEEP)
        )
        return [
            web.post(f"{job}/open", self._open),
            web.put(f"{job}/parts/{{offset:[0-9]{{1,15}}}}/{{file:[\\s\\S]+}}", self._put_part),
            web.post(f"{job}/progress", self._progress),
            web.post(f"{job}/commit", self._commit),
            web.put(sweep, self._put_sweep),
        ]

    async def _open(self, request: web.Request) -> web.Response:
        key, pod_name = await self._access.uploader(request)
        opening = Opening.model_validate_json(await _body(request, MAX_JSON_BYTES))
        job, pod = await asyncio.gather(
            self._client.find(AIPERF_JOB, Key(key.namespace, key.name)),
            self._client.find(POD, Key(key.namespace, pod_name)),
        )
        if not (job and pod and (uid_of(job), uid_of(pod)) == (key.uid, key.run_id) and _leads(pod, job)):
            raise web.HTTPForbidden(text="this pod does not lead a run of that job")
        record = self._new_record(key, job, job["spec"].get("resultsTtlDays"))
        record.image = next(each["image"] for each in pod["spec"]["containers"] if each["name"] == CONTAINER)
        record.image_digest = runner_status(pod).get("imageID", "")
        await self._store.open(record, opening.expected_bytes)
        self._job_sync.run_changed(key)
        return web.json_response({})

    async def _put_part(self, request: web.Request) -> web.Response:
        key, _ = await self._opened(request)
        try:
            name = check_file_name(request.match_info["file"])
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        async with self._part_slots:
            data = await _body(request, PART_BYTES)
            if (await asyncio.to_thread(hashlib.sha256, data)).hexdigest() != request.headers.get(
                "X-Content-SHA256"
            ):
                raise web.HTTPUnprocessableEntity(
                    text="the part does not match X-Content-SHA256; send it again"
                )
            await self._store.put_part(key, name, int(request.match_info["offset"]), data)
        return web.json_response({})

    async def _progress(self, request: web.Request) -> web.Response:
        key, _ = await self._opened(request)
        self._job_sync.report(key, Progress.model_validate_json(await _body(request, MAX_JSON_BYTES)))
        return web.json_response({})

    async def _commit(self, request: web.Request) -> web.Response:
        key, pod_name = await self._opened(request)
        commit = Commit.model_validate_json(await _body(request, MAX_JSON_BYTES))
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
        return web.json_response({})

    async def _put_sweep(self, request: web.Request) -> web.Response:
        namespace, name, uid = (request.match_info[part] for part in ("namespace", "name", "uid"))
        await self._access.require(
            request, "patch", AIPERF_SWEEP.plural, namespace, name, subresource="status"
        )
        body = SweepFiles.model_validate_json(await _body(request, MAX_SWEEP_BYTES))
        sweep = await self._client.find(AIPERF_SWEEP, Key(namespace, name))
        if sweep is None or uid_of(sweep) != uid:
            raise web.HTTPNotFound(text="that sweep no longer exists")
        record = self._new_record(RunKey(namespace, "aiperfsweeps", name, uid, uid), sweep, body.ttl_days)
        record.committed_at, record.verdict = time.time(), body.verdict
        record.partial = body.verdict is None or body.verdict.reason in CUT_SHORT
        await self._store.replace_files(record, body.files)
        return web.json_response({})

    async def _opened(self, request: web.Request) -> tuple[RunKey, str]:
        """The job is not checked again, so a run whose job was just deleted still keeps what it measured."""
        key, pod_name = await self._access.uploader(request)
        if self._store.entry(key) is None:
            raise web.HTTPForbidden(text="this pod has opened no run of that job")
        return key, pod_name

    def _new_record(self, key: RunKey, resource: Object, ttl_days: int | None) -> RunRecord:
        return RunRecord(
            **key._asdict(),
            epoch=names.run_epoch(resource["metadata"]),
            labels=labels_of(resource),
            created_at=time.time(),
            ttl_days=ttl_days or self._retention_days or None,
            baseline=Selector.of(key.namespace, key.plural, resource["spec"]),
            spec=redact_spec(resource["spec"]),
        )


def _leads(pod: Object, job: Object) -> bool:
    recorded = (uid_of(job), status_of(job).get("workload", {}).get("name", ""))
    return is_leader(pod) and recorded == (
        labels_of(pod).get(names.JOB_UID_LABEL),
        labels_of(pod).get(names.WORKLOAD_LABEL),
    )


async def _body(request: web.Request, limit: int) -> bytes:
    length = request.content_length
    if length is None:
        raise web.HTTPLengthRequired(text="send a Content-Length")
    if length > limit:
        raise web.HTTPRequestEntityTooLarge(limit, length)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.content.readexactly(length) if length else b""
    except (asyncio.IncompleteReadError, ConnectionError, TimeoutError) as error:
        raise web.HTTPRequestTimeout(text="the body did not arrive whole") from error

"""The routes by which `run` uploads a user's files, and by which a job's pods get those that it names."""

import orjson
from aiohttp import web
from pydantic import Field

from aiperf_operator.api import names
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.service.access import NAME, Access
from aiperf_operator.service.bodies import read_json, receive
from aiperf_operator.store.inputs import InputKey, InputStore
from aiperf_operator.store.record import Document
from aiperf_runner.plan import UPLOAD_SCHEME
from aiperf_runner.upload import PART_BYTES
from controller_runtime import Client, Key
from controller_runtime.kinds import POD
from controller_runtime.meta import labels_of, uid_of

_HASH = "{sha256:[0-9a-f]{64}}"
_OFFSET = "{offset:[0-9]{1,15}}"


class Announcement(Document):
    size: int = Field(ge=0)


class Inputs:
    def __init__(self, client: Client, access: Access, store: InputStore) -> None:
        self._client = client
        self._access = access
        self._store = store

    def user_routes(self) -> list[web.RouteDef]:
        """Each takes the same right on the namespace's jobs."""
        inputs = f"/api/v1/namespaces/{{namespace:{NAME}}}/inputs"
        return [
            web.get(inputs, self._list),
            web.post(f"{inputs}/{_HASH}/open", self._open),
            web.put(f"{inputs}/{_HASH}/parts/{_OFFSET}", self._put_part),
            web.post(f"{inputs}/{_HASH}/commit", self._commit),
            web.delete(f"{inputs}/{_HASH}", self._delete),
        ]

    def pod_routes(self) -> list[web.RouteDef]:
        job = f"/upload/v1/{{namespace:{NAME}}}/{AIPERF_JOB.plural}/{{name:{NAME}}}/{{uid:{NAME}}}"
        return [web.get(f"{job}/inputs/{_HASH}/{_OFFSET}", self._get_part)]

    async def _list(self, request: web.Request) -> web.Response:
        namespace = request.match_info["namespace"]
        await self._access.require(request, "list", AIPERF_JOB.plural, namespace)
        stored = await self._store.of_namespace(namespace)
        return web.json_response({"inputs": [each.model_dump() for each in stored]})

    async def _open(self, request: web.Request) -> web.Response:
        key = await self._permitted(request, "create")
        announced = await read_json(request, Announcement)
        return web.json_response((await self._store.open(key, announced.size)).model_dump())

    async def _put_part(self, request: web.Request) -> web.Response:
        key = await self._permitted(request, "create")
        async with receive(request, PART_BYTES) as part:
            await self._store.put_part(key, int(request.match_info["offset"]), part.file, part.size)
        return web.json_response({})

    async def _commit(self, request: web.Request) -> web.Response:
        await self._store.commit(await self._permitted(request, "create"))
        return web.json_response({})

    async def _delete(self, request: web.Request) -> web.Response:
        await self._store.delete(key := await self._permitted(request, "delete"))
        return web.json_response({"deleted": key.sha256})

    async def _get_part(self, request: web.Request) -> web.Response:
        run, pod_name = await self._access.uploader(request)
        key = InputKey(run.namespace, request.match_info["sha256"])
        job = await self._client.find(AIPERF_JOB, Key(run.namespace, run.name))
        pod = await self._client.find(POD, Key(run.namespace, pod_name))
        if not (job and pod and uid_of(job) == run.uid == labels_of(pod).get(names.JOB_UID_LABEL)):
            raise web.HTTPForbidden(text="this pod does not belong to that job")
        if f"{UPLOAD_SCHEME}{key.sha256}/".encode() not in orjson.dumps(job["spec"]):
            raise web.HTTPForbidden(text="the job does not name that file")
        if (part := await self._store.part(key, int(request.match_info["offset"]))) is None:
            raise web.HTTPNotFound(text="no such file was uploaded in this namespace")
        return web.Response(body=part, content_type="application/octet-stream")

    async def _permitted(self, request: web.Request, verb: str) -> InputKey:
        key = InputKey(request.match_info["namespace"], request.match_info["sha256"])
        await self._access.require(request, verb, AIPERF_JOB.plural, key.namespace)
        return key

"""The routes for users. Each needs the same right on that job or sweep, whether or not it still exists."""

import asyncio
import math
from contextlib import suppress
from typing import Any, cast

import orjson
from aiohttp import web
from pydantic import BaseModel, Field

from aiperf_operator.analysis.requests import record_reader
from aiperf_operator.service.access import NAME, Access
from aiperf_operator.store.query import Plural, Query
from aiperf_operator.store.record import RunRecord, StoredFile
from aiperf_operator.store.runs import RunStore
from aiperf_runner.engine.records import RecordReader
from aiperf_runner.measure.requests import Ending

MAX_VALUES = 200_000


class _Page(BaseModel):
    limit: int | None = Field(None, ge=1, le=2**31)
    offset: int = Field(0, ge=0, le=2**31)


class Reads:
    def __init__(self, access: Access, store: RunStore) -> None:
        self._access = access
        self._store = store

    def routes(self) -> list[web.RouteDef]:
        kind = f"/api/v1/namespaces/{{namespace:{NAME}}}/{{plural:aiperfjobs|aiperfsweeps}}"
        runs = f"{kind}/{{name:{NAME}}}/runs"
        return [
            web.get("/api/v1/store", self._room),
            web.get(kind, self._list_namespace),
            web.get(runs, self._list),
            web.get(f"{runs}/{{run}}", self._record),
            web.delete(f"{runs}/{{run}}", self._delete),
            web.get(f"{runs}/{{run}}/files/{{file:.+}}", self._file),
            web.get(f"{runs}/{{run}}/metrics/{{tag}}", self._metric),
        ]

    async def _room(self, _: web.Request) -> web.Response:
        return _json({"roomBytes": await self._store.room(), "usedShare": self._store.used_share()})

    async def _list_namespace(self, request: web.Request) -> web.StreamResponse:
        namespace, plural = request.match_info["namespace"], request.match_info["plural"]
        await self._access.require(request, "list", plural, namespace)
        return await self._listing(request, Query.of(namespace, cast(Plural, plural)))

    async def _list(self, request: web.Request) -> web.StreamResponse:
        namespace, plural, name = await _permitted(request, self._access, "get")
        return await self._listing(request, Query.of(namespace, plural, name=name))

    async def _listing(self, request: web.Request, query: Query) -> web.StreamResponse:
        """Sent as it is read, so that it takes little memory however many runs there are."""
        page = _Page.model_validate(dict(request.query))
        hits = await self._store.hits(query, page.limit, page.offset)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        if request.method != "HEAD":
            with suppress(ConnectionError):
                await response.write(b'{"runs":[')
                separator = b""
                async for runs in self._store.entries_as_json(hits):
                    if runs:
                        await response.write(separator + b",".join(runs))
                        separator = b","
                await response.write(b"]}")
        return response

    async def _record(self, request: web.Request) -> web.Response:
        record = await find_run(request, self._access, self._store)
        return _json(record.model_dump() | {"expiresAt": record.expires_at})

    async def _delete(self, request: web.Request) -> web.Response:
        record = await find_run(request, self._access, self._store, "delete")
        if not record.ended_at:
            raise web.HTTPConflict(text="the run has not ended; cancel its job first")
        await self._store.delete(record.key)
        return _json({"deleted": record.run_id})

    async def _file(self, request: web.Request) -> web.StreamResponse:
        record = await find_run(request, self._access, self._store)
        return await send_file(request, self._store, record)

    async def _metric(self, request: web.Request) -> web.Response:
        record, tag = await find_run(request, self._access, self._store), request.match_info["tag"]
        file = _find(record, record.records_name)
        steady = record.run().steady if request.query.get("window") == "judged" else None
        kept: list[tuple[float, float]] = []  # when each was sent, and its value
        stride, seen, origin, reader = 1, 0, math.inf, record_reader([tag])
        async for chunk in self._store.stream(record.key, file):
            first, found = await asyncio.to_thread(_values, reader, chunk, tag)
            kept += found[-seen % stride :: stride]
            seen, origin = seen + len(found), min(origin, first)
            while len(kept) > MAX_VALUES:  # thin out evenly
                kept, stride = kept[::2], stride * 2
        if steady and steady.judged:
            kept = [each for each in kept if steady.start <= round(each[0] - origin, 3) < steady.end]
        return _json({"values": [value for _, value in kept], "requests": seen})


async def _permitted(request: web.Request, access: Access, verb: str) -> tuple[str, Plural, str]:
    namespace, plural, name = (request.match_info[part] for part in ("namespace", "plural", "name"))
    await access.require(request, verb, plural, namespace, name)
    return namespace, cast(Plural, plural), name


async def find_run(request: web.Request, access: Access, store: RunStore, verb: str = "get") -> RunRecord:
    if record := await store.find(*await _permitted(request, access, verb), request.match_info["run"]):
        return record
    raise web.HTTPNotFound(text="no such run is stored; it may have expired")


async def send_file(request: web.Request, store: RunStore, record: RunRecord) -> web.StreamResponse:
    """The one that the route's `file` names."""
    file = _find(record, request.match_info["file"])
    if record.plural == "aiperfsweeps":
        file, data = await store.sweep_file(record.key, file.name)
        return web.Response(body=data, headers=_file_headers(file))
    response = web.StreamResponse(headers=_file_headers(file))
    response.content_length = file.size
    await response.prepare(request)
    if request.method != "HEAD":
        with suppress(ConnectionError):  # the reader left
            async for chunk in store.stream(record.key, file):
                await response.write(chunk)
    return response


def _file_headers(file: StoredFile) -> dict[str, str]:
    # Never a type that a browser would run: the files hold what a server or a user wrote.
    headers = {"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff"}
    return headers | ({"X-Content-SHA256": file.sha256} if file.sha256 else {})


def _values(reader: RecordReader, chunk: bytes, tag: str) -> tuple[float, list[tuple[float, float]]]:
    """When the first measured request was sent; and of each that has a value, its start and the value."""
    measured = [each for each in reader.feed(chunk) if each.measured]
    succeeded = (each for each in measured if each.ending is Ending.SUCCEEDED and tag in each.values)
    first = min((each.started for each in measured), default=math.inf)
    return first, [(each.started, each.values[tag]) for each in succeeded]


def _find(record: RunRecord, name: str) -> StoredFile:
    if file := record.file(name):
        return file
    raise web.HTTPNotFound(text="the run has no such file")


def _json(data: Any) -> web.Response:
    return web.Response(body=orjson.dumps(data), content_type="application/json")

"""The manager's calls to the results service."""

import asyncio
import base64
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import orjson

from aiperf_operator.api.baseline import Measurement, PastRun
from aiperf_operator.store.record import RunEntry, no_room
from controller_runtime import Object

LAST_SWEEPS = 200
ROOM_SECONDS = 2.0  # a burst of launches shares one answer


class ResultsUnavailable(Exception):
    """Says what is wrong and how to cure it."""


class ResultsClient:
    """`authorization` gives the Authorization header."""

    def __init__(self, url: str, authorization: Callable[[], Awaitable[str | None]]) -> None:
        self._url = url.rstrip("/")
        self._authorization = authorization
        self._session = aiohttp.ClientSession()
        self._room: asyncio.Task[Any] | None = None
        self._room_asked_at = -math.inf

    async def close(self) -> None:
        await self._session.close()

    async def check_room(self, needed: int) -> None:
        if self._room is None or (
            self._room.done() and time.monotonic() > self._room_asked_at + ROOM_SECONDS
        ):
            self._room = asyncio.create_task(self._call("GET", "/api/v1/store", seconds=20, anonymous=True))
            self._room_asked_at = time.monotonic()
        if needed > (room := (await asyncio.shield(self._room))["roomBytes"]):
            raise ResultsUnavailable(no_room(needed, room))

    async def store_sweep(
        self, sweep_metadata: Object, files: dict[str, bytes], ttl_days: int | None, verdict: Object | None
    ) -> None:
        """Replaces the sweep's stored files."""
        namespace, name, uid = (sweep_metadata[field] for field in ("namespace", "name", "uid"))
        body = {
            "files": {file: base64.b64encode(data).decode() for file, data in files.items()},
            "ttlDays": ttl_days,
            "verdict": verdict,
        }
        await self._call("PUT", f"/upload/v1/{namespace}/aiperfsweeps/{name}/{uid}", body)

    async def metric_values(self, namespace: str, job_name: str, job_uid: str, metric: str) -> list[float]:
        """One value for each successful request in the judged window of the job's last run."""
        run = f"/api/v1/namespaces/{namespace}/aiperfjobs/{job_name}/runs/{job_uid}"
        return list(
            (await self._call("GET", f"{run}/metrics/{quote(metric, safe='')}?window=judged", seconds=300))[
                "values"
            ]
        )

    async def sweeps(self, namespace: str) -> list[RunEntry]:
        """The last that were stored, newest first."""
        listing = await self._call("GET", f"/api/v1/namespaces/{namespace}/aiperfsweeps?limit={LAST_SWEEPS}")
        return [RunEntry.model_validate(each) for each in listing["runs"]]

    async def aggregate(self, sweep: RunEntry) -> Any:
        """The JSON of a stored sweep's aggregate.json."""
        runs = f"/api/v1/namespaces/{sweep.namespace}/aiperfsweeps/{sweep.name}/runs"
        return await self._call("GET", f"{runs}/{sweep.run_id}/files/aggregate.json")

    async def measurement(
        self, namespace: str, path: str, query: list[tuple[str, str]]
    ) -> Measurement | None:
        found = await self._call(
            "GET", f"/api/v1/namespaces/{namespace}/{path}?{urlencode(query)}", seconds=500
        )
        return Measurement.model_validate(found) if found else None

    async def series(self, namespace: str, plural: str, query: list[tuple[str, str]]) -> list[PastRun]:
        path = f"/api/v1/namespaces/{namespace}/{plural}/_series?{urlencode(query)}"
        return [PastRun.model_validate(each) for each in await self._call("GET", path, seconds=500)]

    async def _call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        *,
        seconds: float = 60,
        anonymous: bool = False,
    ) -> Any:
        authorization = None if anonymous else await self._authorization()
        try:
            async with self._session.request(
                method,
                self._url + path,
                data=body and orjson.dumps(body),
                headers={"Authorization": authorization} if authorization else {},
                timeout=aiohttp.ClientTimeout(total=seconds, connect=3),
            ) as reply:
                if reply.status >= 300:
                    raise ResultsUnavailable(
                        f"the results service answered {reply.status}: {(await reply.text())[:500]}"
                    )
                return await reply.json(loads=orjson.loads, content_type=None)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ResultsUnavailable(
                f"cannot reach the results service at {self._url}; "
                "check that its pod runs and that its volume is bound "
                "(without a StorageClass, use the object-storage or no-storage overlay)"
            ) from error

"""The manager's calls to the results service."""

import asyncio
import base64
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import orjson

from aiperf_operator.api.baseline import Measurement, PastRun
from aiperf_operator.api.names import RESULTS_TLS
from aiperf_operator.store.record import RunEntry, nearly_full, no_room
from aiperf_runner.upload import trusting
from controller_runtime import Object
from controller_runtime.errors import Forbidden, KubernetesError
from controller_runtime.meta import key_of, labels_of, status_of, uid_of

LAST_SWEEPS = 200
ROOM_SECONDS = 2.0  # a burst of launches shares one answer


T = TypeVar("T")


class ResultsUnavailable(Exception):
    """Says what is wrong and how to cure it."""


class _SharedAnswer(Generic[T]):
    def __init__(self, ask: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._ask = ask
        self._task: asyncio.Task[T] | None = None
        self._asked_at = -math.inf

    async def get(self) -> T:
        if self._task is None or (self._task.done() and time.monotonic() > self._asked_at + ROOM_SECONDS):
            self._task, self._asked_at = asyncio.create_task(self._ask()), time.monotonic()
        return await asyncio.shield(self._task)


class ResultsClient:
    """`authorization` gives the Authorization header, and `authority` the certificate of the service's CA."""

    def __init__(
        self,
        url: str,
        authorization: Callable[[], Awaitable[str | None]],
        authority: Callable[[], Awaitable[str]] | None = None,
    ) -> None:
        self._url = url.rstrip("/")
        self._authorization = authorization
        self._read_authority = authority if url.startswith("https:") else None
        self._session = aiohttp.ClientSession()
        self._authority = _SharedAnswer(self._ask_for_authority)
        self._room = _SharedAnswer(self._ask_for_room)

    async def close(self) -> None:
        await self._session.close()

    async def authority(self) -> str:
        """As it is published now: the service may have started, or got a new key, since we last looked."""
        return await self._authority.get() if self._read_authority else ""

    async def check_room(self, needed: int, authority: str) -> str | None:
        """For a pod that will trust `authority`. Returns a warning if the store is filling up."""
        trusted, store = await self._room.get()
        if trusted != authority:
            raise ResultsUnavailable("the results service has only just published its certificate")
        if needed > store["roomBytes"]:
            raise ResultsUnavailable(no_room(needed, store["roomBytes"]))
        return nearly_full(store.get("usedShare"))

    async def report_deleted(self, job: Object) -> None:
        namespace, name = key_of(job)
        body = {"labels": labels_of(job), "status": status_of(job)}
        await self._call("PUT", f"/upload/v1/{namespace}/aiperfjobs/{name}/{uid_of(job)}/deleted", body)

    async def _ask_for_room(self) -> tuple[str, Object]:
        authority = await self.authority()
        return authority, await self._request("GET", "/api/v1/store", None, 20, None, authority)

    async def _ask_for_authority(self) -> str:
        assert self._read_authority is not None
        try:
            return await self._read_authority()
        except Forbidden:  # the system's authorities may do, as for a gateway
            return ""
        except KubernetesError as error:
            raise ResultsUnavailable(f"cannot read the results service's certificate: {error}") from error

    async def store_sweep(
        self, sweep_metadata: Object, files: dict[str, bytes], verdict: Object | None
    ) -> None:
        """Replaces the sweep's stored files."""
        namespace, name, uid = (sweep_metadata[field] for field in ("namespace", "name", "uid"))
        body = {
            "files": {file: base64.b64encode(data).decode() for file, data in files.items()},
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

    async def _call(self, method: str, path: str, body: Object | None = None, *, seconds: float = 60) -> Any:
        return await self._request(
            method, path, body, seconds, await self._authorization(), await self.authority()
        )

    async def _request(
        self,
        method: str,
        path: str,
        body: Object | None,
        seconds: float,
        authorization: str | None,
        authority: str,
    ) -> Any:
        try:
            async with self._session.request(
                method,
                self._url + path,
                data=body and orjson.dumps(body),
                headers={"Authorization": authorization} if authorization else {},
                timeout=aiohttp.ClientTimeout(total=seconds, connect=3),
                ssl=trusting(authority) if self._read_authority else True,
            ) as reply:
                if reply.status >= 300:
                    raise ResultsUnavailable(
                        f"the results service answered {reply.status}: {(await reply.text())[:500]}"
                    )
                return await reply.json(loads=orjson.loads, content_type=None)
        except aiohttp.ClientSSLError as error:
            raise ResultsUnavailable(
                f"cannot trust the results service at {self._url}: {error.args[-1]}; "
                f"the manager takes its CA from the ConfigMap {RESULTS_TLS} in its own namespace"
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ResultsUnavailable(
                f"cannot reach the results service at {self._url}; "
                "check that its pod runs and that its volume is bound "
                "(without a StorageClass, use the object-storage or no-storage overlay)"
            ) from error

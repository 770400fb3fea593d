"""Live reads and writes, as raw JSON."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

from controller_runtime.config import ClusterConfig
from controller_runtime.decoding import loads, read_list
from controller_runtime.errors import AlreadyExists, Conflict, NotFound, error_for
from controller_runtime.meta import Key, Kind, Object, key_of, merge_patch, status_of
from controller_runtime.metrics import Metrics
from controller_runtime.transport import Transport

T = TypeVar("T")
PAGE_SIZE = 500
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
# As `metadata.managedFields` of a write. The apiserver then stops tracking who owns the object's fields.
UNTRACKED: tuple[Object, ...] = ({},)


@dataclass(frozen=True)
class Selection:
    """Which objects of a kind. The default is all of them, in every namespace."""

    namespace: str = ""
    labels: str = ""
    fields: str = ""

    def params(self) -> dict[str, str]:
        selectors = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {name: value for name, value in selectors.items() if value}


EVERYTHING = Selection()


class Client:
    """Talks to the apiserver. Nothing here is throttled or cached; see `Cache` for cached reads."""

    def __init__(
        self,
        config: ClusterConfig,
        *,
        field_manager: str = "controller-runtime",
        timeout: float = 65.0,  # the apiserver itself gives up after 60 s
        metrics: Metrics | None = None,
    ) -> None:
        self.config = config
        self.field_manager = field_manager
        self.transport = Transport(config, field_manager, timeout, metrics)
        # Told of each object that a write returns, so that a cache can show it at once.
        self.on_write: Callable[[Kind, Object], None] = lambda kind, obj: None

    async def close(self) -> None:
        await self.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def request(self, method: str, path: str, **options: Any) -> Object:
        """Any JSON call; `options` are those of `Transport.open`."""
        async with self.transport.open(method, path, **options) as response:
            reply: Object = loads(await response.read())
        return reply

    async def get(self, kind: Kind, key: Key) -> Object:
        return await self.request("GET", kind.path(*key))

    async def find(self, kind: Kind, key: Key) -> Object | None:
        """Like `get`, with None for an object that does not exist."""
        try:
            return await self.get(kind, key)
        except NotFound:
            return None

    async def each(
        self, kind: Kind, selection: Selection, take: Callable[[Object], object], *, cached: bool = False
    ) -> int:
        """Lists in pages, holding one object at a time, and returns the list's resourceVersion.

        With `cached` the apiserver answers from memory: several times faster, but perhaps a moment behind.
        """
        first = {**selection.params(), "limit": str(PAGE_SIZE)}
        params = first | ({"resourceVersion": "0"} if cached else {})
        while True:
            async with self.transport.open("GET", kind.path(selection.namespace), params=params) as response:
                metadata = await read_list(response.content.iter_any(), take)
            if not metadata.get("continue"):
                return int(metadata["resourceVersion"])
            params = first | {"continue": metadata["continue"]}

    async def list(self, kind: Kind, selection: Selection = EVERYTHING) -> list[Object]:
        found: list[Object] = []
        await self.each(kind, selection, found.append)
        return found

    async def watch(
        self, kind: Kind, selection: Selection, resource_version: str, *, seconds: int, silence: float
    ) -> AsyncGenerator[tuple[str, Object]]:
        """Yields `(type, object)` for `seconds`. Raises TransportError after `silence` seconds of nothing."""
        params = {
            **selection.params(),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": resource_version,
            "timeoutSeconds": str(seconds),
        }
        path = kind.path(selection.namespace)
        async with self.transport.open("GET", path, params=params, read_timeout=silence) as response:
            unfinished = b""
            async for chunk in response.content.iter_any():  # aiohttp's own lines have a size limit
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    event = loads(line)
                    if event["type"] == "ERROR":
                        raise error_for(event["object"])
                    yield event["type"], event["object"]

    async def create(self, kind: Kind, obj: Object, *, dry_run: bool = False, strict: bool = False) -> Object:
        """With `strict`, an unknown field is an error rather than dropped."""
        path = kind.path(obj.get("metadata", {}).get("namespace", ""))
        params = {"fieldValidation": "Strict"} if strict else {}
        if dry_run:
            return await self.request("POST", path, body=_typed(kind, obj), params=params | {"dryRun": "All"})
        return await self._write(kind, "POST", path, body=_typed(kind, obj), params=params)

    async def create_unread(self, kind: Kind, obj: Object) -> None:
        """For a large object that no cache holds: the apiserver does not send it back."""
        path = kind.path(obj["metadata"].get("namespace", ""))
        await self.request("POST", path, body=_typed(kind, obj), accept=METADATA_ONLY)

    async def update(self, kind: Kind, obj: Object) -> Object:
        """Replaces the object. Raises Conflict if it changed since `obj` was read."""
        return await self._write(kind, "PUT", kind.path(*key_of(obj)), body=_typed(kind, obj))

    async def create_or_update(self, kind: Kind, key: Key, mutate: Callable[[Object], object]) -> Object:
        """Lets `mutate` edit the live object, or a blank one, and writes it if that changed anything.

        If another writer gets in between, it starts over from that writer's object.
        """

        async def read_and_write() -> Object:
            live = await self.find(kind, key)
            wanted = copy.deepcopy(live) if live else {"metadata": key._asdict()}
            mutate(wanted)
            if key_of(wanted) != key:
                raise ValueError(f"mutate must not turn {key} into {key_of(wanted)}")
            if live is None:
                return await self.create(kind, wanted)
            return live if wanted == live else await self.update(kind, wanted)

        return await retry_on_conflict(read_and_write)

    async def apply(self, kind: Kind, obj: Object, *, force: bool = False, subresource: str = "") -> Object:
        """Server-side apply. `force` takes over fields that another manager owns."""
        path, media = kind.path(*key_of(obj), subresource), "application/apply-patch+yaml"
        params = {"fieldManager": self.field_manager, "force": str(force).lower()}
        body = _typed(kind, obj)
        return await self._write(kind, "PATCH", path, body=body, params=params, content_type=media)

    async def patch(
        self, kind: Kind, obj: Object, patch: Object, *, lock: bool = False, subresource: str = ""
    ) -> Object:
        """A merge patch. With `lock`, it raises Conflict if the object changed since `obj` was read.

        Without it, it is still refused for a later object of the same name, except on a subresource.
        """
        guard = "resourceVersion" if lock else "uid"
        body = {**patch, "metadata": {**patch.get("metadata", {}), guard: obj["metadata"][guard]}}
        path = kind.path(*key_of(obj), subresource)
        return await self._write(kind, "PATCH", path, body=body, content_type="application/merge-patch+json")

    async def patch_status(self, kind: Kind, obj: Object, status: Object) -> Object:
        """Makes the status `status`, sending only what differs. Raises Conflict if `obj` is out of date."""
        patch = merge_patch(status_of(obj), status)
        if not patch:
            return obj
        return await self.patch(kind, obj, {"status": patch}, lock=True, subresource="status")

    async def delete(
        self,
        kind: Kind,
        obj: Object,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        lock: bool = False,
    ) -> None:
        """Deletes that very object, never a later one of its name. One that is already gone is no error.

        With `lock`, it raises Conflict if the object changed since `obj` was read.
        """
        guards = ("uid", "resourceVersion") if lock else ("uid",)
        preconditions = {guard: obj["metadata"][guard] for guard in guards if guard in obj["metadata"]}
        options = {"propagationPolicy": propagation, "preconditions": preconditions}
        try:
            await self.request("DELETE", kind.path(*key_of(obj)), body=options)
        except NotFound:
            pass
        except Conflict:
            if lock:
                raise

    async def _write(self, kind: Kind, method: str, path: str, **options: Any) -> Object:
        written = await self.request(method, path, **options)
        self.on_write(kind, written)
        return written


def _typed(kind: Kind, obj: Object) -> Object:
    return {"apiVersion": kind.api_version, "kind": kind.kind, **obj}


async def retry_on_conflict(read_and_write: Callable[[], Awaitable[T]], tries: int = 5) -> T:
    for _ in range(tries - 1):
        try:
            return await read_and_write()
        except (Conflict, AlreadyExists):  # another writer got in after the read
            await asyncio.sleep(0.01)
    return await read_and_write()

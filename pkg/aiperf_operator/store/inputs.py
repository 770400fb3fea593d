"""The files that users upload for their runs to read, such as datasets. Each is known by its hash.

inputs/NAMESPACE/SHA256/OFFSET   its parts, each but the last of PART_BYTES
inputs/NAMESPACE/SHA256/whole    written once the parts match the hash; they never change after that
"""

import asyncio
import hashlib
from collections import defaultdict
from typing import IO, NamedTuple
from weakref import WeakValueDictionary

from aiperf_operator.store.bucket import Bucket, StoreFull
from aiperf_operator.store.record import Document, no_room
from aiperf_operator.store.refusal import OverLimit, Refused
from aiperf_operator.store.runs import RunStore
from aiperf_runner.plan import MAX_INPUT_BYTES
from aiperf_runner.upload import PART_BYTES

_WHOLE = "whole"
_PARTS_IN_MEMORY = 2


class InputKey(NamedTuple):
    namespace: str
    sha256: str

    @property
    def path(self) -> str:
        return f"inputs/{self.namespace}/{self.sha256}"


class StoredInput(Document):
    sha256: str
    size: int  # of one that is not whole: where its upload goes on
    whole: bool


class InputStore:
    def __init__(self, bucket: Bucket, runs: RunStore) -> None:
        self._bucket = bucket
        self._runs = runs  # whose room it shares
        self._locks: WeakValueDictionary[InputKey, asyncio.Lock] = WeakValueDictionary()
        self._part_slots = asyncio.Semaphore(_PARTS_IN_MEMORY)

    async def state(self, key: InputKey) -> StoredInput:
        return _state(key.sha256, await self._bucket.sizes(key.path))

    async def of_namespace(self, namespace: str) -> list[StoredInput]:
        objects: dict[str, dict[str, int]] = defaultdict(dict)
        for path, size in (await self._bucket.sizes(f"inputs/{namespace}")).items():
            sha256, _, name = path.partition("/")
            objects[sha256][name] = size
        return [_state(sha256, sizes) for sha256, sizes in sorted(objects.items())]

    async def open(self, key: InputKey, size: int) -> StoredInput:
        """Refuses a file that will not fit before any of it is sent."""
        state = await self.state(key)
        if not state.whole:
            await self._require_room(size, size - state.size)
        return state

    async def put_part(self, key: InputKey, offset: int, part: IO[bytes], size: int) -> None:
        if offset % PART_BYTES:
            raise Refused(f"a part starts at a multiple of {PART_BYTES} bytes")
        async with self._lock(key):
            if not (await self.state(key)).whole:  # else someone was first with the same file
                await self._require_room(offset + size, size)
                async with self._part_slots:
                    await self._bucket.put(_part_path(key, offset), part.read())

    async def commit(self, key: InputKey) -> None:
        """Safe to repeat."""
        async with self._lock(key):
            if (state := await self.state(key)).whole:
                return
            digest = hashlib.sha256()
            for offset in range(0, state.size, PART_BYTES):
                async for chunk in self._bucket.stream(_part_path(key, offset)):
                    await asyncio.to_thread(digest.update, chunk)
            if digest.hexdigest() != key.sha256:
                await self._bucket.delete_all(key.path)
                raise Refused("what arrived does not match its hash, and was dropped; send it again")
            await self._bucket.put(f"{key.path}/{_WHOLE}", b"ok")

    async def part(self, key: InputKey, offset: int) -> bytes | None:
        """Empty at the file's end. None unless the file is whole."""
        if not (state := await self.state(key)).whole:
            return None
        async with self._part_slots:
            return await self._bucket.get(_part_path(key, offset)) if offset < state.size else b""

    async def delete(self, key: InputKey) -> None:
        async with self._lock(key):
            await self._bucket.delete(f"{key.path}/{_WHOLE}")  # first, in case of a crash
            await self._bucket.delete_all(key.path)

    async def _require_room(self, total: int, more: int) -> None:
        if total > MAX_INPUT_BYTES:
            raise OverLimit(f"an uploaded file may hold {MAX_INPUT_BYTES >> 30} GiB")
        if more > (room := await self._runs.room()):
            raise StoreFull(no_room(more, room))

    def _lock(self, key: InputKey) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


def _state(sha256: str, sizes: dict[str, int]) -> StoredInput:
    end = 0
    while not end % PART_BYTES and (size := sizes.get(_part_name(end))):
        end += size
    return StoredInput(sha256=sha256, size=end, whole=_WHOLE in sizes)


def _part_name(offset: int) -> str:
    return f"{offset:015d}"


def _part_path(key: InputKey, offset: int) -> str:
    return f"{key.path}/{_part_name(offset)}"

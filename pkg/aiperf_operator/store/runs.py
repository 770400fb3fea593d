"""Runs in a bucket.

    records/RUN.json        the RunRecord; writing it with `committedAt` is the commit
    parts/RUN/FILE/OFFSET   what has arrived of a run that is not committed
    files/RUN/FILE          the whole files of one that is

Only one process may use a bucket, as the list of runs is kept in memory.
"""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

import structlog
from pydantic import ValidationError

from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.store.bucket import Bucket, StoreError, StoreFull
from aiperf_operator.store.record import MAX_FILES, Plural, RunEntry, RunKey, RunRecord, StoredFile, no_room

log = structlog.get_logger()

MAX_PARTS = 200_000
MAX_STORED_NAME = 240
# Never promised to a run, so that records can still be written on a volume that is filling up.
SPARE_BYTES = 32 * 2**20
PARALLEL_READS = 32
PROBE_SECONDS = 5.0


class Refused(Exception):
    """The request is at fault, and repeating it cannot help."""


class OverLimit(Refused): ...


@dataclass
class _Upload:
    parts: dict[str, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))  # file: offset: size
    count: int = 0
    size: int = 0

    def add(self, name: str, offset: int, size: int) -> None:
        if offset not in self.parts[name]:
            self.count += 1
        self.size += size - self.parts[name].get(offset, 0)
        self.parts[name][offset] = size

    def chain(self, name: str, limit: int | None = None) -> tuple[list[int], int]:
        """The offsets of the parts that follow each other from the start, and their size in all."""
        offsets, end, parts = [], 0, self.parts.get(name, {})
        while parts.get(end) and (limit is None or end < limit):
            offsets.append(end)
            end += parts[end]
        return offsets, end


class RunStore:
    def __init__(self, bucket: Bucket, max_run_bytes: int) -> None:
        self.loaded = asyncio.Event()
        self._bucket = bucket
        self._max_run_bytes = max_run_bytes
        self._entries: dict[tuple[str, Plural, str], dict[RunKey, RunEntry]] = {}
        self._uploads: dict[RunKey, _Upload] = {}
        self._promised: dict[RunKey, int] = {}
        self._locks: WeakValueDictionary[RunKey, asyncio.Lock] = WeakValueDictionary()
        self._probed_at = -PROBE_SECONDS

    async def load(self) -> None:
        async def read(path: str) -> None:
            try:
                self._index(RunRecord.model_validate_json(await self._bucket.get(f"records/{path}")))
            except ValidationError as error:  # damaged, or from a later release: leave it untouched
                log.error("Skipped a record that cannot be read", path=path, error=str(error))

        await map_concurrently(read, await self._bucket.sizes("records"), PARALLEL_READS)
        self.loaded.set()

    def entries(self) -> Iterable[RunEntry]:
        return (entry for runs in self._entries.values() for entry in runs.values())

    def runs_of(self, namespace: str, plural: Plural, name: str) -> list[RunEntry]:
        """Oldest first, of every resource that had this name."""
        return sorted(
            self._entries.get((namespace, plural, name), {}).values(), key=lambda entry: entry.created_at
        )

    def runs_in(self, namespace: str, plural: Plural) -> list[RunEntry]:
        """Oldest first."""
        own = (each for each in self.entries() if (each.namespace, each.plural) == (namespace, plural))
        return sorted(own, key=lambda entry: entry.created_at)

    async def find(self, namespace: str, plural: Plural, name: str, run: str) -> RunRecord | None:
        """`run` is a run's id, a resource's UID for its last run, or `latest`."""
        runs = self.runs_of(namespace, plural, name)
        found = [entry for entry in runs if run in ("latest", entry.uid, entry.run_id)]
        return await self.record(found[-1].key) if found else None

    def entry(self, key: RunKey) -> RunEntry | None:
        return self._entries.get(key[:3], {}).get(key)

    async def room(self) -> int:
        """How large a new run may be. Raises StoreError if nothing can be written."""
        if not self.loaded.is_set():
            raise StoreError("the store has not been read yet")
        if time.monotonic() > self._probed_at + PROBE_SECONDS:
            await self._bucket.put("probe", b"ok")
            self._probed_at = time.monotonic()
        free = self._bucket.free_bytes()
        owed = sum(max(size - self._uploads[key].size, 0) for key, size in self._promised.items())
        if free is None:
            return self._max_run_bytes
        return min(max(free - owed - SPARE_BYTES, 0), self._max_run_bytes)

    async def open(self, record: RunRecord, expected_bytes: int) -> None:
        if self.entry(record.key) is None:
            if expected_bytes > (room := await self.room()):
                raise StoreFull(no_room(expected_bytes, room))
            self._uploads[record.key], self._promised[record.key] = _Upload(), expected_bytes
            try:
                await self._save(record)
            finally:
                if self.entry(record.key) is None:
                    self._release(record.key)

    async def record(self, key: RunKey) -> RunRecord:
        """For a run that is not committed, `files` is what has arrived."""
        record = await self._read(key)
        if record.committed_at is None and key.plural == "aiperfjobs":
            upload = await self._upload(key)
            record.files = [
                StoredFile(name=name, size=upload.chain(name)[1], in_parts=True)
                for name in sorted(upload.parts)
            ]
        return record

    async def update(self, key: RunKey, change: Callable[[RunRecord], None]) -> None:
        async with self._lock(key):
            record = await self._read(key)
            change(record)
            await self._save(record)

    async def put_part(self, key: RunKey, name: str, offset: int, data: bytes) -> None:
        async with self._lock(key):
            if (entry := self.entry(key)) is None or entry.committed_at:
                raise Refused("the run is already committed")
            upload = await self._upload(key)
            known = upload.parts.get(name, {}).get(offset, 0)
            if upload.size - known + len(data) > self._max_run_bytes:
                raise OverLimit(
                    f"a run may hold {self._max_run_bytes} bytes; raise the service's --max-run-gib"
                )
            if upload.count >= MAX_PARTS or (name not in upload.parts and len(upload.parts) >= MAX_FILES):
                raise OverLimit(f"a run may hold {MAX_FILES} files, in {MAX_PARTS} parts")
            if (free := self._bucket.free_bytes()) is not None and free - len(data) < SPARE_BYTES / 2:
                raise StoreFull(no_room(len(data), 0))
            await self._bucket.put(_part_path(key, name, offset), data)
            upload.add(name, offset, len(data))

    async def commit(
        self, key: RunKey, files: list[StoredFile], describe: Callable[[RunRecord], None]
    ) -> None:
        """Checks every file against its checksum, then makes them the run's in one write. Safe to repeat."""
        async with self._lock(key):
            record = await self._read(key)
            if record.committed_at:
                return
            upload = await self._upload(key)
            record.files = [await self._join(key, upload, file) for file in files]
            record.committed_at = time.time()
            describe(record)
            await self._save(record)
            if any(file.in_parts for file in record.files):
                for file in record.files:
                    if not file.in_parts:
                        await self._bucket.delete_all(f"parts/{key.path}/{_stored_name(file.name)}")
            else:
                await self._bucket.delete_all(f"parts/{key.path}")

    async def replace_files(self, record: RunRecord, files: dict[str, bytes]) -> None:
        """For a sweep, whose few files are rewritten as it goes."""
        async with self._lock(record.key):
            for name, data in files.items():
                await self._bucket.put(_file_path(record.key, name), data)
            record.files = [
                StoredFile(name=n, size=len(d), sha256=hashlib.sha256(d).hexdigest())
                for n, d in files.items()
            ]
            if known := self.entry(record.key):
                record.created_at = known.created_at
            await self._save(record)

    async def sweep_file(self, key: RunKey, name: str) -> tuple[StoredFile, bytes]:
        """With its size and checksum as they are now: a record that was read earlier may be out of date."""
        async with self._lock(key):
            if (file := (await self._read(key)).file(name)) is None:
                raise FileNotFoundError(name)
            return file, await self._bucket.get(_file_path(key, name))

    async def stream(self, key: RunKey, file: StoredFile) -> AsyncIterator[bytes]:
        """For a job, whose files are never replaced."""
        if file.in_parts:
            chunks = self._stream_parts(key, await self._upload(key), file)
        else:
            chunks = self._bucket.stream(_file_path(key, file.name))
        async for chunk in chunks:
            yield chunk

    async def delete(self, key: RunKey) -> None:
        async with self._lock(key):
            for area in ("parts", "files"):
                await self._bucket.delete_all(f"{area}/{key.path}")
            # Last, so that a crash leaves it to expire again.
            await self._bucket.delete(f"records/{key.path}.json")
            self._release(key)
            del self._entries[key[:3]][key]
            if not self._entries[key[:3]]:
                del self._entries[key[:3]]

    async def _join(self, key: RunKey, upload: _Upload, file: StoredFile) -> StoredFile:
        digest, size = hashlib.sha256(), 0

        async def checked() -> AsyncIterator[bytes]:
            nonlocal size
            async for chunk in self._stream_parts(key, upload, file):
                await asyncio.to_thread(digest.update, chunk)
                size += len(chunk)
                yield chunk

        free = self._bucket.free_bytes()
        in_parts = free is not None and free - file.size < SPARE_BYTES
        if in_parts:
            async for _ in checked():
                pass
        elif len(upload.chain(file.name)[0]) <= 1:
            await self._bucket.put(_file_path(key, file.name), b"".join([chunk async for chunk in checked()]))
        else:
            await self._bucket.put(_file_path(key, file.name), checked())
        if (size, digest.hexdigest()) != (file.size, file.sha256):
            raise Refused(f"the parts of {file.name} do not add up to its size and checksum")
        return file.model_copy(update={"in_parts": in_parts})

    async def _stream_parts(self, key: RunKey, upload: _Upload, file: StoredFile) -> AsyncIterator[bytes]:
        for offset in upload.chain(file.name, file.size)[0]:
            async for chunk in self._bucket.stream(_part_path(key, file.name, offset)):
                yield chunk

    async def _upload(self, key: RunKey) -> _Upload:
        if key in self._uploads:
            return self._uploads[key]
        upload = _Upload()
        for path, size in (await self._bucket.sizes(f"parts/{key.path}")).items():
            name, _, offset = path.partition("/")
            upload.add(unquote(name.replace("=", "%")), int(offset), size)
        entry = self.entry(key)
        return upload if entry is None or entry.ended_at else self._uploads.setdefault(key, upload)

    async def _read(self, key: RunKey) -> RunRecord:
        return RunRecord.model_validate_json(await self._bucket.get(f"records/{key.path}.json"))

    async def _save(self, record: RunRecord) -> None:
        if record.committed_at:
            record.file_count, record.size = len(record.files), sum(file.size for file in record.files)
        elif record.closed_at:
            upload = await self._upload(record.key)
            record.file_count, record.size = len(upload.parts), upload.size
        await self._bucket.put(f"records/{record.key.path}.json", record.model_dump_json().encode())
        self._index(record)
        if record.ended_at:
            self._release(record.key)

    def _index(self, record: RunRecord) -> None:
        self._entries.setdefault(record.key[:3], {})[record.key] = record.entry()

    def _release(self, key: RunKey) -> None:
        self._uploads.pop(key, None)
        self._promised.pop(key, None)

    def _lock(self, key: RunKey) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


def _stored_name(name: str, safe: str = "") -> str:
    """Only characters that every store keeps as they are. `=` stands for the `%` of percent-encoding."""
    stored = quote(name, safe=safe).replace("~", "%7E").replace("%", "=")
    if len(stored) > MAX_STORED_NAME:
        raise Refused(f"a file's name may take {MAX_STORED_NAME} bytes once encoded")
    return stored


def _part_path(key: RunKey, name: str, offset: int) -> str:
    return f"parts/{key.path}/{_stored_name(name)}/{offset:015d}"


def _file_path(key: RunKey, name: str) -> str:
    return f"files/{key.path}/{_stored_name(name, safe='/')}"

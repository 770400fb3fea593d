"""Runs in a bucket.

    records/RUN.json        the RunRecord; writing it with `committedAt` is the commit
    parts/RUN/FILE/OFFSET   what has arrived of a run that is not committed
    files/RUN/FILE          the whole files of one that is

Only one process may use a bucket: it alone knows what has changed since it indexed the records.
"""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote
from weakref import WeakValueDictionary

import structlog
from pydantic import ValidationError

from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.store.bucket import Bucket, StoreError, StoreFull
from aiperf_operator.store.index import Hit, RunIndex, Totals
from aiperf_operator.store.query import Plural, Query, Scope
from aiperf_operator.store.record import MAX_FILES, RunEntry, RunKey, RunRecord, Selector, StoredFile, no_room

log = structlog.get_logger()

MAX_PARTS = 200_000
MAX_STORED_NAME = 240
# Never promised to a run, so that records can still be written on a volume that is filling up.
SPARE_BYTES = 32 * 2**20
PARALLEL_READS = 32
PARTS_IN_MEMORY = 3
ENTRIES_AT_ONCE = 100
PROBE_SECONDS = 5.0
RETRY_SECONDS = 3
# How long a start waits for an index that is whole to be checked against the store. That then goes on behind.
CHECK_WAIT_SECONDS = 1.0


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
    """`retention_days` is for runs that set none. With no `index_folder`, the index is temporary."""

    def __init__(
        self,
        bucket: Bucket,
        max_run_bytes: int,
        retention_days: int | None = None,
        index_folder: Path | None = None,
    ) -> None:
        self.loaded = asyncio.Event()  # it can be used
        self.checked = asyncio.Event()  # and every record has been compared with the index
        self.retention_days = retention_days
        self._bucket = bucket
        self._max_run_bytes = max_run_bytes
        self._index = RunIndex(index_folder, bucket.location)
        self._uploads: dict[RunKey, _Upload] = {}
        self._promised: dict[RunKey, int] = {}
        self._locks: WeakValueDictionary[RunKey, asyncio.Lock] = WeakValueDictionary()
        self._part_slots = asyncio.Semaphore(PARTS_IN_MEMORY)
        self._probed_at = -PROBE_SECONDS

    async def keep_indexed(self) -> None:
        """Runs for ever."""
        while True:
            try:
                await self.load()
                await self._index.damaged.wait()
                self.loaded.clear()
                self.checked.clear()
            except (StoreError, FileNotFoundError) as error:
                log.error("Cannot use the store", error=str(error))
                if self._index.damaged.is_set():
                    self.loaded.clear()
                await asyncio.sleep(RETRY_SECONDS / 10 if self._index.damaged.is_set() else RETRY_SECONDS)

    def close(self) -> None:
        self._index.close()

    async def load(self) -> None:
        is_whole = self._index.open()
        if not is_whole:
            log.info("Building the index of stored runs")
        checking = asyncio.create_task(self._check_index())
        try:
            await asyncio.wait([checking], timeout=CHECK_WAIT_SECONDS if is_whole else None)
            if checking.done():
                checking.result()
            await map_concurrently(self._resume, await self.search(Query(judged=False)), PARALLEL_READS)
            self.loaded.set()
            await checking
        finally:
            checking.cancel()
        self.checked.set()

    async def search(self, query: Query, limit: int | None = None, offset: int = 0) -> list[RunEntry]:
        """Newest first."""
        hits = await self.hits(query, limit, offset)
        return [entry async for some in self.entries(hits) for entry in some]

    async def hits(self, query: Query, limit: int | None = None, offset: int = 0) -> list[Hit]:
        """The same, with the runs yet to be read by `entries`."""
        return await self._index.hits(query, limit, offset)

    async def entries(self, hits: list[Hit]) -> AsyncIterator[list[RunEntry]]:
        """A few at a time, without those that were deleted meanwhile."""
        for start in range(0, len(hits), ENTRIES_AT_ONCE):
            rows = (hit.row for hit in hits[start : start + ENTRIES_AT_ONCE])
            yield [self._with_retention(entry) for entry in self._index.entries(rows)]
            await asyncio.sleep(0)

    async def count(self, query: Query) -> int:
        return await self._index.count(query)

    async def last_runs(self, uids: Iterable[str]) -> dict[str, tuple[str, bool]]:
        return await self._index.last_runs(uids)

    def scopes(self) -> dict[Scope, Totals]:
        """Those that hold a run."""
        return self._index.totals()

    async def find(self, namespace: str, plural: Plural, name: str, run: str) -> RunRecord | None:
        """`run` is a run's id, a resource's UID for its last run, or `latest`."""
        query = Query.of(namespace, plural, name=name, id="" if run == "latest" else run)
        for entry in await self.search(query, 1):
            with suppress(FileNotFoundError):  # it has just been deleted
                return await self.record(entry.key)
        return None

    def entry(self, key: RunKey) -> RunEntry | None:
        entry = self._index.entry(key)
        return entry and self._with_retention(entry)

    async def expire(self, gates: Iterable[Selector]) -> None:
        """A run stays past its date while one of `gates`, or a stored run's gate, would choose it."""
        await self.checked.wait()
        for row in await self._index.expired(time.time(), self.retention_days, gates):
            for entry in self._index.entries([row]):
                await self.delete(entry.key)
                log.info("A run expired", run=entry.key.path)

    def used_share(self) -> float | None:
        """Of the volume, with what is set aside. None for a bucket."""
        space = self._bucket.space()
        return space and min((space.used + self._owed()) / max(space.used + space.free, 1), 1)

    async def room(self) -> int:
        """How large a new run may be. Raises StoreError if nothing can be written."""
        if not self.loaded.is_set():
            raise StoreError("the store has not been read yet")
        if time.monotonic() > self._probed_at + PROBE_SECONDS:
            await self._bucket.put("probe", b"ok")
            self._probed_at = time.monotonic()
        free = self._bucket.free_bytes()
        if free is None:
            return self._max_run_bytes
        return min(max(free - self._owed() - SPARE_BYTES, 0), self._max_run_bytes)

    async def open(self, record: RunRecord, expected_bytes: int) -> None:
        async with self._lock(record.key):
            if self.entry(record.key) is None:
                if expected_bytes > (room := await self.room()):
                    raise StoreFull(no_room(expected_bytes, room))
                record.reserved_bytes = self._promised[record.key] = expected_bytes
                try:
                    await self._save(record)
                except BaseException:
                    self._release(record.key)
                    raise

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

    async def put_part(self, key: RunKey, name: str, offset: int, part: IO[bytes], size: int) -> None:
        async with self._lock(key):
            if (entry := self.entry(key)) is None or entry.committed_at:
                raise Refused("the run is already committed")
            upload = await self._upload(key)
            known = upload.parts.get(name, {}).get(offset, 0)
            if upload.size - known + size > self._max_run_bytes:
                raise OverLimit(
                    f"a run may hold {self._max_run_bytes} bytes; raise the service's --max-run-gib"
                )
            if upload.count >= MAX_PARTS or (name not in upload.parts and len(upload.parts) >= MAX_FILES):
                raise OverLimit(f"a run may hold {MAX_FILES} files, in {MAX_PARTS} parts")
            if (free := self._bucket.free_bytes()) is not None and free - size < SPARE_BYTES / 2:
                raise StoreFull(no_room(size, 0))
            async with self._part_slots:  # last, so that nobody holds one while waiting for something else
                await self._bucket.put(_part_path(key, name, offset), part.read())
            upload.add(name, offset, size)

    async def commit(
        self, key: RunKey, files: list[StoredFile], describe: Callable[[RunRecord], None]
    ) -> None:
        """Checks every file against its checksum, then makes them the run's in one write. Safe to repeat."""
        async with self._lock(key):
            record = await self._read(key)
            if record.committed_at:
                self._note(record, "")  # the first try may have failed just before this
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
            self._index.remove(key)

    async def _check_index(self) -> None:
        """Reads the records that are new or changed, and forgets those that are gone."""
        seen = set()

        async def check(listed: tuple[str, str]) -> None:
            path, version = listed
            steps = path.removesuffix(".json").split("/")
            if len(steps) != len(RunKey._fields) or not path.endswith(".json"):
                log.error("Skipped a file that is not where a record would be", path=path)
                return
            key = RunKey._make(steps)
            row, indexed = self._index.row_and_version(key)
            if indexed != version or not version:
                await self._index_again(key, version)
                row, _ = self._index.row_and_version(key)
            seen.add(row)

        async for some in self._bucket.versions("records"):
            await map_concurrently(check, some.items(), PARALLEL_READS)
        await map_concurrently(self._index_again, await self._index.other_keys(seen), PARALLEL_READS)
        self._index.mark_whole()

    async def _index_again(self, key: RunKey, version: str = "") -> RunRecord | None:
        async with self._lock(key):
            try:
                if (record := await self._read(key)).key == key:
                    self._note(record, version)
                    return record
                log.error("Skipped a record that belongs elsewhere", run=key.path)
            except ValidationError as error:  # damaged, or from a later release: leave it untouched
                log.error("Skipped a record that cannot be read", run=key.path, error=str(error))
            except FileNotFoundError:
                pass
            self._index.remove(key)
            return None

    async def _resume(self, entry: RunEntry) -> None:
        """Of a run that was under way: a crash may have kept its last write from the index."""
        if not entry.ended_at:
            record = await self._index_again(entry.key)
            if record and not record.ended_at:
                await self._upload(record.key)
                self._promised[record.key] = record.reserved_bytes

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
        record = RunRecord.model_validate_json(await self._bucket.get(f"records/{key.path}.json"))
        record.ttl_days = record.own_ttl_days or self.retention_days
        return record

    async def _save(self, record: RunRecord) -> None:
        if record.committed_at:
            record.file_count, record.size = len(record.files), sum(file.size for file in record.files)
        elif record.closed_at:
            upload = await self._upload(record.key)
            record.file_count, record.size = len(upload.parts), upload.size
        record.ttl_days = record.own_ttl_days
        if record.ended_at:
            record.reserved_bytes = 0
        data = record.model_dump_json().encode()
        self._note(record, await self._bucket.put(f"records/{record.key.path}.json", data))

    def _note(self, record: RunRecord, version: str) -> None:
        if record.ended_at:
            self._release(record.key)
        self._index.put(record, version)

    def _with_retention(self, entry: RunEntry) -> RunEntry:
        entry.ttl_days = entry.ttl_days or self.retention_days
        return entry

    def _owed(self) -> int:
        arrived = {key: upload.size for key, upload in self._uploads.items()}
        return sum(max(size - arrived.get(key, 0), 0) for key, size in self._promised.items())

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

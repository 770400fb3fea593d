"""Runs in a bucket: finding, uploading, reading and deleting them.

Only one process may use a bucket: it alone knows what has changed since it indexed the records.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import structlog

from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.store import layout
from aiperf_operator.store.bucket import Bucket, StoreError, StoreFull
from aiperf_operator.store.index import Hit, Totals
from aiperf_operator.store.query import Plural, Query, Scope
from aiperf_operator.store.record import MAX_FILES, RunEntry, RunKey, RunRecord, Selector, StoredFile, no_room
from aiperf_operator.store.records import PARALLEL_READS, Records
from aiperf_operator.store.refusal import OverLimit, Refused
from aiperf_operator.store.room import SPARE_BYTES, Room, Upload

log = structlog.get_logger()

MAX_PARTS = 200_000
PARTS_IN_MEMORY = 3
ENTRIES_AT_ONCE = 100
PROBE_SECONDS = 5.0


class RunStore:
    """`retention_days` is for runs that set none. With no `index_folder`, the index is temporary."""

    def __init__(
        self,
        bucket: Bucket,
        max_run_bytes: int,
        retention_days: int | None = None,
        index_folder: Path | None = None,
    ) -> None:
        self.retention_days = retention_days
        self._bucket = bucket
        self._room = Room(bucket, max_run_bytes)
        self._records = Records(bucket, index_folder)
        self._index, self._lock = self._records.index, self._records.lock
        self.loaded, self.checked = self._records.loaded, self._records.checked
        self._part_slots = asyncio.Semaphore(PARTS_IN_MEMORY)
        self._probed_at = -PROBE_SECONDS

    async def keep_indexed(self) -> None:
        """Runs for ever."""
        await self._records.keep_indexed(before_use=self._resume_all)

    async def load(self) -> None:
        await self._records.load(before_use=self._resume_all)

    async def close(self) -> None:
        await self._records.close()

    async def search(self, query: Query, limit: int | None = None, offset: int = 0) -> list[RunEntry]:
        """Newest first."""
        hits = await self.hits(query, limit, offset)
        return [entry async for some in self.entries(hits) for entry in some]

    async def hits(self, query: Query, limit: int | None = None, offset: int = 0) -> list[Hit]:
        """The same, with the runs yet to be read by `entries`."""
        return await self._index.hits(query, limit, offset)

    async def entries(self, hits: list[Hit]) -> AsyncIterator[list[RunEntry]]:
        """A few at a time, without those that were deleted meanwhile."""
        async for some in self.entries_as_json(hits):
            yield [RunEntry.model_validate_json(each) for each in some]

    async def entries_as_json(self, hits: list[Hit]) -> AsyncIterator[list[bytes]]:
        """The same unparsed, each with its `expiresAt`."""
        for start in range(0, len(hits), ENTRIES_AT_ONCE):
            rows = (hit.row for hit in hits[start : start + ENTRIES_AT_ONCE])
            yield self._index.entries_as_json(rows, self.retention_days)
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
        return self._index.entry(key, self.retention_days)

    async def expire(self, gates: Iterable[Selector]) -> None:
        """A run stays past its date while one of `gates`, or a stored run's gate, would choose it."""
        await self.checked.wait()
        for row in await self._index.expired(time.time(), self.retention_days, gates):
            for entry in self._index.entries([row], self.retention_days):
                await self.delete(entry.key)
                log.info("A run expired", run=entry.key.path)

    def used_share(self) -> float | None:
        return self._room.used_share()

    async def room(self) -> int:
        """How large a new run may be. Raises StoreError if nothing can be written."""
        if not self.loaded.is_set():
            raise StoreError("the store has not been read yet")
        if time.monotonic() > self._probed_at + PROBE_SECONDS:
            await self._bucket.put("probe", b"ok")
            self._probed_at = time.monotonic()
        return self._room.for_a_new_run()

    async def open(self, record: RunRecord, expected_bytes: int) -> None:
        async with self._lock(record.key):
            if self.entry(record.key) is None:
                if expected_bytes > (room := await self.room()):
                    raise StoreFull(no_room(expected_bytes, room))
                record.reserved_bytes = self._room.promised[record.key] = expected_bytes
                try:
                    await self._save(record)
                except BaseException:
                    self._room.release(record.key)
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
            if upload.size - known + size > self._room.max_run_bytes:
                raise OverLimit(
                    f"a run may hold {self._room.max_run_bytes} bytes; raise the service's --max-run-gib"
                )
            if upload.count >= MAX_PARTS or (name not in upload.parts and len(upload.parts) >= MAX_FILES):
                raise OverLimit(f"a run may hold {MAX_FILES} files, in {MAX_PARTS} parts")
            if not self._room.fits(size, spare=SPARE_BYTES / 2):
                raise StoreFull(no_room(size, 0))
            async with self._part_slots:  # last, so that nobody holds one while waiting for something else
                await self._bucket.put(layout.part_path(key, name, offset), part.read())
            upload.add(name, offset, size)

    async def commit(
        self, key: RunKey, files: list[StoredFile], describe: Callable[[RunRecord], None]
    ) -> None:
        """Checks every file against its checksum, then makes them the run's in one write. Safe to repeat."""
        async with self._lock(key):
            record = await self._read(key)
            if record.committed_at:
                self._index.put(record, "")  # the first try may have failed just before this
                self._room.release(key)
                return
            upload = await self._upload(key)
            record.files = [await self._join(key, upload, file) for file in files]
            record.committed_at = time.time()
            describe(record)
            await self._save(record)
            if any(file.in_parts for file in record.files):
                for file in record.files:
                    if not file.in_parts:
                        await self._bucket.delete_all(layout.parts_folder(key, file.name))
            else:
                await self._bucket.delete_all(layout.parts_folder(key))

    async def replace_files(self, record: RunRecord, files: dict[str, bytes]) -> None:
        """For a sweep, whose few files are rewritten as it goes."""
        async with self._lock(record.key):
            for name, data in files.items():
                await self._bucket.put(layout.file_path(record.key, name), data)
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
            return file, await self._bucket.get(layout.file_path(key, name))

    async def stream(self, key: RunKey, file: StoredFile) -> AsyncIterator[bytes]:
        """For a job, whose files are never replaced."""
        if file.in_parts:
            chunks = self._stream_parts(key, await self._upload(key), file)
        else:
            chunks = self._bucket.stream(layout.file_path(key, file.name))
        async for chunk in chunks:
            yield chunk

    async def delete(self, key: RunKey) -> None:
        async with self._lock(key):
            for folder in (layout.parts_folder(key), layout.files_folder(key)):
                await self._bucket.delete_all(folder)
            await self._records.delete(key)  # last, so that a crash leaves it to expire again
            self._room.release(key)

    async def _resume_all(self) -> None:
        await map_concurrently(self._resume, await self.search(Query(judged=False)), PARALLEL_READS)

    async def _resume(self, entry: RunEntry) -> None:
        """Of a run that was under way: a crash may have kept its last write from the index."""
        if not entry.ended_at:
            record = await self._records.index_again(entry.key)
            if record and not record.ended_at:
                await self._upload(record.key)
                self._room.promised[record.key] = record.reserved_bytes

    async def _join(self, key: RunKey, upload: Upload, file: StoredFile) -> StoredFile:
        digest, size = hashlib.sha256(), 0

        async def checked() -> AsyncIterator[bytes]:
            nonlocal size
            async for chunk in self._stream_parts(key, upload, file):
                await asyncio.to_thread(digest.update, chunk)
                size += len(chunk)
                yield chunk

        in_parts = not self._room.fits(file.size)
        if in_parts:
            async for _ in checked():
                pass
        elif len(upload.chain(file.name)[0]) <= 1:
            await self._bucket.put(
                layout.file_path(key, file.name), b"".join([chunk async for chunk in checked()])
            )
        else:
            await self._bucket.put(layout.file_path(key, file.name), checked())
        if (size, digest.hexdigest()) != (file.size, file.sha256):
            raise Refused(f"the parts of {file.name} do not add up to its size and checksum")
        return file.model_copy(update={"in_parts": in_parts})

    async def _stream_parts(self, key: RunKey, upload: Upload, file: StoredFile) -> AsyncIterator[bytes]:
        for offset in upload.chain(file.name, file.size)[0]:
            async for chunk in self._bucket.stream(layout.part_path(key, file.name, offset)):
                yield chunk

    async def _upload(self, key: RunKey) -> Upload:
        if key in self._room.uploads:
            return self._room.uploads[key]
        upload = Upload()
        for path, size in (await self._bucket.sizes(layout.parts_folder(key))).items():
            upload.add(*layout.name_and_offset(path), size)
        entry = self.entry(key)
        return upload if entry is None or entry.ended_at else self._room.uploads.setdefault(key, upload)

    async def _read(self, key: RunKey) -> RunRecord:
        record = await self._records.read(key)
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
        await self._records.write(record)
        if record.ended_at:
            self._room.release(record.key)

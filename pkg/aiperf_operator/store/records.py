"""The records in the bucket, which are the truth, and the index that is kept in step with them."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from weakref import WeakValueDictionary

import structlog
from pydantic import ValidationError

from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.store.bucket import Bucket, StoreError
from aiperf_operator.store.index import RunIndex
from aiperf_operator.store.index_copy import IndexCopy
from aiperf_operator.store.layout import RECORDS, key_of_record, record_path
from aiperf_operator.store.record import RunKey, RunRecord

log = structlog.get_logger()

PARALLEL_READS = 32
RETRY_SECONDS = 3
# How long a start waits for a current index to be checked against the store. That then goes on behind.
CHECK_WAIT_SECONDS = 1.0


class Records:
    """Hold a run's `lock` while you change it. With no `index_folder`, the index is temporary."""

    def __init__(self, bucket: Bucket, index_folder: Path | None) -> None:
        self.loaded = asyncio.Event()  # the index can be used
        self.checked = asyncio.Event()  # and every record has been compared with it
        self.index = RunIndex(index_folder, bucket.location)
        self._bucket = bucket
        self._copy = IndexCopy(bucket, self.index)
        self._locks: WeakValueDictionary[RunKey, asyncio.Lock] = WeakValueDictionary()

    def lock(self, key: RunKey) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def read(self, key: RunKey) -> RunRecord:
        return RunRecord.model_validate_json(await self._bucket.get(record_path(key)))

    async def write(self, record: RunRecord) -> None:
        await self._copy.outdate()
        version = await self._bucket.put(record_path(record.key), record.model_dump_json().encode())
        self.index.put(record, version)

    async def delete(self, key: RunKey) -> None:
        await self._copy.outdate()
        await self._bucket.delete(record_path(key))
        self.index.remove(key)

    async def keep_indexed(self, before_use: Callable[[], Awaitable[None]]) -> None:
        """Runs for ever."""
        while True:
            try:
                await self.load(before_use)
                await self.index.damaged.wait()
                self.loaded.clear()
                self.checked.clear()
            except (StoreError, FileNotFoundError) as error:
                log.error("Cannot use the store", error=str(error))
                if self.index.damaged.is_set():
                    self.loaded.clear()
                await asyncio.sleep(RETRY_SECONDS / 10 if self.index.damaged.is_set() else RETRY_SECONDS)

    async def load(self, before_use: Callable[[], Awaitable[None]]) -> None:
        is_current = self.index.open() or await self._copy.restore()
        if not is_current:
            log.info("Building the index of stored runs")
            self.index.mark_unchecked()
        checking = asyncio.create_task(self._check_index())
        try:
            await asyncio.wait([checking], timeout=CHECK_WAIT_SECONDS if is_current else None)
            if checking.done():
                checking.result()
            await before_use()
            self.loaded.set()
            await checking
        finally:
            checking.cancel()
        self.checked.set()
        if not is_current:
            await self._copy.save(is_final=False)

    async def close(self) -> None:
        """Once nothing writes any more."""
        if self.loaded.is_set():
            await self._copy.save(is_final=True)
        self.index.close()

    async def index_again(self, key: RunKey, version: str = "") -> RunRecord | None:
        async with self.lock(key):
            try:
                if (record := await self.read(key)).key == key:
                    self.index.put(record, version)
                    return record
                log.error("Skipped a record that belongs elsewhere", run=key.path)
            except ValidationError as error:  # damaged, or from a later release: leave it untouched
                log.error("Skipped a record that cannot be read", run=key.path, error=str(error))
            except FileNotFoundError:
                pass
            self.index.remove(key)
            return None

    async def _check_index(self) -> None:
        """Reads the records that are new or changed, and forgets those that are gone."""
        seen = set()

        async def read_again(listed: tuple[RunKey, str]) -> None:
            await self.index_again(*listed)
            seen.add(self.index.row_and_version(listed[0])[0])

        async for some in self._bucket.versions(RECORDS):
            changed = []
            for path, version in some.items():
                if (key := key_of_record(path)) is None:
                    log.error("Skipped a file that is not where a record would be", path=path)
                    continue
                row, indexed = self.index.row_and_version(key)
                if version and indexed == version:
                    seen.add(row)
                else:
                    changed.append((key, version))
            await map_concurrently(read_again, changed, PARALLEL_READS)
        await map_concurrently(self.index_again, await self.index.other_keys(seen), PARALLEL_READS)
        self.index.mark_whole()

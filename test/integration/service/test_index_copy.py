"""A results pod with a bucket starts with an empty disk, and takes its index from the bucket."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from aiperf_operator.store.bucket import Bucket
from aiperf_operator.store.index_copy import COPY
from aiperf_operator.store.query import Query
from aiperf_operator.store.record import RunRecord, Verdict
from aiperf_operator.store.runs import RunStore

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(60)]


class WatchedBucket(Bucket):
    """Counts the records that are read. Listing them waits for `may_list`."""

    def __init__(self, location):
        super().__init__(location)
        self.reads = 0
        self.may_list = asyncio.Event()
        self.may_list.set()

    async def get(self, path):
        self.reads += path.startswith("records/")
        return await super().get(path)

    async def versions(self, prefix):
        await self.may_list.wait()
        async for some in super().versions(prefix):
            yield some


@pytest.fixture
def bucket(s3, monkeypatch):
    for name, value in s3.settings["env"].items():
        monkeypatch.setenv(name, value)
    return WatchedBucket(s3.settings["store"])


@asynccontextmanager
async def new_pod(bucket, *, crashes=False):
    bucket.reads = 0
    store = RunStore(bucket, 2**40)
    indexing = asyncio.create_task(store.keep_indexed())
    yield store
    indexing.cancel()
    await asyncio.wait([indexing])
    if crashes:
        store.loaded.clear()  # so it saves nothing
    await store.close()


async def add(store, *names):
    await store.checked.wait()
    for name in names:
        passed = Verdict(phase="Succeeded", reason="Succeeded")
        identity = {"namespace": "team", "plural": "aiperfsweeps", "name": name, "uid": name, "run_id": name}
        await store.replace_files(RunRecord(**identity, epoch=1, created_at=1, verdict=passed), {})


async def names(store):
    await store.loaded.wait()
    return sorted(run.name for run in await store.search(Query()))


async def test_after_a_clean_stop_the_next_pod_serves_without_listing_or_reading_a_record(bucket):
    async with new_pod(bucket) as store:
        await add(store, "a", "b")
    bucket.may_list.clear()

    async with new_pod(bucket) as store:
        assert await names(store) == ["a", "b"]
        assert bucket.reads == 0


async def test_after_a_crash_the_next_pod_serves_only_once_it_has_read_what_changed(bucket):
    async with new_pod(bucket) as store:
        await add(store, "a", "b", "c")
    async with new_pod(bucket, crashes=True) as store:
        await add(store, "d")
        [first] = await store.search(Query(name="a"))
        await store.delete(first.key)
    bucket.may_list.clear()

    async with new_pod(bucket) as store:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(store.loaded.wait(), 2)
        bucket.may_list.set()

        assert await names(store) == ["b", "c", "d"]
        assert bucket.reads == 2  # the new one, and a look for the one that is gone


@pytest.mark.parametrize("damage", ["overwritten", "cut", "deleted"])
async def test_a_damaged_copy_costs_no_run(bucket, damage):
    async with new_pod(bucket) as store:
        await add(store, "a", "b")
    if damage == "deleted":
        await bucket.delete(COPY)
    else:
        await bucket.put(COPY, b"x" * 9000 if damage == "overwritten" else (await bucket.get(COPY))[:9000])

    async with new_pod(bucket) as store:
        assert await names(store) == ["a", "b"]

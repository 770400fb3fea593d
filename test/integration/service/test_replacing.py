"""Objects that are read while they are replaced."""

import asyncio
import hashlib
from contextlib import asynccontextmanager

import pytest

from aiperf_operator.store.bucket import CHUNK_BYTES, Bucket, StoreError
from aiperf_operator.store.record import RunRecord
from aiperf_operator.store.runs import RunStore

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

VERSIONS = [b"a" * 10, b"b" * 5000, b"c" * 300]


@pytest.fixture(params=["volume", "s3"])
def backend(request):
    return request.param


@pytest.fixture
def bucket(backend, request, tmp_path, monkeypatch):
    if backend == "volume":
        return Bucket(str(tmp_path / "store"))
    settings = request.getfixturevalue("s3").settings
    for name, value in settings["env"].items():
        monkeypatch.setenv(name, value)
    return Bucket(settings["store"])


@asynccontextmanager
async def replacing(write):
    """Yields the task that writes one version after another."""

    async def write_many():
        for version in VERSIONS * 20:
            await write(version)

    await write(VERSIONS[0])
    async with asyncio.TaskGroup() as group:
        yield group.create_task(write_many())


async def test_a_read_gives_one_whole_version(bucket):
    seen = set()
    async with replacing(lambda data: bucket.put("object", data)) as writer:
        while not writer.done():
            seen.add(await bucket.get("object"))
    assert len(seen) > 1
    assert seen <= set(VERSIONS)


async def test_a_stream_never_mixes_two_versions(bucket, backend):
    old = b"a" * (CHUNK_BYTES + 10)
    await bucket.put("object", old)
    chunks = bucket.stream("object")
    first = await anext(chunks)
    await bucket.put("object", b"b" * len(old))
    if backend == "volume":
        assert first + b"".join([chunk async for chunk in chunks]) == old
    else:
        with pytest.raises(StoreError, match="precondition"):
            await anext(chunks)


async def test_a_sweeps_file_comes_with_its_own_size_and_checksum(bucket):
    store, seen = RunStore(bucket, 2**20), set()
    record = RunRecord(
        namespace="team", plural="aiperfsweeps", name="s", uid="u", run_id="u", epoch=1, created_at=1
    )
    async with replacing(lambda data: store.replace_files(record, {"f": data})) as writer:
        while not writer.done():
            file, data = await store.sweep_file(record.key, "f")
            assert (file.size, file.sha256) == (len(data), hashlib.sha256(data).hexdigest())
            seen.add(data)
    assert len(seen) > 1

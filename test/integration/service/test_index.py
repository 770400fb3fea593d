"""The index of stored runs, against the records that it stands for."""

import asyncio
import io
import json
import random
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress

import pytest

from aiperf_operator.store.bucket import Bucket, Space, StoreError, StoreFull
from aiperf_operator.store.query import Query
from aiperf_operator.store.record import DAY, MIB, RunRecord, Selector, Verdict
from aiperf_operator.store.room import SPARE_BYTES
from aiperf_operator.store.runs import RunStore
from hack.bench.invented_runs import store_job
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(60)]

EVERY_RUN = Query()


class CountingBucket(Bucket):
    reads = 0

    async def get(self, path):
        self.reads += 1
        return await super().get(path)


@asynccontextmanager
async def running(bucket, retention_days=None, index="index"):
    store = RunStore(bucket, 2**40, retention_days, bucket.folder / index)
    indexing = asyncio.create_task(store.keep_indexed())
    await store.checked.wait()
    yield store
    indexing.cancel()
    await asyncio.wait([indexing])
    await store.close()


@pytest.fixture
def bucket(tmp_path):
    return CountingBucket(str(tmp_path))


async def names(store, query=EVERY_RUN):
    return [run.name for run in await store.search(query)]


def ended(days_ago):
    when = time.time() - days_ago * DAY
    return {"created_at": when, "committed_at": when}


async def test_any_query_finds_what_a_scan_of_the_records_would(bucket):
    chance = random.Random(18)
    verdicts = [
        None,
        Verdict(phase="Completed", reason="Completed"),
        Verdict(phase="Failed", reason="OOMKilled"),
    ]
    labels = [{}, {"a": "1"}, {"a": "2", "b": "%'"}, {"b": ""}]
    runs = [
        store_job(
            bucket.folder,
            chance.choice(["one", "two"]),
            chance.choice(["night", "nightly", "day"]),
            created_at=when,
            uid=f"uid-{chance.randrange(20)}",
            verdict=chance.choice(verdicts),
            labels=chance.choice(labels),
            partial=chance.random() < 0.3,
        )
        for when in chance.sample(range(1000), 80)
    ]
    runs.sort(key=lambda run: -run.created_at)
    uids = ["uid-1", "uid-2", "uid-3"]
    filters = [
        ({"scopes": [("one", "aiperfjobs")]}, lambda run: run.namespace == "one"),
        ({"name": "night"}, lambda run: run.name == "night"),
        ({"run": runs[5].run_id}, lambda run: run is runs[5]),
        ({"id": "uid-1"}, lambda run: run.uid == "uid-1"),
        ({"uids": uids}, lambda run: run.uid in uids),
        ({"except_uids": uids}, lambda run: run.uid not in uids),
        ({"unless_judged": uids}, lambda run: run.verdict or run.uid not in uids),
        ({"labels": labels[2]}, lambda run: run.labels == labels[2]),
        ({"labels": labels[1]}, lambda run: run.labels == labels[1]),
        ({"scopes": [("one", "aiperfjobs"), ("two", "aiperfsweeps")]}, lambda run: run.namespace == "one"),
        ({"without_label": "b"}, lambda run: "b" not in run.labels),
        ({"words": ["IGHT", "oomk"]}, lambda run: run.name != "day" and run.verdict == verdicts[2]),
        ({"judged": False}, lambda run: not run.verdict),
        ({"passed": True}, lambda run: run.verdict == verdicts[1] and not run.partial),
        ({"before": 500}, lambda run: run.created_at < 500),
    ]
    async with running(bucket) as store:
        for chosen in [[each] for each in filters] + [chance.sample(filters, 3) for _ in range(60)]:
            by_field = {name: (value, fits) for fields, fits in chosen for name, value in fields.items()}
            query = Query(**{name: value for name, (value, _) in by_field.items()})
            wanted = [run.entry() for run in runs if all(fits(run) for _, fits in by_field.values())]
            assert [run.model_dump() for run in await store.search(query)] == [r.model_dump() for r in wanted]
            assert [run.key for run in await store.search(query, 3, 2)] == [run.key for run in wanted[2:5]]
            assert await store.count(query) == len(wanted)
        assert sum(each.runs for each in store.scopes().values()) == len(runs)


async def test_a_restart_reads_only_the_records_that_changed_behind_its_back(bucket):
    stored = {name: store_job(bucket.folder, "team", name) for name in ("same", "saved", "edited", "removed")}
    async with running(bucket) as store:
        await store.update(stored["saved"].key, lambda record: record.labels.update(a="1"))
    path = {name: bucket.folder / f"records/{run.key.path}.json" for name, run in stored.items()}
    path["edited"].write_text(json.dumps(json.loads(path["edited"].read_text()) | {"labels": {"a": "1"}}))
    path["removed"].unlink()
    store_job(bucket.folder, "team", "added")
    bucket.reads = 0
    async with running(bucket) as store:
        assert sorted(await names(store)) == ["added", "edited", "same", "saved"]
        assert sorted(await names(store, Query(labels={"a": "1"}))) == ["edited", "saved"]
    assert bucket.reads == 3


@pytest.mark.parametrize("harm", ["deleted", "overwritten", "cut", "later pages zeroed", "unwritable"])
async def test_an_index_that_was_harmed_is_made_again(bucket, harm):
    for number in range(30):
        store_job(bucket.folder, "team", f"run-{number}")
    async with running(bucket):
        pass
    file = bucket.folder / "index/runs.sqlite"
    whole = file.read_bytes()
    left = {
        "overwritten": b"text" * 999,
        "cut": whole[:9000],
        "later pages zeroed": whole[:-20_480] + bytes(20_480),
    }
    file.write_bytes(left[harm]) if harm in left else file.unlink()
    (bucket.folder / "file").touch()
    async with running(bucket, index="file/index" if harm == "unwritable" else "index") as store:

        async def found():
            with suppress(StoreError):
                return store.loaded.is_set() and await names(store)

        assert len(await eventually(found)) == 30


async def test_a_second_service_on_one_volume_is_kept_out(bucket):
    script = (
        "import asyncio, pathlib, sys; from aiperf_operator.store.index import RunIndex\n"
        "RunIndex(pathlib.Path(sys.argv[1], 'index'), sys.argv[1]).open()"
    )
    async with running(bucket):
        second = await asyncio.to_thread(
            subprocess.run, [sys.executable, "-c", script, bucket.folder], capture_output=True, text=True
        )
    assert "another results service uses the index" in second.stderr


@pytest.mark.parametrize(
    ("retention_days", "kept"), [(None, {"default", "older", "own-long"}), (45, {"default", "own-long"})]
)
async def test_only_a_date_that_somebody_asked_for_counts(bucket, retention_days, kept):
    for name, days_ago, spec in (
        ("default", 40, {}),
        ("older", 400, {}),
        ("own", 40, {"resultsTtlDays": 30}),
        ("own-long", 50, {"resultsTtlDays": 60}),
    ):  # as 0.1.0 stored them
        store_job(
            bucket.folder, "team", name, ttl_days=spec.get("resultsTtlDays", 30), spec=spec, **ended(days_ago)
        )
    async with running(bucket, retention_days) as store:
        await store.expire([])
        assert set(await names(store)) == kept
        [entry] = await store.search(Query(name="default"))
        assert entry.ttl_days == (await store.record(entry.key)).ttl_days == retention_days


async def test_expiry_keeps_each_baseline_and_survives_deletes_meanwhile(bucket):
    def gate(series):
        return Selector(namespace="team", plural="aiperfjobs", labels={"series": series})

    runs = [
        store_job(bucket.folder, "team", f"{series}-{age}", labels={"series": series}, **ended(10 + age))
        for series in ("live", "stored", "unused")
        for age in range(10)
    ]
    store_job(bucket.folder, "team", "gated", baseline=gate("stored"), **ended(0))
    async with running(bucket, retention_days=1) as store:
        by_hand = [store.delete(run.key) for run in runs if run.name[-1] in "357" for _ in range(2)]
        await asyncio.gather(store.expire([gate("live")]), *by_hand)
        assert sorted(await names(store)) == ["gated", "live-0", "stored-0"]
    assert len(list((bucket.folder / "records").rglob("*.json"))) == 3


async def test_room_that_was_set_aside_stays_so_across_a_restart(bucket, monkeypatch):
    monkeypatch.setattr(bucket, "space", lambda: Space(0, SPARE_BYTES + 100 * MIB))
    first, second = (
        RunRecord(namespace="team", plural="aiperfjobs", name=n, uid=n, run_id=n, epoch=1, created_at=1)
        for n in "ab"
    )
    async with running(bucket) as store:
        await store.open(first, 70 * MIB)
        await store.put_part(first.key, "f", 0, io.BytesIO(bytes(MIB)), MIB)
    async with running(bucket) as store:
        assert await store.room() == 31 * MIB
        with pytest.raises(StoreFull):
            await store.open(second, 70 * MIB)
        await store.commit(first.key, [], lambda _: None)
        await store.open(second, 70 * MIB)

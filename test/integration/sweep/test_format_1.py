"""Sweeps that the release of format 1 ran. `halfway.json` has their objects after three runs, and the other
files are what that release made of them at the end."""

import csv
import io
import json
from pathlib import Path

import pytest

from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.model.aggregate import Aggregate, Sweep
from aiperf_operator.sweep.ledger import FORMAT
from controller_runtime.kinds import CONFIG_MAP
from controller_runtime.meta import condition_is_true, find_condition, uid_of
from test.utils.results import call
from test.utils.sweeps import CONCURRENCY, measured

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]

both_kinds = pytest.mark.parametrize("kind", ["grid", "search"])
# Identities and times are new in each cluster, and the judge words a miss in its own way.
DIFFERENT = {"namespace", "uid", "childUid", "runEpoch", "childRunEpoch", "sweep_run_epoch"}
DIFFERENT |= {"startedAt", "completedAt"}


def fixture(kind, name):
    return (Path(__file__).parent / "format_1" / kind / name).read_text()


def comparable(data):
    if isinstance(data, dict):
        kept = {key: value for key, value in data.items() if key not in DIFFERENT}
        return {key: len(value) if key == "misses" else comparable(value) for key, value in kept.items()}
    return [comparable(each) for each in data] if isinstance(data, list) else data


@pytest.fixture
def restore(apply, client, namespace):
    async def restore(kind):
        """Only the UIDs change, since the apiserver gives those."""
        text = fixture(kind, "halfway.json")
        old = json.loads(text)
        sweep = await apply(old["sweep"]["spec"])
        await client.patch_status(AIPERF_SWEEP, sweep.created, old["sweep"]["status"])
        text = text.replace(uid_of(old["sweep"]), sweep.uid)

        async def create(kind, obj):
            metadata = obj["metadata"] | {"namespace": namespace, "uid": None}
            return await client.create(kind, obj | {"metadata": metadata})

        job = await create(AIPERF_JOB, json.loads(text)["runningJob"])
        (chunk,) = json.loads(text.replace(uid_of(old["runningJob"]), uid_of(job)))["ledger"]
        return sweep, await create(CONFIG_MAP, chunk)

    return restore


@both_kinds
def test_an_aggregate_opens_whole(kind):
    text, status = fixture(kind, "aggregate.json"), json.loads(fixture(kind, "final_status.json"))
    assert Sweep.parse(text).to_json() == json.loads(text)
    extract = {key: value for key, value in status["aggregate"].items() if key not in ("parent", "children")}
    assert Aggregate.from_status(status).to_status() == extract


async def test_a_half_finished_search_keeps_its_runs_and_finds_the_same_answer(restore, start_manager):
    sweep, _ = await restore("search")
    await start_manager()
    old = json.loads(fixture("search", "aggregate.json"))
    runs = {
        each["values"][CONCURRENCY]: run for each, run in zip(old["variations"], old["runs"], strict=True)
    }

    def server(values):
        load = values[CONCURRENCY]
        if load not in runs:
            return measured(latency=17 * load)
        return {key: runs[load][key] for key in ("summary", "reason", "validity")}

    status, old_status = await sweep.serve(server), json.loads(fixture("search", "final_status.json"))
    assert comparable(status["runs"][:4]) == comparable(old_status["runs"][:4])
    assert len(await sweep.children()) == status["completedRuns"] - 3
    (answer,), (old_answer,) = status["aggregate"]["searches"], old["searches"]
    assert answer["outcome"] == old_answer["outcome"]
    for end in ("passing", "failing"):
        assert answer[end]["values"] == old_answer[end]["values"]


async def test_a_half_finished_grid_ends_as_it_would_have(restore, start_manager, servers):
    kind = "grid"
    sweep, _ = await restore(kind)
    results = await servers.results()
    await start_manager(f"--results-url={results.url}")
    expected = json.loads(fixture(kind, "aggregate.json"))
    for run in expected["runs"][3:]:
        child = await sweep.child(run["childName"].removeprefix("sweep"))
        await sweep.end(child, {key: run[key] for key in ("summary", "reason", "validity")})
    status, old_status = await sweep.ended(), json.loads(fixture(kind, "final_status.json"))
    for key in ("phase", "completedRuns", "runStates", "runs", "aggregate"):
        assert comparable(status[key]) == comparable(old_status[key]), key
    url = results.admin_url + status["aggregateRef"]["apiPath"]
    assert comparable(json.loads(call(url)[1])) == comparable(expected)
    assert len(await sweep.children()) == len(expected["runs"]) - 3
    tables = call(url.replace(".json", ".csv"))[1].decode(), fixture(kind, "aggregate.csv")
    for row, old_row in zip(*(csv.DictReader(io.StringIO(table)) for table in tables), strict=True):
        assert (old_row | {"misses": row["misses"]}).items() <= row.items()


async def test_a_later_releases_ledger_is_left_alone_until_the_sweep_is_cancelled(
    restore, start_manager, client
):
    sweep, chunk = await restore("grid")
    later = {f"{len(chunk['data']):06d}": json.dumps({"format": FORMAT + 1, "Unheard": {}})}
    await client.patch(CONFIG_MAP, chunk, {"data": later})
    await start_manager()
    status = await sweep.status_where(lambda status: condition_is_true(status, "Blocked"))
    assert f"in format {FORMAT + 1}" in find_condition(status, "Blocked")["message"]
    assert (status["phase"], [job["spec"].get("cancel") for job in await sweep.children()]) == (
        "Running",
        [None],
    )
    await sweep.edit(cancel=True)
    assert (await sweep.ended())["phase"] == "Cancelled"
    assert [job["spec"].get("cancel") for job in await sweep.children()] == [True]

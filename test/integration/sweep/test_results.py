"""The aggregate in the results service, and the reaper that waits for it."""

import json
import time

import pytest

from aiperf_operator.kinds import AIPERF_SWEEP
from controller_runtime.meta import parse_time
from test.utils.results import StoredRuns, call
from test.utils.sweeps import CONCURRENCY, failed, grid, measured, search, sweep_spec
from test.utils.waiting import consistently, eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]

ONE = {"concurrency": [1]}


@pytest.fixture
async def results(servers):
    return await servers.results()


def read(results, path):
    status, body = call(results.admin_url + path)
    return body if status == 200 else None


def exists(sweep, wanted=True):
    async def check():
        return (await sweep.client.find(AIPERF_SWEEP, sweep.key) is not None) == wanted

    return check


def aggregate_path(sweep):
    return (
        f"/api/v1/namespaces/{sweep.key.namespace}/aiperfsweeps/sweep/runs/{sweep.uid}/files/aggregate.json"
    )


async def test_the_aggregate_is_stored_as_runs_finish_and_at_the_end(apply, start_manager, results):
    await start_manager(f"--results-url={results.url}")
    sweep = await apply(sweep_spec(grid()))
    await sweep.end(await sweep.child("-v00"), measured(7))
    so_far = json.loads(await eventually(lambda: read(results, aggregate_path(sweep))))
    assert (so_far["phase"], so_far["completedRuns"], so_far["best"]["index"]) == ("Running", 1, 0)
    status = await sweep.serve()
    assert status["resultsAvailable"]
    path = status["aggregateRef"]["apiPath"]
    final = json.loads(read(results, path))
    assert (final["phase"], [run["seed"] for run in final["runs"]]) == ("Succeeded", [42, 43, 44])
    assert len((read(results, path.replace(".json", ".csv"))).splitlines()) == 4


@pytest.mark.parametrize(
    ("ending", "reason", "partial"),
    [("cancel", "Cancelled", True), ("give up", "FailurePolicy", True), ("go on", "PartiallyFailed", False)],
)
async def test_a_sweep_that_was_cut_short_is_stored_as_partial(
    apply, start_manager, results, namespace, ending, reason, partial
):
    await start_manager(f"--results-url={results.url}")
    stored = StoredRuns(results.admin_url, namespace)
    sweep = await apply(sweep_spec(grid(), failurePolicy={"maxFailures": 1 if ending == "give up" else 2}))
    await sweep.end(await sweep.child("-v00"))
    await eventually(lambda: read(results, aggregate_path(sweep)))
    assert stored.record("sweep", plural="aiperfsweeps")["partial"]
    if ending == "cancel":
        await sweep.edit(cancel=True)
    else:
        await sweep.end(await sweep.child("-v01"), failed("Evicted"))
    await sweep.serve()
    await sweep.status_where(lambda status: status["resultsAvailable"])
    record = stored.record("sweep", plural="aiperfsweeps")
    assert (record["verdict"]["reason"], record["partial"]) == (reason, partial)
    assert json.loads(stored.file("aggregate.json", "sweep", plural="aiperfsweeps"))["best"]["index"] == 0
    page = read(results, f"/ui/sweep?namespace={namespace}&name=sweep&run={sweep.uid}")
    assert b"is highest with 1 user" in page


async def test_the_reaper_waits_until_the_results_are_stored(apply, servers, start_manager, results):
    results.stop()
    manager = await start_manager(f"--results-url={results.url}")
    sweep = await apply(sweep_spec(grid(ONE), ttlSecondsAfterFinished=0))
    status = await sweep.serve()
    assert (status["phase"], status["resultsAvailable"]) == ("Succeeded", False)
    assert "cannot reach the results service" in status["aggregation"]["error"]
    await consistently(exists(sweep))
    manager.kill()
    await start_manager(f"--results-url={results.url}")
    await servers.start(results)
    await eventually(exists(sweep, False))
    assert json.loads(read(results, aggregate_path(sweep)))["phase"] == "Succeeded"


async def test_missing_per_request_values_cost_trials_and_no_more(apply, start_manager, results):
    await start_manager(f"--results-url={results.url}")
    multi_run = {"numRuns": 3, "convergence": {"metric": "request_latency", "mode": "distribution"}}
    status = await (
        await apply(sweep_spec(grid(ONE, iterationOrder="independent"), multiRun=multi_run))
    ).serve()
    (variation,) = status["aggregate"]["confidence"]["variations"]
    assert (status["phase"], variation["trials"], variation["converged"]) == ("Succeeded", 3, False)
    assert "404" in variation["perRequestError"]


@pytest.mark.usefixtures("manager")
async def test_the_reaper_acts_only_on_a_ttl_and_rereads_it(apply):
    sweep = await apply(sweep_spec(grid(ONE)))
    ended_at = parse_time((await sweep.serve())["completionTime"])
    await consistently(exists(sweep), seconds=0.3)
    await sweep.edit(ttlSecondsAfterFinished=3600)
    await sweep.status_where(lambda status: status["observedGeneration"] == 2)
    await sweep.edit(ttlSecondsAfterFinished=2)
    await eventually(exists(sweep, False))
    assert time.time() >= ended_at + 2


async def test_a_search_starts_from_the_last_stored_answer(apply, start_manager, results):
    def server(values):
        return measured(latency=100 * values[CONCURRENCY] / 19.5)

    await start_manager(f"--results-url={results.url}")
    firsts = []
    for name in ("earlier", "later"):
        status = await (await apply(sweep_spec(search()), name=name)).serve(server)
        assert status["aggregate"]["best"]["values"] == {CONCURRENCY: 19}
        firsts.append(status["aggregate"]["confidence"]["variations"][0]["values"][CONCURRENCY])
    assert firsts == [8, 19]

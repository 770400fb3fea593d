"""Sweeps with real pods, the real engine and a mock server whose behaviour is known."""

import csv
import dataclasses
import io
import json
import statistics

import pytest

from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from controller_runtime import Selection
from controller_runtime.meta import key_of, status_of
from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency, Limit, true_capacity
from hack.mock_server.virtual import Workload
from test.utils.jobs import job_spec
from test.utils.sweeps import CONCURRENCY, grid, search, ttft_under
from test.utils.waiting import eventually

pytestmark = [pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s, pytest.mark.timeout(600)]


@pytest.fixture
def run(client, namespace):
    async def run(spec, timeout=550):
        sweep = await client.create(
            AIPERF_SWEEP, {"metadata": {"namespace": namespace, "name": "bench"}, "spec": spec}
        )

        async def ended():
            status = status_of(await client.get(AIPERF_SWEEP, key_of(sweep)))
            return "completionTime" in status and status

        status = await eventually(ended, timeout=timeout, every=0.5)
        assert status["phase"] == "Succeeded", status.get("error")
        return status

    return run


@pytest.mark.pre_merge
async def test_a_grid_with_trials(run, client, namespace, new_mock, open_store):
    mock = new_mock(ttft_ms=200, itl_ms=1)
    block = grid({"concurrency": [2, 8]}, iterationOrder="independent")
    warmup = {"warmup": {"type": "concurrency", "requests": 3}}
    spec = job_spec(
        mock.cluster_url, load={"requests": 24}, benchmark=warmup, sweep=block, multiRun={"numRuns": 2}
    )
    # The engine's own figures, with which ours are compared, are of the whole run.
    status = await run(spec | {"ttlSecondsAfterFinished": 3, "thresholds": {"window": "whole"}})

    served = mock.stats()
    assert (served["requests"], served["peak_concurrency"]) == (4 * 24 + 2 * 3, 8)  # each warms up once
    assert status["aggregate"]["best"]["values"] == {CONCURRENCY: 8}

    async def reaped():
        return not any([await client.list(kind, Selection(namespace)) for kind in (AIPERF_SWEEP, AIPERF_JOB)])

    await eventually(reaped, timeout=60, every=0.5)
    store = open_store()
    aggregate = json.loads(store.file("aggregate.json", plural="aiperfsweeps"))
    rows = csv.DictReader(io.StringIO(store.file("aggregate.csv", plural="aiperfsweeps").decode()))
    for index, (variation, row) in enumerate(zip(aggregate["variations"], rows, strict=True)):
        engines = [
            json.loads(store.file("profile_export_aiperf.json", f"bench-v0{index}-t{t}")) for t in (0, 1)
        ]
        mean = statistics.mean(each["request_throughput"]["avg"] for each in engines)
        found = variation["metrics"]["request_throughput"]["avg"]
        assert found["mean"] == float(row["request_throughput.avg.mean"])
        # We time from the first request to the last answer, and the engine a few milliseconds more.
        assert 24 / found["mean"] == pytest.approx(24 / mean, abs=0.1)
        assert found["ciLow"] <= found["mean"] <= variation["values"][CONCURRENCY] / 0.2


@pytest.mark.post_merge
async def test_an_sla_search_finds_the_mocks_capacity(run, new_mock):
    mock = new_mock(ttft_ms=900, itl_ms=1, capacity=3)  # a fourth request in flight makes it 1,200 ms
    block = search(lo=2, hi=32, slaFilters=[ttft_under(1100, "p50")])
    status = await run(job_spec(mock.cluster_url, load={"requests": 20}, sweep=block))
    (answer,) = status["aggregate"]["searches"]
    assert answer["outcome"] == "Bracketed"
    assert (answer["passing"]["values"], answer["failing"]["values"]) == ({CONCURRENCY: 3}, {CONCURRENCY: 4})
    assert answer["passing"]["trials"] == 2


@pytest.mark.post_merge
@pytest.mark.timeout(1250)
async def test_a_search_with_default_settings_finds_a_batching_servers_capacity(run, new_mock):
    server = Server(step_ms=120, sequence_ms=5, prompt_token_ms=0.1)
    workload, limit = Workload(64, 10, output_stddev=2), Limit(Latency.ITL, 300)
    truth = true_capacity(server, workload, [limit])
    mock = new_mock(**dataclasses.asdict(server))
    sla = {"metricTag": limit.latency.value, "stat": "p95", "op": "lt", "threshold": limit.ms}
    benchmark = {
        "dataset": {"prompts": {"isl": 64, "osl": {"mean": 10, "stddev": 2}}},
        "profiling": {"type": "concurrency"},
    }
    spec = job_spec(mock.cluster_url, benchmark=benchmark, sweep=search(slaFilters=[sla]))
    status = await run(spec, timeout=1200)
    (answer,) = status["aggregate"]["searches"]
    assert (answer["outcome"], answer["binding"]) == ("Bracketed", "inter_token_latency.p95 < 300")
    assert answer["passing"]["values"][CONCURRENCY] in (truth - 1, truth)


@pytest.mark.post_merge
async def test_distribution_convergence_reads_the_stored_requests(run, new_mock):
    rule = {"metric": "output_sequence_length", "mode": "distribution"}  # the mock's never varies
    block = grid({"concurrency": [4]}, iterationOrder="independent")
    status = await run(
        job_spec(new_mock().cluster_url, sweep=block, multiRun={"numRuns": 4, "convergence": rule})
    )
    (variation,) = status["aggregate"]["confidence"]["variations"]
    assert (variation["trials"], variation["converged"]) == (2, True)
    assert variation["pValue"] > 0.05

"""A job's regression gate, with the manager and the results service. The test plays the pod."""

import json
import random

import pytest

from aiperf_operator.kinds import AIPERF_JOB
from aiperf_runner.measure.figures import Steady
from aiperf_runner.outcome import Outcome
from aiperf_runner.plan import STRETCHES_FILE
from controller_runtime.kinds import JOB
from test.utils.inference import InferenceServer
from test.utils.jobs import job_spec
from test.utils.node import figures, finished
from test.utils.results import call
from test.utils.uploads import Run
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

SERIES = {"suite": "nightly"}


def gated(load=None, **baseline):
    return job_spec(
        load=load,
        resultsTtlDays=1,
        thresholds={"baseline": {"metrics": [{"metricTag": "request_latency"}], **baseline}},
    )


@pytest.fixture
def measure(results, store, jobs, node, tmp_path):
    async def run_to_its_verdict(name, spec, latency, **metadata):
        run, chance = await Run(jobs, node, tmp_path, name).start(spec, **metadata), random.Random(name)
        about = {"benchmark_phase": "profiling", "request_start_ns": 1, "request_end_ns": 2}
        records = (
            {"metadata": about, "metrics": {"request_latency": {"value": chance.gauss(latency, 2)}}}
            for _ in range(40)
        )
        uploader = run.uploader()
        uploader.send(
            run.write("records.jsonl", "".join(json.dumps(each) + "\n" for each in records).encode())
        )
        uploader.commit(
            finished(metrics={"request_latency": {"unit": "ms", "avg": latency}}).encode(), "records.jsonl"
        )
        status = await jobs.until(lambda status: "reason" in status, name)
        await eventually(lambda: store.record(name)["verdict"])
        return status

    return run_to_its_verdict


async def test_a_series_starts_itself_follows_its_passes_and_keeps_its_baseline(
    measure, results, servers, store, jobs, tmp_path
):
    spec = gated(labels=SERIES, startIfMissing=True)
    latencies = {"first": 100, "second": 101, "slow": 130, "third": 102}
    statuses = {
        name: await measure(name, spec, latency, labels=SERIES) for name, latency in latencies.items()
    }
    assert [
        (each["reason"], each["gate"].get("baseline", "").partition(" ")[0]) for each in statuses.values()
    ] == [
        ("Completed", ""),
        ("Completed", "first"),
        ("Regression", "second"),
        ("Completed", "second"),
    ]
    assert "request_latency avg went from 100.5 to 130 (+29.4%)" in statuses["slow"]["error"]

    results.kill()
    for name in latencies:
        await jobs.client.delete(AIPERF_JOB, await jobs.get(name))
    for path in (tmp_path / "store/records").rglob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"committedAt": 1}))
    await servers.start(results)
    await eventually(lambda: [name for name in latencies if store.runs(name)] == ["third"])
    assert call(store.url + statuses["third"]["resultsPath"], method="DELETE")[0] == 200
    assert not store.runs("third")


async def test_a_run_without_the_gated_figure_starts_no_series(measure):
    spec = gated(labels=SERIES, startIfMissing=True, metrics=[{"metricTag": "time_to_second_token"}])
    status = await measure("first", spec, 100, labels=SERIES)
    assert (status["reason"], "has no time_to_second_token" in status["error"]) == ("Inconclusive", True)


async def test_a_named_run_and_a_file_are_baselines_too(measure, store):
    await measure("release", job_spec(), 100)
    exported = json.loads(store.fetch("aiperfjobs/release/runs/latest/measurement"))
    assert (await measure("named", gated(run="release"), 130))["reason"] == "Regression"
    assert (await measure("filed", gated(data=exported), 130))["reason"] == "Regression"


async def test_a_run_that_could_not_be_judged_sends_no_load(measure, jobs):
    await measure("release", job_spec(), 100)
    for name, spec, reason, cause in (
        ("typo", gated(run="relaese"), "BaselineMissing", "startIfMissing"),
        (
            "heavier",
            gated({"concurrency": 9, "requests": 40}, run="release"),
            "Inconclusive",
            "another workload",
        ),
        ("by-kubectl", gated(file="baseline.json"), "InvalidSpec", "aiperf-operator run"),
        ("garbage", gated(data={"name": 1}), "InvalidSpec", "baseline.data"),
    ):
        status = await jobs.run(spec, "Failed", name)
        assert (status["reason"], cause in status["error"], await jobs.has_no(JOB, name)) == (
            reason,
            True,
            True,
        )


async def test_a_gate_needs_no_records_and_goes_by_the_window_of_its_baseline(
    measure, store, jobs, node, tmp_path
):
    async def with_a_burst(name, spec, steady_ms):
        """Its whole run always averages 200 ms. It stores its stretches, and no records."""
        run = await Run(jobs, node, tmp_path, name).start(spec)
        latencies = {"whole": 200, "steady": steady_ms}
        parts = {
            window: [latency_of(ms + step % 2).to_json() for step in range(8)]
            for window, ms in latencies.items()
        }
        uploader = run.uploader()
        uploader.send(run.write(STRETCHES_FILE, json.dumps(parts).encode()))
        outcome = Outcome("Finished", summary=latency_of(200), steady=Steady(1, 9, latency_of(steady_ms)))
        uploader.commit(outcome.encode(), "")
        await eventually(lambda: store.record(name)["verdict"])
        return (await jobs.status(name))["reason"]

    def latency_of(ms):
        return figures(metrics={"request_latency": {"unit": "ms", "avg": ms}})

    await with_a_burst("release", job_spec(), 100)
    assert await with_a_burst("same", gated(run="release"), 101) == "Completed"
    assert await with_a_burst("slower", gated(run="release"), 130) == "Regression"
    # It has no steady window. Against its 150 ms, a steady 100 would hide a whole run that got worse.
    await measure("of-format-1", job_spec(), 150)
    assert await with_a_burst("after-the-upgrade", gated(run="of-format-1"), 100) == "Regression"


async def test_a_regression_says_what_changed_in_the_server(measure, store, client, namespace, node):
    server = InferenceServer(client, namespace)
    await server.create_service()
    old = await server.create_pod("old")
    await measure("release", job_spec(), 100)
    exported = json.loads(store.fetch("aiperfjobs/release/runs/latest/measurement"))
    assert exported["server"] == store.record("release")["server"]
    await node.remove_pod(old)
    await server.create_pod("new", revision="r2", image="vllm/vllm-openai:v2")
    for name, spec in (("named", gated(run="release")), ("filed", gated(data=exported))):
        status = await measure(name, spec, 131)
        assert status["gate"]["whatChanged"] == "image changed; request latency is 31% worse"
        assert status["gate"]["whatChanged"] in status["error"]


async def test_a_series_learns_its_noise_and_a_change_can_be_accepted(measure, store, namespace):
    spec = gated(labels=SERIES, startIfMissing=True)
    for night, latency in enumerate([100, 101, 99, 100, 101, 99]):
        status = await measure(f"night-{night}", spec, latency, labels=SERIES)
    assert (status["reason"], "needs 1 more" in status["gate"]["cannotTell"]) == ("Completed", True)

    for name in ("slower", "still-slower"):
        status = await measure(name, spec, 108, labels=SERIES)
        assert (status["reason"], status["gate"]["firstBadRun"].split()[0]) == ("Regression", "slower")
    assert call(f"{store.url}{status['resultsPath']}/accept?note=new+model", method="POST")[0] == 200
    assert store.record("still-slower")["accepted"]["note"] == "new model"
    assert (await measure("after", spec, 109, labels=SERIES))["reason"] == "Completed"
    history = call(f"{store.url}/ui/history?namespace={namespace}&label=suite=nightly")[1]
    assert history.count(b"accepted as the new normal: new model") == 1

import hashlib
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.store.bucket import Bucket, StoreError
from aiperf_runner.measure.figures import Steady
from aiperf_runner.upload import PART_BYTES, UploadError
from controller_runtime.meta import uid_of
from test.utils.jobs import condition, job_spec
from test.utils.node import METRICS, figures, finished, interrupted
from test.utils.results import StoredRuns, call
from test.utils.uploads import Run
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

on_each_backend = pytest.mark.parametrize("backend", ["volume", "s3"])


@on_each_backend
async def test_files_come_back_whole_after_a_restart_and_without_their_job(
    run, store, results, servers, jobs
):
    secret = "s3cret-across-two-parts"
    large = bytearray(random.Random(1).randbytes(2 * PART_BYTES + 5))
    large[PART_BYTES - 9 : PART_BYTES - 9 + len(secret)] = secret.encode()
    files = {"large.bin": bytes(large), "empty": b"", "a b/100%=é?#1~.txt": b"odd name"}
    uploader = run.uploader([secret])
    for name, data in files.items():
        uploader.send(run.write(name, data))
    for _ in range(2):  # its reply may have been lost
        uploader.commit(finished(engine_version="0.13.0").encode(), "")

    # The pod never ends here: the stored outcome alone brings the verdict.
    status = await jobs.reaches("Completed")
    assert condition(status, "ResultsAvailable") == ("True", "Stored")
    await eventually(lambda: store.record()["verdict"])
    await jobs.client.delete(AIPERF_JOB, run.job)
    results.kill()
    await servers.start(results)

    files["large.bin"] = files["large.bin"].replace(secret.encode(), b"<redacted>".ljust(len(secret), b"*"))
    assert store.files() == files
    record = json.loads(call(store.url + status["resultsPath"])[1])
    assert (record["runId"], record["partial"], record["summary"]) == (
        uid_of(run.pod),
        False,
        status["summary"],
    )
    assert (record["formatVersion"], record["spec"], record["verdict"]["phase"]) == (
        1,
        run.job["spec"],
        "Completed",
    )
    assert record["expiresAt"] is None


@on_each_backend
async def test_a_run_that_is_never_committed_keeps_its_whole_lines_and_last_figures(
    run, store, results, servers, jobs, node
):
    uploader = run.uploader()
    for data in (b"one\ntw", b"o\nthr"):
        uploader.send(run.write("records.jsonl", data), growing=True)
    phases = {"profiling": {"completed": 10, "errors": 0, "total": 40}}
    uploader.report(
        {
            "subPhase": "profiling",
            "currentPhase": "profiling",
            "summary": {"total_requests": 10, **METRICS},
            "phases": phases,
        }
    )
    live = await jobs.until(lambda status: "liveSummary" in status)
    assert (live["requestsCompleted"], live["phases"]["profiling"]["requestsProgressPercent"]) == (10, 25)
    results.kill()
    await node.end_pod(run.pod, reason="OOMKilled")
    status = await jobs.reaches("Failed")
    assert (status["summary"], status["partial"], "currentPhase" in status) == (
        live["liveSummary"],
        True,
        False,
    )

    await servers.start(results)
    record = await eventually(lambda: (found := store.record())["verdict"] and found)
    assert (record["partial"], record["verdict"]["reason"], record["summary"]) == (
        True,
        "OOMKilled",
        status["summary"],
    )
    assert store.files() == {"records.jsonl": b"one\ntwo\n"}


async def test_a_run_whose_job_was_deleted_can_still_commit(run, store, jobs):
    uploader = run.uploader()
    await jobs.client.delete(AIPERF_JOB, run.job)
    await eventually(lambda: store.record()["verdict"])
    uploader.send(run.write("summary.json", b"{}"))
    uploader.commit(interrupted().encode(), "")
    assert (store.record()["verdict"]["reason"], store.files()) == ("Deleted", {"summary.json": b"{}"})


async def test_damage_is_refused_and_a_committed_run_cannot_change(run, store):
    def put(offset, data, checksum=None):
        headers = {"X-Content-SHA256": checksum or hashlib.sha256(data).hexdigest()}
        return call(f"{run.upload_url}/parts/{offset}/f", run.token, "PUT", data, headers)[0]

    def commit():
        files = [{"name": "f", "size": 4, "sha256": hashlib.sha256(b"abcd").hexdigest()}]
        return call(
            f"{run.upload_url}/commit", run.token, "POST", {"files": files, "outcome": finished().encode()}
        )[0]

    run.uploader()
    assert [put(0, b"ab", "0" * 64), put(0, b"ab"), commit(), put(2, b"xx"), commit()] == [
        422,
        200,
        409,
        200,
        409,
    ]
    assert store.record()["committedAt"] is None
    assert [put(2, b"cd"), commit(), put(0, b"zz")] == [200, 200, 409]
    assert store.file("f") == b"abcd"


async def test_a_run_has_a_size_limit(run):
    uploader = run.uploader()
    with pytest.raises(UploadError, match="max-run-gib") as refusal:
        uploader.send(run.write("huge", bytes(65 * 2**20)))
    assert refusal.value.permanent


@pytest.mark.parametrize("backend", ["s3"])
async def test_an_upload_goes_on_after_an_outage_of_the_bucket(run, store, s3, jobs):
    uploader = run.uploader()
    s3.kill()
    with pytest.raises(UploadError, match="store cannot be used") as refusal:
        uploader.send(run.write("f", b"kept"))
    assert not refusal.value.permanent
    await eventually(lambda: call(f"{store.url}/api/v1/store")[0] == 503, every=0.5)
    await jobs.create(job_spec(), "later")
    assert condition(await jobs.reaches("Pending", "later"), "ResultsAvailable") == (
        "False",
        "StoreUnavailable",
    )
    s3.start()
    uploader.send("f")
    uploader.commit(finished().encode(), "")
    assert store.files() == {"f": b"kept"}


async def test_runs_expire_by_their_own_ttl_after_their_job_is_gone(
    results, servers, store, jobs, node, tmp_path
):
    for name, spec in (("short", job_spec(resultsTtlDays=1)), ("usual", job_spec())):
        run = await Run(jobs, node, tmp_path, name).start(spec)
        uploader = run.uploader()
        uploader.send(run.write("f", b"x"))
        uploader.commit(finished().encode(), "")
        await eventually(lambda name=name: store.record(name)["verdict"])
        await jobs.client.delete(AIPERF_JOB, run.job)
    results.kill()
    for path in (tmp_path / "store/records").rglob("*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"committedAt": record["committedAt"] - 2 * 86_400}))
    await servers.start(results)
    await eventually(lambda: not store.runs("short"))
    assert store.files("usual") == {"f": b"x"}
    assert ["usual" in path.parts for path in (tmp_path / "store/files").rglob("f")] == [True]


async def test_a_store_in_format_1_opens_whole(servers, tmp_path):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "old")
    (tmp_path / "old/records/damaged.json").write_text("{")
    store = StoredRuns((await servers.results(store=tmp_path / "old")).admin_url, "team")
    assert store.files(run="pod-1") == {"logs/a b.log": b"whole\n"}
    assert store.files(run="pod-2") == {"profile_export.jsonl": b"one\ntwo\n"}
    for run in ("pod-1", "pod-2"):
        stored = json.loads((tmp_path / f"old/records/team/aiperfjobs/bench/job-1/{run}.json").read_text())
        assert {field: store.record(run=run)[field] for field in stored if field != "files"} == {
            field: value for field, value in stored.items() if field != "files"
        }


async def test_the_values_of_a_metric_leave_out_warm_up_and_failures(run, store):
    def line(value, phase="profiling", **fields):
        about = {"benchmark_phase": phase, "request_start_ns": int(value * 1e9), "request_end_ns": 10**10}
        return json.dumps({"metadata": about, "metrics": {"m": {"value": value}}, **fields}) + "\n"

    uploader = run.uploader()
    uploader.send(
        run.write("own.jsonl", (line(1, "warmup") + line(2) + line(3, error={}) + line(4.5)).encode())
    )
    uploader.commit(finished(steady=Steady(1, 8, figures())).encode(), "own.jsonl")
    route = f"aiperfjobs/bench/runs/{uid_of(run.job)}/metrics/m"
    assert json.loads(store.fetch(route))["values"] == [2, 4.5]
    assert json.loads(store.fetch(f"{route}?window=judged"))["values"] == [4.5]


async def test_the_steady_window_and_the_gate_outlive_their_job(results, store, jobs, node, tmp_path):
    gate = {"labels": {"a": "b"}, "startIfMissing": True, "metrics": [{"metricTag": "request_throughput"}]}
    run = await Run(jobs, node, tmp_path).start(job_spec(thresholds={"baseline": gate}))
    outcome = replace(finished(), steady=Steady(1, 9, finished(30).summary))
    run.uploader().commit(outcome.encode(), "")
    status = await jobs.until(lambda status: "reason" in status)
    record = await eventually(lambda: (found := store.record())["verdict"] and found)
    assert (record["steady"], record["verdict"]["gate"]) == (outcome.steady.to_json(), status["gate"])


def test_an_azure_url_says_that_it_needs_its_account(monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME", raising=False)
    with pytest.raises(StoreError, match="set AZURE_STORAGE_ACCOUNT_NAME"):
        Bucket("az://results/aiperf")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account")
    assert Bucket("az://results/aiperf").folder is None

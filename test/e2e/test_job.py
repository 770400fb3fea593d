"""A job from apply to results, with the operator running as a pod under its own RBAC."""

import asyncio
import hashlib
import json

import pytest

from aiperf_operator.kinds import AIPERF_JOB
from controller_runtime.kinds import CONFIG_MAP, JOB, SECRET
from hack import cluster
from test.e2e.conftest import SYSTEM
from test.utils.jobs import condition, job_spec
from test.utils.results import call
from test.utils.waiting import eventually

pytestmark = [pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s, pytest.mark.timeout(300)]

ENDLESS = {"concurrency": 2, "duration": 600}


def under_way(status):
    return status.get("requestsCompleted", 0) > 0


def columns(namespace):
    header, row = cluster.kubectl(f"-n={namespace}", "get", "apj", "bench").splitlines()
    starts = [header.index(name) for name in header.split()]
    return {header[a:b].strip(): row[a:b].strip() for a, b in zip(starts, [*starts[1:], None], strict=True)}


@pytest.mark.pre_merge
async def test_the_server_gets_the_asked_load_and_the_figures_are_its_own(
    jobs, new_mock, open_store, namespace
):
    mock = new_mock(ttft_ms=200, itl_ms=20, not_ready_seconds=4)
    notes = {"userFiles": [{"path": "notes/run.txt", "content": "{{ job_name }} in {{ namespace }}: 100% é"}]}
    load = {"concurrency": 4, "requests": 40}
    await jobs.create(
        job_spec(mock.cluster_url, load=load, benchmark={"artifacts": notes}, ttlSecondsAfterFinished=2)
    )
    await jobs.until(under_way)
    assert float(columns(namespace)["TTFT"]) > 0
    cluster.kubectl(f"-n={namespace}", "wait", "--for=condition=Complete", "apj/bench", "--timeout=120s")

    status = await jobs.reaches("Completed")
    seen, summary = mock.stats(), status["summary"]
    assert (seen["requests"], seen["peak_concurrency"], seen["distinct_prompts"]) == (40, 4, 40)
    assert (summary["total_requests"], summary["error_rate"], status["partial"]) == (40, 0, False)
    assert status["phases"]["profiling"]["requestsProgressPercent"] == 100
    assert 200 <= summary["time_to_first_token"]["p50"] < 250
    assert summary["inter_token_latency"]["p50"] == pytest.approx(20, rel=0.1)
    assert summary["input_sequence_length"]["avg"] == pytest.approx(64, abs=2)
    shown = columns(namespace)
    assert (shown["DONE"], shown["TOTAL"], float(shown["ITL"])) == (
        "40",
        "40",
        summary["inter_token_latency"]["p50"],
    )
    assert float(shown["TPS"]) > 0
    assert float(shown["E2E"]) > 500

    await eventually(lambda: jobs.has_no(JOB))
    assert await jobs.has_no(CONFIG_MAP)
    await jobs.client.delete(AIPERF_JOB, await jobs.get())

    cluster.kubectl(f"-n={namespace}", "create", "role", "reader", "--verb=get", "--resource=aiperfjobs")
    cluster.kubectl(
        f"-n={namespace}",
        "create",
        "rolebinding",
        "r",
        "--role=reader",
        f"--serviceaccount={namespace}:default",
    )
    store = open_store(9443, cluster.kubectl(f"-n={namespace}", "create", "token", "default").strip())
    assert call(store.url + status["resultsPath"], tls=store.tls)[0] == 401
    record, files = store.record(), store.files()
    assert (record["verdict"]["phase"], record["partial"], record["engineVersion"]) == (
        "Completed",
        False,
        "0.13.0",
    )
    assert "sha256:" in record["imageDigest"]
    assert {each["name"]: each["sha256"] for each in record["files"]} == {
        name: hashlib.sha256(data).hexdigest() for name, data in files.items()
    }
    assert files["profile_export.jsonl"].count(b"\n") == 40
    assert files["notes/run.txt"].decode() == f"bench in {namespace}: 100% é"
    assert b"Starting AIPerf" in files["logs/console.log"]


@pytest.mark.pre_merge
async def test_cancel_stops_the_load_and_keeps_what_was_measured(jobs, new_mock, open_store):
    mock = new_mock()
    await jobs.create(job_spec(mock.cluster_url, load=ENDLESS))
    await jobs.until(under_way)
    await jobs.edit(cancel=True)
    status = await jobs.reaches("Cancelled")
    received = mock.stats()["requests"]
    assert status["partial"]
    assert received - 4 <= status["summary"]["total_requests"] <= received
    assert (condition(status, "Complete")[0], condition(status, "Failed")[0]) == ("False", "False")
    store = open_store()
    assert store.record()["partial"]
    assert json.loads(store.file("profile_export_aiperf.json"))["was_cancelled"]
    await asyncio.sleep(1)
    assert mock.stats()["requests"] == received


@pytest.mark.post_merge
async def test_a_timeout_lowered_mid_run_ends_it_with_partial_figures(jobs, new_mock):
    await jobs.create(job_spec(new_mock().cluster_url, load=ENDLESS, timeoutSeconds=3600))
    await jobs.until(under_way)
    await jobs.edit(timeoutSeconds=1)
    status = await jobs.reaches("Failed")
    assert (status["reason"], status["partial"], status["observedGeneration"]) == ("TimedOut", True, 2)
    assert status["summary"]["time_to_first_token"]["p50"] > 0


@pytest.mark.pre_merge
async def test_a_secret_works_and_appears_nowhere(jobs, new_mock, open_store, namespace):
    canary = "canary-" + "0123456789abcdef" * 4
    secret = {
        "key": f"{canary}-key\n",
        "team": f"{canary}-team",
        "headers": json.dumps({"X-Extra": f"{canary}/é+"}),
    }
    await jobs.client.create(
        SECRET, {"metadata": {"namespace": namespace, "name": "s"}, "stringData": secret}
    )
    variables = {"KEY": "key", "TEAM": "team", "AIPERF_INJECTED_HEADERS": "headers"}
    env = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": "s", "key": key}}}
        for name, key in variables.items()
    ]
    mock = new_mock(api_key=f"{canary}-key", error_rate=0.5, error_status=413, error_echoes_headers=True)
    endpoint = {"apiKey": "${KEY}", "headers": {"X-Team": "${TEAM}"}}
    raw = {"artifacts": {"raw": True}}
    await jobs.create(
        job_spec(
            mock.cluster_url + "?code=${TEAM}", endpoint=endpoint, benchmark=raw, podTemplate={"env": env}
        )
    )
    await jobs.create(
        job_spec(
            mock.cluster_url, endpoint={"apiKye": "${KEY}"}, podTemplate={"env": env}, skipEndpointCheck=True
        ),
        "typo",
    )

    cluster.kubectl(
        f"-n={namespace}", "wait", "--for=condition=Failed", "apj/bench", "apj/typo", "--timeout=150s"
    )
    half, typo = await jobs.status(), await jobs.status("typo")
    assert (half["reason"], half["summary"]["error_rate"], half["partial"]) == (
        "ErrorRateExceeded",
        0.5,
        False,
    )
    assert "HTTP 413" in half["error"]
    assert (typo["reason"], condition(typo, "ConfigValid")[0]) == ("ConfigRejected", "False")
    assert "apiKye" in typo["error"]
    assert {name.lower(): value for name, value in mock.stats()["last_headers"].items()}[
        "x-team"
    ] == f"{canary}-team"

    store = open_store()
    everything = {
        "objects": cluster.kubectl(f"-n={namespace}", "get", "apj,events,configmaps,jobs,pods", "-ojson"),
        "pod logs": cluster.kubectl(f"-n={namespace}", "logs", "-lapp=aiperf", "--tail=-1"),
        "operator logs": cluster.kubectl(
            f"-n={SYSTEM}", "logs", "-lapp.kubernetes.io/part-of=aiperf-operator", "--tail=-1"
        ),
    }
    for name in ("bench", "typo"):
        everything[f"{name} record"] = json.dumps(store.record(name))
        everything |= {
            f"{name} {file}": data.decode(errors="replace") for file, data in store.files(name).items()
        }
    assert "<redacted>" in everything["bench profile_export.jsonl"]
    assert [
        where for where, text in everything.items() if "canary-0123" in text or "89abcdef0123" in text
    ] == []

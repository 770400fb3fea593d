"""The plugin that checks answers, in the stock image: on one pod, and on worker pods."""

import json

import pytest

from aiperf_runner.plan import UNFINISHED_FILE
from test.e2e.test_fleet import fleet_spec
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s, pytest.mark.timeout(600)]


@pytest.mark.post_merge
@pytest.mark.parametrize("make_spec", [job_spec, fleet_spec])
async def test_errors_in_mid_stream_and_silence_fail_the_job(jobs, new_mock, open_store, make_spec):
    erring = new_mock(fault={"kind": "error_event", "share": 0.5})
    silent = new_mock(fault={"kind": "silent", "share": 0.2})
    spec = make_spec(
        "",
        endpoint={"urls": [erring.cluster_url, silent.cluster_url]},
        load={"type": "constant", "rate": 2, "duration": 40},
    )
    await jobs.create(spec)
    status = await jobs.reaches("Failed", timeout=500)

    files, summary = open_store().files(), status["summary"]
    ended = [json.loads(line) for line in files["profile_export.jsonl"].splitlines()]
    unfinished = [json.loads(line) for line in files[UNFINISHED_FILE].splitlines()]
    errors = [record["error"]["type"] for record in ended if record.get("error")]
    assert (status["reason"], set(errors)) == ("ErrorRateExceeded", {"ErrorInAnswer"})
    assert f"ErrorInAnswer ({len(errors)} times): engine died" in status["error"]
    assert len(errors) == pytest.approx(20, abs=4)
    assert len(ended) + len(unfinished) == pytest.approx(80, abs=1)
    assert 0 < summary["failed_requests"] - len(errors) <= 8  # the silent ones, but for those just sent
    assert "AnswersNotChecked" not in [finding["reason"] for finding in status["validity"]]
    assert json.loads(files["profile_export_aiperf.json"])["request_latency"]["count"] == len(ended) - len(
        errors
    )

"""The plugin that checks answers, in the stock image: on one pod, and on worker pods."""

import json

import pytest

from aiperf_runner.plan import UNFINISHED_FILE
from test.e2e.test_fleet import fleet_spec
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s, pytest.mark.timeout(450)]


@pytest.mark.post_merge
@pytest.mark.parametrize("make_spec", [job_spec, fleet_spec])
async def test_errors_in_mid_stream_and_silence_fail_the_job(jobs, new_mock, open_store, make_spec):
    erring = new_mock(fault={"kind": "error_event", "share": 0.5})
    silent = new_mock(fault={"kind": "silent", "share": 0.1})
    spec = make_spec(
        "",
        endpoint={"urls": [erring.cluster_url, silent.cluster_url]},
        load={"type": "constant", "rate": 10, "requests": 60, "duration": 15},
    )
    status = await jobs.run(spec, "Failed")

    assert (status["reason"], status["summary"]["total_requests"]) == ("ErrorRateExceeded", 60)
    assert status["summary"]["failed_requests"] == 15 + 3
    assert "ErrorInAnswer (15 times): engine died" in status["error"]
    assert "AnswersNotChecked" not in [finding["reason"] for finding in status["validity"]]
    files = open_store().files()
    assert json.loads(files["profile_export_aiperf.json"])["request_latency"]["count"] == 42
    assert len(files[UNFINISHED_FILE].splitlines()) == 3

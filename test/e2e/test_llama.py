"""A real server. It shares its cores with the generator, so these test verdicts and counts, not timings."""

import json
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from hack import cluster
from hack.demo import SAMPLES
from test.e2e.conftest import port_forward

pytestmark = [pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s, pytest.mark.timeout(300)]


@pytest.fixture
def server_count(logs):
    """Reads one of llama.cpp's own counters."""
    with port_forward(cluster.MOCK_NAMESPACE, "service/llama", 8080, logs / "llama-forward.log") as url:

        def read(name):
            with urllib.request.urlopen(url + "/metrics", timeout=30) as response:
                families = text_string_to_metric_families(response.read().decode())
            return next(each.value for family in families for each in family.samples if each.name == name)

        yield read


@pytest.mark.pre_merge
async def test_the_demo_job_passes_and_its_counts_are_the_servers(jobs, server_count, open_store):
    spec = yaml.safe_load((SAMPLES / "job-llama.yaml").read_text())["spec"]
    before = server_count("llamacpp:tokens_predicted_total")
    status = await jobs.run(spec, "Completed", timeout=270)

    summary = status["summary"]
    assert (summary["total_requests"], summary["error_rate"], status["partial"]) == (12, 0, False)
    assert server_count("llamacpp:tokens_predicted_total") - before == 12 * 16
    assert (summary["output_sequence_length"]["min"], summary["output_sequence_length"]["max"]) == (16, 16)
    assert "OutputLengthMissed" not in [finding["reason"] for finding in status.get("validity", [])]
    assert 0 < summary["time_to_first_token"]["p50"] < summary["request_latency"]["p50"]
    records = open_store().files()["profile_export.jsonl"].splitlines()
    lengths = [json.loads(record)["metrics"]["usage_completion_tokens"]["value"] for record in records]
    assert lengths == [16] * 12


@pytest.mark.pre_merge
async def test_more_users_than_slots_is_a_batch_limit(jobs, open_store):
    spec = yaml.safe_load((SAMPLES / "job-llama.yaml").read_text())["spec"]
    spec["benchmark"]["profiling"] |= {"concurrency": 6, "requests": 48}
    status = await jobs.run(spec, "Completed", timeout=270)

    found = status["bottleneck"]
    assert (found["reason"], found["setting"]) == ("BatchLimit", "--parallel")
    assert found["evidence"]["largestBatch"] == 4
    [replica] = json.loads(open_store().files()["server_series.json"])["replicas"]
    assert max(replica["waiting"]) >= 2

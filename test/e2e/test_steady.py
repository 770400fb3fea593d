"""The steady window on real pods, against the batching mock, whose true capacity is known."""

import math
from dataclasses import asdict

import pytest

from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency, Limit, true_capacity
from hack.mock_server.virtual import Workload
from test.utils.jobs import job_spec

# Over a minute, for a server slow enough that two shared cores keep its time.
pytestmark = [
    pytest.mark.post_merge,
    pytest.mark.gpu_0,
    pytest.mark.e2e,
    pytest.mark.k8s,
    pytest.mark.timeout(400),
]

SERVER = Server(step_ms=20, sequence_ms=0.3, prompt_token_ms=0.2, max_num_batched_tokens=1024)
WORKLOAD = Workload(256, 64, output_stddev=8)
LIMITS = (Limit(Latency.TTFT, 800), Limit(Latency.ITL, 65))


async def test_a_load_within_capacity_passes_despite_its_opening_burst_and_one_beyond_misses(jobs, new_mock):
    capacity = true_capacity(SERVER, WORKLOAD, LIMITS, requests=2000)
    sla = [{"metricTag": each.latency, "stat": "p95", "op": "lt", "threshold": each.ms} for each in LIMITS]
    dataset = {"dataset": {"prompts": {"isl": 256, "osl": {"mean": 64, "stddev": 8}}}}

    def spec(users):
        load, url = {"concurrency": users, "requests": 6 * users}, new_mock(**asdict(SERVER)).cluster_url
        return job_spec(url, load=load, benchmark=dataset, thresholds={"sla": sla})

    users = math.floor(0.85 * capacity)
    within = await jobs.run(spec(users), "Completed", name="within")
    steady, whole = within["steady"], within["summary"]
    assert steady["time_to_first_token"]["p95"] < 800 < whole["time_to_first_token"]["p95"]
    assert 3 * users < steady["total_requests"] <= 4 * users + 1
    assert 0 < steady["startSeconds"] < steady["endSeconds"] < whole["benchmark_duration"]["avg"]
    beyond = await jobs.run(spec(math.ceil(1.3 * capacity)), "Failed", name="beyond")
    assert beyond["reason"] == "SLAViolated"

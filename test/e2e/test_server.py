"""What ran and what it cost, on real pods."""

import json

import pytest
import yaml

from controller_runtime import Key
from controller_runtime.kinds import SERVICE
from hack import cluster
from hack.demo import SAMPLES
from test.utils.inference import DEPLOYMENT
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s]


@pytest.mark.timeout(400)
async def test_a_job_follows_a_deploy_and_its_costs_add_up_to_the_bill(client, namespace, jobs):
    mock = await client.get(DEPLOYMENT, Key(cluster.MOCK_NAMESPACE, "mock"))
    metadata = {"namespace": namespace, "name": "server"}
    mock["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "VLLM_API_KEY", "value": "canary"}]
    service = {
        "selector": mock["spec"]["selector"]["matchLabels"],
        "ports": [{"port": 80, "targetPort": "http"}],
    }
    await client.create(SERVICE, {"metadata": metadata, "spec": service})
    await client.create(DEPLOYMENT, {"metadata": metadata, "spec": mock["spec"] | {"replicas": 2}})
    spec = job_spec("http://server", server={"waitForRollout": True}, cost={"perReplicaHour": 1.8})
    status = await jobs.run(spec, timeout=350)

    server, summary = status["server"], status["summary"]
    assert (server["workload"], server["replicas"]) == ({"kind": "Deployment", "name": "server"}, 2)
    assert (server["engine"], server["restarts"], server["imageDigest"][:7]) == ("vllm", 0, "sha256:")
    assert server["version"]
    assert "--prompt-token-ms=0.1" in server["args"]
    assert "canary" not in json.dumps(status)
    bill = summary["benchmark_duration"]["avg"] * 2 * 1.8 / 3600
    by_tokens = sum(
        40 * summary[f"{way}_sequence_length"]["avg"] * summary[f"cost_per_million_{way}_tokens"]["avg"] / 1e6
        for way in ("input", "output")
    )
    assert by_tokens == pytest.approx(bill, rel=1e-3)
    assert 40 * summary["cost_per_thousand_requests"]["avg"] / 1e3 == pytest.approx(bill, rel=1e-3)
    assert "cost_per_million_output_tokens" in status["steady"]


@pytest.mark.timeout(400)
async def test_llama_cpp_is_recorded_from_the_namespace_that_shares_it(jobs):
    status = await jobs.run(yaml.safe_load((SAMPLES / "job-llama.yaml").read_text())["spec"], timeout=350)
    server = status["server"]
    assert (server["engine"], server["replicas"], server["gpus"]) == ("llama.cpp", 1, 0)
    assert server["version"]
    assert server["args"][server["args"].index("--parallel") + 1] == "4"
    assert status["summary"]["cost_per_million_output_tokens"]["unit"] == "USD/1M tokens"

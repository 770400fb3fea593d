"""The lookup of a job's server, on a real apiserver and with the manager's own rights."""

import json
import time

import pytest

from aiperf_operator.api import names
from aiperf_runner.outcome import Served
from controller_runtime.kinds import CONFIG_MAP, JOB, NAMESPACE, NODE, POD
from test.utils.inference import ARGS, DEPLOYMENT, InferenceServer, crashed, server_pod
from test.utils.jobs import job_spec
from test.utils.node import METRICS, finished
from test.utils.proxy import refusal
from test.utils.waiting import consistently

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

COST_LIMIT = {"sla": [{"metricTag": "cost_per_thousand_requests", "op": "lt", "threshold": 5}]}
PRICED = METRICS | {"cost_per_thousand_requests": {"unit": "USD/1k requests", "avg": 1}}


@pytest.fixture
def server(client, namespace):
    return InferenceServer(client, namespace)


async def launched(jobs, spec, name="bench"):
    """Its workload, and the plan that its pod gets."""
    await jobs.create(spec, name)
    workload = await jobs.released_workload(name)
    [config_map] = await jobs.children(CONFIG_MAP, name)
    return workload, json.loads(*config_map["data"].values())


async def end_run(node, workload, metrics=METRICS):
    served = Served("vllm", "0.11.0", time.time() - 60, time.time() + 1)
    await node.end_pod(await node.start_pod(workload), finished(metrics=metrics, served=served))


async def test_a_service_needs_no_setting(servers, client, namespace, server, jobs, node):
    labels = {"nvidia.com/gpu.product": "NVIDIA-H100"}
    await client.create(NODE, {"metadata": {"name": namespace, "labels": labels}})
    await server.create_service()
    secrets = {"args": [*ARGS, "--api-key", "canary"], "env": [{"name": "HF_TOKEN", "value": "canary"}]}
    for name in "ab":
        await server.create_pod(name, node=namespace, gpus=2, **secrets)
    await server.create_pod("starting", ready_since=None)
    await servers.manager()
    workload, plan = await launched(jobs, job_spec(cost={"perGpuHour": 2.5}, thresholds=COST_LIMIT))
    replica = {"namespace": namespace, "node": namespace, "ip": "127.0.0.1", "port": 8001, "gpus": 2}
    assert plan["replicas"] == [replica | {"name": name} for name in "ab"]
    assert plan["price"]["per_hour"] == 10

    await end_run(node, workload, PRICED)
    status = await jobs.reaches("Completed")
    assert [pod["name"] for pod in status["server"].pop("pods")] == ["a", "b"]
    assert status["server"] == {
        "namespace": namespace,
        "workload": {"kind": "Deployment", "name": "qwen"},
        "revision": "r1",
        "replicas": 2,
        "gpus": 4,
        "gpuProduct": "NVIDIA-H100",
        "restarts": 0,
        "image": "vllm/vllm-openai:v1",
        "imageDigest": "sha256:abc",
        "engine": "vllm",
        "version": "0.11.0",
        "args": [*ARGS, "--api-key", "<redacted>"],
    }
    assert (status["validity"], "canary" in json.dumps([status, plan])) == ([], False)


async def test_a_restart_and_a_rollout_are_findings_and_spoil_the_cost(servers, client, server, jobs, node):
    await server.create_service()
    old, other = await server.create_pod("a"), await server.create_pod("b")
    await servers.manager()
    workload, _ = await launched(jobs, job_spec(cost={"perReplicaHour": 1}, thresholds=COST_LIMIT))
    await node.set_status(other, **server_pod(status=crashed(time.time()))["status"])
    await node.remove_pod(old)
    await server.create_pod("new", revision="r2", ready_since=time.time(), image="vllm/vllm-openai:v2")
    await end_run(node, workload, PRICED)
    status = await jobs.reaches("Failed")
    found = {each["reason"]: each["message"] for each in status["validity"]}
    assert list(found) == ["ServerRolledOut", "ServerRestarted", "CostUnknown"]
    assert ("(image changed)" in found["ServerRolledOut"], "OOMKilled" in found["ServerRestarted"]) == (
        True,
        True,
    )
    assert (status["reason"], status["server"]["restarts"]) == ("Inconclusive", 1)


async def test_another_namespace_is_read_only_by_its_owners_label(servers, client, namespace, jobs):
    urls = {}
    for name, labels in {"closed": {}, "open": {names.READABLE_LABEL: "true"}}.items():
        await client.create(NAMESPACE, {"metadata": {"name": (other := f"{namespace}-{name}")}})
        await (server := InferenceServer(client, other)).create_service(**labels)
        await server.create_pod()
        urls[name] = f"http://server.{other}.svc:8000"
    await servers.manager(*(f"--namespace={namespace}-{name}" for name in urls))
    urls |= {"absent": urls["closed"].replace("server", "absent"), "unwatched": "http://server.default:8000"}
    for name, url in urls.items():
        _, plan = await launched(jobs, job_spec(url), name)
        found = (await jobs.status(name))["server"]
        if name == "open":
            assert (found["replicas"], len(plan["replicas"])) == (1, 1)
        else:
            assert (list(found), plan["replicas"]) == (["notes"], [])
            assert names.READABLE_LABEL in found["notes"][0]


async def test_a_selector_finds_the_pods_behind_a_gateway_unless_they_forbid_it(
    servers, client, server, jobs
):
    pod = await server.create_pod()
    await servers.manager()
    spec = job_spec("http://gateway", server={"selector": {"app": "qwen"}})
    assert [each["port"] for each in (await launched(jobs, spec))[1]["replicas"]] == [8001]
    await client.patch(POD, pod, {"metadata": {"labels": {names.READABLE_LABEL: "false"}}})
    await launched(jobs, spec, "second")
    assert list((await jobs.status("second"))["server"]) == ["notes"]


@pytest.mark.parametrize(("refused", "note"), [("/services", "role"), ("/nodes", "GPU product")])
async def test_a_refused_read_costs_a_note_and_not_the_run(servers, proxy, server, jobs, node, refused, note):
    await server.create_service()
    await server.create_pod(gpus=1)
    proxy.fault = lambda call: refusal(403) if refused in call.path else None
    await servers.manager(proxy=proxy)
    workload, _ = await launched(jobs, job_spec(server={"waitForRollout": True}))
    await end_run(node, workload)
    assert note in (await jobs.reaches("Completed"))["server"]["notes"][0]


async def test_a_limit_on_an_unknown_cost_cannot_tell_unless_the_replicas_are_stated(servers, jobs, node):
    await servers.manager()
    workload, plan = await launched(jobs, job_spec(cost={"perReplicaHour": 2}, thresholds=COST_LIMIT))
    await end_run(node, workload)
    status = await jobs.reaches("Failed")
    assert (plan["price"], status["reason"]) == (None, "Inconclusive")
    assert "set spec.cost.replicas" in status["error"]
    _, plan = await launched(jobs, job_spec(cost={"perReplicaHour": 2, "replicas": 3}), "stated")
    assert plan["price"]["per_hour"] == 6


async def test_the_load_waits_for_the_rollout_and_says_so(servers, server, jobs, node):
    await server.create_service()
    deployment, old = await server.create_deployment(), await server.create_pod("old")
    await servers.manager()
    await jobs.create(job_spec(server={"waitForRollout": True}))
    await jobs.until(lambda status: "yet to act on its new spec" in str(status.get("startupIssue")))
    counts = {"observedGeneration": 1, "updatedReplicas": 1, "availableReplicas": 1, "readyReplicas": 1}
    await node.set_status(deployment, DEPLOYMENT, replicas=2, **counts)
    await jobs.until(lambda status: "1 of its old replicas" in str(status.get("startupIssue")))
    await consistently(lambda: jobs.has_no(JOB), seconds=0.3)

    await server.create_pod("new", revision="r2")
    await node.remove_pod(old)
    await node.set_status(deployment, DEPLOYMENT, replicas=1)
    await jobs.released_workload()
    status = await jobs.status()
    assert (status["server"]["revision"], status.get("startupIssue")) == ("r2", None)


async def test_a_rollout_that_fails_or_takes_too_long_sends_no_load(servers, server, jobs, node):
    await server.create_service()
    deployment, _ = await server.create_deployment(), await server.create_pod()
    await servers.manager()
    spec = job_spec(server={"waitForRollout": True, "rolloutTimeoutSeconds": 1})
    assert (await jobs.run(spec, "Failed", "slow"))["reason"] == "RolloutNotOver"
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    await node.set_status(deployment, DEPLOYMENT, observedGeneration=1, conditions=[stuck])
    assert (await jobs.run(spec, "Failed", "stuck"))["reason"] == "RolloutFailed"
    assert [await jobs.children(JOB, name) for name in ("slow", "stuck")] == [[], []]


async def test_a_priced_job_that_is_applied_with_its_server_waits_to_count_the_replicas(
    servers, server, jobs
):
    await server.create_service()
    await servers.manager()
    await jobs.create(job_spec(cost={"perReplicaHour": 2}))
    await jobs.until(lambda status: "no pod of the server is ready" in str(status.get("startupIssue")))
    await server.create_pod()
    await jobs.released_workload()
    assert (await jobs.status())["server"]["replicas"] == 1

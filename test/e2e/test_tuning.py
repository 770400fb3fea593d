"""Copies of a server as real pods."""

import json

import pytest

from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.server.copy import COPY_LABEL
from aiperf_operator.server.original import COPYABLE
from controller_runtime import Key, Selection
from controller_runtime.kinds import JOB, POD, SERVICE
from hack import cluster
from test.e2e.conftest import SYSTEM, port_forward
from test.utils.command import Command
from test.utils.inference import DEPLOYMENT
from test.utils.jobs import job_spec
from test.utils.results import call
from test.utils.waiting import eventually

pytestmark = [pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s]

BATCH = "--max-num-seqs"


@pytest.fixture
async def live(client, namespace):
    """A mock that batches two requests, with a Service that selects its pods."""
    mock = await client.get(DEPLOYMENT, Key(cluster.MOCK_NAMESPACE, "mock"))
    mock["spec"]["template"]["spec"]["containers"][0]["args"] = ["--port=8000", "--step-ms=10", f"{BATCH}=2"]
    metadata = {"namespace": namespace, "name": "server"}
    service = {"selector": mock["spec"]["selector"]["matchLabels"], "ports": [{"port": 8000}]}
    await client.create(SERVICE, {"metadata": metadata, "spec": service})
    return await client.create(DEPLOYMENT, {"metadata": metadata, "spec": mock["spec"]})


@pytest.fixture
async def tune(client, namespace, live, tmp_path, logs):
    """Returns the sweep's aggregate, having checked that no copy is left and the live server had no load."""

    async def tune(values, sweep, load):
        server = {
            "copyOf": {"kind": "Deployment", "name": "server"},
            "tune": [{"arg": BATCH, "values": values}],
        }
        spec = job_spec(load=load, server=server, sweep=sweep)
        async with Command(cluster.kubeconfig(), namespace, tmp_path) as command:
            running = await command.start("run", command.manifest(spec, "AIPerfSweep"), "-ojson")
            await running.process.wait()
            status = json.loads((await running.ends()).out)["status"]
            (logs / "answer.txt").write_text((await command("report", "bench", "-omarkdown")).out)

        async def copies_are_gone():
            return not any([await client.list(kind, Selection(namespace, COPY_LABEL)) for kind in (JOB, POD)])

        await eventually(copies_are_gone, timeout=60)
        assert (await client.get(DEPLOYMENT, Key(namespace, "server")))["spec"] == live["spec"]
        with port_forward(namespace, "service/server", 8000, logs / "live.log") as url:
            assert json.loads(call(f"{url}/stats")[1])["requests"] == 0
        return status["aggregate"]

    return tune


@pytest.mark.pre_merge  # over 60 s, since no other test before a merge starts a copy as a real pod
@pytest.mark.timeout(400)
async def test_a_setting_that_crashes_is_a_result(tune):
    sweep = {"type": "grid", "parameters": {"concurrency": [2]}}
    found = await tune([2, "many"], sweep, {"concurrency": 2, "requests": 16})
    present, crashed = found["tuning"]["settings"]
    assert (present["outcome"], crashed["outcome"]) == ("Measured", "Crashed")
    assert "error: 1 validation error" in crashed["message"]
    assert found["recommendation"]["action"] == "Keep"


@pytest.mark.nightly
@pytest.mark.timeout(3600)
async def test_the_batch_size_that_is_known_to_be_best_wins(tune):
    """An answer takes 160 ms. A user more than the batch holds waits that long, which is over the limit."""
    sweep = {
        "type": "adaptive_search",
        "planner": "monotonic_sla",
        "searchSpace": [{"path": "concurrency", "lo": 1, "hi": 64, "kind": "int"}],
        "slaFilters": [{"metricTag": "request_latency", "stat": "avg", "op": "lt", "threshold": 260}],
        "objectives": [{"metric": "output_token_throughput", "direction": "maximize"}],
        "maxIterations": 20,
    }
    found = await tune([2, 4, 8], sweep, {"concurrency": 1})
    advice = found["recommendation"]
    assert (advice["action"], advice["settings"]) == ("Change", {BATCH: 8})
    assert advice["gain"]["ciLow"] > 1


@pytest.mark.post_merge
@pytest.mark.timeout(300)
async def test_a_stateful_sets_copy_waits_for_its_quota_and_goes_on_cancel(client, namespace):
    mock = (await client.get(DEPLOYMENT, Key(cluster.MOCK_NAMESPACE, "mock")))["spec"]
    mock["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "cache", "mountPath": "/cache"}]
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    original = {"replicas": 0, "selector": mock["selector"], "template": mock["template"]}
    original["volumeClaimTemplates"] = [{"metadata": {"name": "cache"}, "spec": claim}]
    metadata = {"namespace": namespace, "name": "server"}
    await client.create(COPYABLE["StatefulSet"].kind, {"metadata": metadata, "spec": original})
    cluster.kubectl(f"-n={namespace}", "create", "quota", "none", "--hard=pods=0")
    cluster.kubectl(f"-n={namespace}", "wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0")
    server = {"copyOf": {"kind": "StatefulSet", "name": "server"}, "tune": [{"arg": BATCH, "values": [2]}]}
    spec = job_spec(server=server, sweep={"type": "grid", "parameters": {"concurrency": [2]}})
    sweep = await client.create(AIPERF_SWEEP, {"metadata": metadata, "spec": spec})

    async def says(text):
        return text in json.dumps((await client.get(AIPERF_SWEEP, Key(namespace, "server"))).get("status"))

    async def copy_is_gone():
        return not await client.list(POD, Selection(namespace, COPY_LABEL))

    await eventually(lambda: says("exceeded quota"), timeout=60)
    cluster.kubectl(f"-n={namespace}", "delete", "quota", "none")
    await eventually(lambda: says("server-v00"), timeout=120)  # its copy is ready for load
    assert not await copy_is_gone()
    await client.patch(AIPERF_SWEEP, sweep, {"spec": {"cancel": True}})
    await eventually(copy_is_gone, timeout=60)


@pytest.fixture
def scale_manager():
    def scale(replicas):
        manager = "deployment/aiperf-operator-manager"
        cluster.kubectl(f"-n={SYSTEM}", "scale", manager, f"--replicas={replicas}")
        cluster.kubectl(f"-n={SYSTEM}", "rollout", "status", manager)

    yield scale
    scale(1)


@pytest.mark.post_merge
@pytest.mark.timeout(300)
async def test_a_copy_ends_by_itself_while_the_manager_is_down(client, namespace, live, scale_manager):
    server = {"copyOf": {"kind": "Deployment", "name": "server"}, "budget": {"gpuHours": 30 / 3600}}
    spec = job_spec(server=server, sweep={"type": "grid", "parameters": {"concurrency": [2]}})
    await client.create(AIPERF_SWEEP, {"metadata": {"namespace": namespace, "name": "bench"}, "spec": spec})

    async def copies():
        return await client.list(POD, Selection(namespace, COPY_LABEL))

    async def has_ended():
        statuses = [pod["status"] for pod in await copies()]
        return [(each["phase"], each.get("reason")) for each in statuses] == [("Failed", "DeadlineExceeded")]

    await eventually(copies, timeout=60)
    scale_manager(0)
    await eventually(has_ended, timeout=120)

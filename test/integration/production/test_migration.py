"""docs/migrating.md, tried: NVIDIA's real operator handles some resources, then ours is applied over it."""

import json
import os

import pytest

from aiperf_operator.api.names import NVIDIA_FINALIZER
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP, JOB_SET
from controller_runtime import Key, Kind, Selection
from controller_runtime.envtest import ControlPlane, ManagedProcess, free_port, open_crd
from controller_runtime.kinds import JOB
from hack.tools import envtest_assets, tool
from test.conftest import ROOT
from test.utils.jobs import Jobs, job_spec
from test.utils.servers import install_roles
from test.utils.sweeps import grid, sweep_spec
from test.utils.waiting import eventually

pytestmark = [pytest.mark.post_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(400)]

NODE = Kind("v1", "Node", "nodes")


@pytest.fixture
def apiserver(tmp_path, logs):
    """With stand-ins for the CRDs of NVIDIA's chart, which its package does not hold."""
    with ControlPlane(tmp_path, assets=envtest_assets(), logs=logs) as plane:
        for kind in (AIPERF_JOB, AIPERF_SWEEP, JOB_SET):
            plane.kubectl("create", "-f-", stdin=json.dumps(open_crd(kind.api_version, kind.kind)))
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


@pytest.fixture
def tokens(apiserver):
    return install_roles(apiserver)


@pytest.fixture
async def theirs(apiserver, client, namespace, tmp_path, logs):
    apiserver.kubectl(f"-n={namespace}", "create", "serviceaccount", "default")
    room = {"cpu": "64", "memory": "256Gi", "pods": "110"}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    node = await client.create(NODE, {"metadata": {"name": "node"}, "status": status})
    await client.patch(NODE, node, {"spec": {"taints": None}})  # admission marks a new node as not ready
    env = {
        "KUBECONFIG": str(apiserver.kubeconfig),
        "AIPERF_RESULTS_DIR": str(tmp_path / "their-results"),
        "AIPERF_CONFIGMAP_PROPAGATION_DELAY_SECONDS": "0",
        "AIPERF_METRICS_PORT": "0",
    }
    command = [tool("aiperf").with_name("kopf"), "run", "-m", "aiperf.operator.main", "--all-namespaces"]
    with ManagedProcess(command, log=logs / "nvidia.log", env=os.environ | env) as operator:
        yield operator


async def test_nothing_runs_twice_and_everything_can_be_deleted(
    apiserver, theirs, servers, client, namespace
):
    jobs = Jobs(client, namespace, timeout=70)
    spec = job_spec(f"http://127.0.0.1:{free_port()}", skipEndpointCheck=True)
    sweep = sweep_spec(
        grid({"profiling.concurrency": [1, 2]}),
        benchmark={"endpoint": spec["benchmark"]["endpoint"]},
        image="engine:1",
    )
    await client.create(AIPERF_SWEEP, {"metadata": {"namespace": namespace, "name": "sweep"}, "spec": sweep})
    await jobs.create({"benchmark": {"model": "mock"}}, "invalid")  # which our CRD would refuse
    for name in ("started", "cancelled", "deleted"):
        await jobs.create(spec, name)
    for name in ("started", "cancelled", "deleted"):
        await jobs.until(lambda status: "jobSetName" in status, name)
    await jobs.edit("cancelled", cancel=True)
    ended = {
        "cancelled": await jobs.reaches("Cancelled", "cancelled"),
        "invalid": await jobs.reaches("Failed", "invalid"),
    }

    async def sweep_status():
        return (await client.get(AIPERF_SWEEP, Key(namespace, "sweep"))).get("status", {})

    async def sweep_has(field):
        return field in await sweep_status()

    await eventually(lambda: sweep_has("runtimeRef"), timeout=70)
    theirs.stop()
    await jobs.create(spec, "unseen")
    await client.delete(AIPERF_JOB, await jobs.get("deleted"))
    assert NVIDIA_FINALIZER in (await jobs.get("deleted"))["metadata"]["finalizers"]

    def jobsets_by_owner():
        listed = json.loads(apiserver.kubectl(f"-n={namespace}", "get", "jobsets", "-o=json").stdout)
        return {each["metadata"]["ownerReferences"][0]["name"] for each in listed["items"]}

    assert jobsets_by_owner() >= {"started", "sweep"}
    apiserver.install_crds("--force-conflicts", "-k", ROOT / "config/default")
    manager = await servers.manager()

    await jobs.released_workload("unseen")
    assert (await jobs.reaches("Failed", "started"))["reason"] == "StartedByAnotherOperator"
    await eventually(lambda: sweep_has("reason"))
    assert (await sweep_status())["reason"] == "StartedByAnotherOperator"
    assert jobsets_by_owner().isdisjoint({"started", "sweep"})
    apiserver.kubectl(f"-n={namespace}", "wait", "--for=delete", "aiperfjob/deleted", "--timeout=30s")
    for name, before in ended.items():
        after = await jobs.status(name)
        assert all(after.get(field) == before.get(field) for field in ("phase", "error", "completionTime"))
    assert len(await client.list(JOB, Selection(namespace))) == 1

    apiserver.kubectl(f"-n={namespace}", "delete", "aiperfjobs,aiperfsweeps", "--all", "--timeout=30s")
    assert "Reconcile failed" not in manager.log.read_text()

"""Real Kueue, with its webhooks, on a real apiserver. The test plays the Job controller and the node."""

import asyncio
import time
from contextlib import ExitStack

import pytest

from aiperf_operator.api import names
from controller_runtime import Kind, Selection
from controller_runtime.envtest import ControlPlane
from controller_runtime.kinds import CONFIG_MAP, JOB
from controller_runtime.meta import condition_is_true, format_time, key_of, labels_of, status_of
from hack import kueue
from hack.tools import envtest_assets
from test.conftest import ROOT
from test.utils.jobs import job_spec
from test.utils.node import finished, interrupted
from test.utils.proxy import refusal
from test.utils.servers import install_roles
from test.utils.waiting import consistently, eventually

# The first test may have to build Kueue.
pytestmark = [pytest.mark.post_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(2400)]

API = "kueue.x-k8s.io/v1beta2"
FLAVOR = Kind(API, "ResourceFlavor", "resourceflavors", namespaced=False)
CLUSTER_QUEUE = Kind(API, "ClusterQueue", "clusterqueues", namespaced=False)
PRIORITY = Kind(API, "WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
LOCAL_QUEUE = Kind(API, "LocalQueue", "localqueues")
WORKLOAD = Kind(API, "Workload", "workloads")
QUEUED = {"queueName": "benchmarks"}


@pytest.fixture(scope="module")
def apiserver(tmp_path_factory, run_logs):
    """Its own, as Kueue's webhooks would get in the way of every other test."""
    try:
        kueue.built()
    except kueue.NoSource as error:
        pytest.skip(f"Kueue cannot be built: {error}")
    with ControlPlane(tmp_path_factory.mktemp("kueue"), assets=envtest_assets()) as plane:
        plane.install_crds("-k", ROOT / "config/crd")
        plane.webhook_port = kueue.install(plane)
        yield plane


@pytest.fixture(scope="module")
def tokens(apiserver):
    return install_roles(apiserver)


@pytest.fixture
def start_kueue(apiserver, client, namespace, logs):
    """Gives the namespace a queue with room for one job."""

    async def start(queue="benchmarks", **settings):
        process = kueue.running(apiserver, apiserver.webhook_port, logs / "kueue.log", **settings)
        await asyncio.to_thread(stack.enter_context, process)
        quotas = [{"name": "cpu", "nominalQuota": "1"}, {"name": "memory", "nominalQuota": "8Gi"}]
        flavors = [{"name": namespace, "resources": quotas}]
        room = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": ["cpu", "memory"], "flavors": flavors}],
        }
        named = {"metadata": {"name": namespace}}
        await client.create(FLAVOR, named | {"spec": {"nodeLabels": {"pool": "benchmarks"}}})
        await client.create(PRIORITY, named | {"value": 100})
        await client.create(CLUSTER_QUEUE, named | {"spec": room})
        local = {"metadata": {"namespace": namespace, "name": queue}, "spec": {"clusterQueue": namespace}}
        local = await client.create(LOCAL_QUEUE, local)

        async def is_active():
            return condition_is_true(status_of(await client.get(LOCAL_QUEUE, key_of(local))), "Active")

        await eventually(is_active, timeout=60)

    with ExitStack() as stack:
        yield start


async def workload_once(jobs, name="bench", *, suspended):
    async def read():
        return next(
            (job for job in await jobs.children(JOB, name) if job["spec"]["suspend"] == suspended), None
        )

    return await eventually(read, timeout=60)


async def run_once_admitted(jobs, node, name="bench"):
    workload = await workload_once(jobs, name, suspended=False)
    pod = await node.start_pod(workload)
    await node.set_status(workload, JOB, active=1, ready=1)
    await jobs.reaches("Running", name)
    return pod


async def complete(jobs, node, pod, name="bench"):
    await node.end_pod(pod, finished())
    now = format_time(time.time())
    met = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
    done = {
        "active": 0,
        "ready": 0,
        "succeeded": 1,
        "startTime": now,
        "completionTime": now,
        "conditions": met,
    }
    await node.set_status(await jobs.released_workload(name), JOB, **done)
    return await jobs.reaches("Completed", name)


async def test_jobs_are_admitted_in_turn_and_a_cancel_gives_up_its_place(start_kueue, servers, jobs, node):
    await start_kueue()
    await servers.manager()
    await jobs.create(job_spec(scheduling=QUEUED))
    pod = await run_once_admitted(jobs, node)
    assert pod["spec"]["nodeSelector"] == {"pool": "benchmarks"}
    for name in ("cancelled", "next"):
        await jobs.create(job_spec(scheduling=QUEUED), name)
        assert "admissionTime" not in await jobs.reaches("Queued", name)
    await jobs.edit("cancelled", cancel=True)
    await eventually(lambda: jobs.has_no(JOB, "cancelled"))
    # No garbage collector runs here.
    for each in await jobs.client.list(WORKLOAD, Selection(jobs.namespace)):
        if "cancelled" in key_of(each).name:
            await jobs.client.delete(WORKLOAD, each)
    assert (await jobs.status("next"))["phase"] == "Queued"
    await complete(jobs, node, pod)
    await complete(jobs, node, await run_once_admitted(jobs, node, "next"), "next")


async def test_a_preempted_run_starts_over_after_the_urgent_one(start_kueue, servers, jobs, node, namespace):
    await start_kueue()
    await servers.manager()
    await jobs.create(job_spec(scheduling=QUEUED))
    pod = await run_once_admitted(jobs, node)
    await jobs.create(job_spec(scheduling=QUEUED | {"priorityClass": namespace}), "urgent")
    workload = await workload_once(jobs, suspended=True)
    await node.end_pod(pod, interrupted())
    await node.remove_pod(pod)
    await node.set_status(workload, JOB, active=0, ready=0)
    await jobs.reaches("Queued")
    await complete(jobs, node, await run_once_admitted(jobs, node, "urgent"), "urgent")
    status = await complete(jobs, node, await run_once_admitted(jobs, node))
    assert [each["reason"] for each in status["attempts"]] == ["Preempted", "Completed"]
    assert (status["partial"], status["summary"]["total_requests"], status.get("retries")) == (
        False,
        40,
        None,
    )


async def test_pods_that_are_not_ready_in_time_queue_again(start_kueue, servers, jobs, node):
    await start_kueue(waitForPodsReady={"timeout": "8s", "requeuingStrategy": {"backoffBaseSeconds": 3}})
    await servers.manager()
    await jobs.create(job_spec(scheduling=QUEUED))
    workload = await workload_once(jobs, suspended=False)
    slow = await node.create_pod(workload)
    await node.set_status(workload, JOB, active=1)
    await jobs.reaches("Initializing")
    await workload_once(jobs, suspended=True)
    await node.remove_pod(slow)
    await jobs.reaches("Queued")
    await node.set_status(workload, JOB, active=0)
    status = await complete(jobs, node, await run_once_admitted(jobs, node))
    assert [each["reason"] for each in status["attempts"]] == ["Preempted", "Completed"]


async def test_a_default_queue_admits_the_job_yet_no_pod_can_start_before_it_is_recorded(
    start_kueue, servers, proxy, jobs, node
):
    await start_kueue("default")
    await servers.manager(proxy=proxy)
    proxy.fault = lambda call: refusal(500) if call.path.endswith("/status") else None
    await jobs.create(job_spec())
    admitted = await workload_once(jobs, suspended=False)
    assert (labels_of(admitted)[names.QUEUE_LABEL], await jobs.status()) == ("default", {})
    await consistently(lambda: jobs.has_no(CONFIG_MAP), seconds=1)
    proxy.fault = lambda call: None
    assert (await jobs.released_workload())["metadata"]["uid"] == admitted["metadata"]["uid"]
    pod = await run_once_admitted(jobs, node)

    await jobs.create(job_spec(), "second")
    assert (await jobs.released_workload("second"))["spec"]["suspend"] is True
    await jobs.reaches("Queued", "second")
    assert len((await complete(jobs, node, pod))["attempts"]) == 1


async def test_a_job_that_kueue_holds_without_a_queue_is_never_resumed_and_says_why(
    start_kueue, servers, jobs, node, client
):
    await start_kueue(manageJobsWithoutQueueName=True)
    await servers.manager()
    await jobs.create(job_spec())
    workload = await jobs.released_workload()
    assert (workload["spec"]["suspend"], workload["metadata"]["generation"]) == (True, 1)
    status = await jobs.until(lambda status: "startupIssue" in status)
    assert (status["phase"], status["startupIssue"]["reason"]) == ("Queued", "NoQueue")
    await client.patch(JOB, workload, {"metadata": {"labels": {names.QUEUE_LABEL: "benchmarks"}}})
    status = await complete(jobs, node, await run_once_admitted(jobs, node))
    assert len(status["attempts"]) == 1


async def test_a_job_that_kueue_does_not_manage_starts_at_once(start_kueue, servers, jobs):
    await start_kueue()
    await servers.manager()
    await jobs.create(job_spec())
    assert (await jobs.released_workload())["spec"]["suspend"] is False
    await jobs.reaches("Pending")

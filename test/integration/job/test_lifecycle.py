"""A job follows its pods to a verdict. The test plays the node."""

import asyncio
import time

import pytest

from aiperf_operator.kinds import AIPERF_JOB
from aiperf_runner.outcome import Outcome
from controller_runtime.kinds import CONFIG_MAP, CORE_EVENT, JOB, POD
from controller_runtime.meta import format_time, key_of, parse_time, uid_of
from test.utils.jobs import condition, job_spec
from test.utils.node import finished, interrupted
from test.utils.waiting import consistently, eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]

FLEET = {"runtime": {"workers": 3, "workersPerPod": 2}}


@pytest.fixture
async def manager(servers, proxy):
    return await servers.manager("--startup-grace-seconds=2", proxy=proxy)


@pytest.fixture
def start(manager, jobs, node):
    async def run_until_running(name="bench", **fields):
        await jobs.create(job_spec(**fields), name)
        pod = await node.start_pod(await jobs.released_workload(name))
        await jobs.reaches("Running", name)
        return pod

    return run_until_running


async def test_the_phases_follow_the_pod_and_the_verdict_never_changes(
    manager, servers, proxy, jobs, node, client
):
    await jobs.create(job_spec())
    pod = await node.create_pod(await jobs.released_workload(), scheduled=False)
    await node.set_status(
        pod, conditions=[{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"}]
    )
    waiting = await jobs.until(lambda status: "startupIssue" in status)
    assert (waiting["phase"], waiting["startupIssue"]["terminalAfterThreshold"]) == ("Pending", False)
    binding = {
        "kind": "Binding",
        "apiVersion": "v1",
        "metadata": {"name": key_of(pod).name},
        "target": {"name": "node"},
    }
    await client.request("POST", POD.path(*key_of(pod), "binding"), body=binding)
    assert "startupIssue" not in await jobs.reaches("Initializing")
    await node.set_state(pod, "Running", running={})
    await jobs.reaches("Running")
    await node.end_pod(pod, finished())
    status = await jobs.reaches("Completed")
    assert (
        status["summary"]["time_to_first_token"]["p50"],
        status["requestsCompleted"],
        status["validity"],
    ) == (100, 40, [])

    await eventually(lambda: len([call for call in proxy.writes() if "events" in call.path]) == 3)
    manager.kill()
    proxy.calls.clear()
    await servers.start(manager)
    await consistently(lambda: not proxy.writes(), seconds=0.5)
    await node.remove_pod(pod)
    await jobs.edit(cancel=True)
    assert await jobs.until(lambda now: now["observedGeneration"] == 2) == status | {"observedGeneration": 2}


async def test_an_exit_code_alone_is_no_verdict(start, jobs, node):
    await node.set_state(await start(), "Succeeded", terminated={"exitCode": 0})
    status = await jobs.reaches("Failed")
    assert (condition(status, "Stalled"), condition(status, "Reconciling")[0]) == (
        ("True", "PodFailed"),
        "False",
    )


async def test_a_verdict_does_not_wait_for_a_sidecar(start, jobs, node):
    await node.set_state(await start(), "Running", terminated={"exitCode": 0, "message": finished().encode()})
    await jobs.reaches("Completed")


@pytest.mark.parametrize("stage", ["new", "no pod", "queued", "pulling"])
async def test_cancel_with_nothing_running_ends_it_and_nothing_can_start_later(manager, jobs, node, stage):
    await jobs.create(
        job_spec(cancel=stage == "new", scheduling={"queueName": "q"} if stage == "queued" else {})
    )
    if stage != "new":
        workload = await jobs.released_workload()
        if stage == "pulling":
            await node.set_state(
                await node.create_pod(workload), "Pending", waiting={"reason": "ContainerCreating"}
            )
            await jobs.reaches("Initializing")
        await jobs.edit(cancel=True)
    assert "summary" not in await jobs.reaches("Cancelled")
    await eventually(lambda: jobs.has_no(JOB))


async def test_cancel_waits_for_the_partial_figures_and_cannot_be_taken_back(start, jobs, node):
    pod = await start()
    await jobs.edit(cancel=True)
    await eventually(lambda: node.was_stopped(pod))
    await jobs.edit(cancel=False)
    await node.end_pod(pod, interrupted(7))
    status = await jobs.reaches("Cancelled")
    assert (status["partial"], status["summary"]["total_requests"]) == (True, 7)


async def test_a_raised_timeout_holds_and_a_deadline_survives_a_restart(start, manager, servers, jobs, node):
    pod = await start(timeoutSeconds=3)
    await jobs.edit(timeoutSeconds=3600)
    await asyncio.sleep(3)
    assert not await node.was_stopped(pod)
    manager.kill()
    admitted = parse_time((await jobs.status())["admissionTime"])
    timeout = time.time() + 4 - admitted
    await jobs.edit(timeoutSeconds=timeout)
    await servers.start(manager)
    await eventually(lambda: node.was_stopped(pod))
    assert parse_time((await jobs.status())["stop"]["time"]) >= admitted + timeout - 0.001
    await node.end_pod(pod, interrupted())
    assert (await jobs.reaches("Failed"))["reason"] == "TimedOut"


async def test_an_evicted_pod_that_is_gone_at_once_still_gives_its_figures(start, jobs, node, client):
    pod = await start()
    await node.set_status(
        pod, conditions=[{"type": "DisruptionTarget", "status": "True", "message": "node drain"}]
    )
    await client.delete(POD, pod)
    await node.end_pod(pod, interrupted(9))
    await node.remove_pod(pod)
    status = await jobs.reaches("Failed")
    assert (status["reason"], "node drain" in status["error"], status["summary"]["total_requests"]) == (
        "Evicted",
        True,
        9,
    )


async def test_retries_are_whole_listed_attempts_for_the_clusters_faults_only(start, jobs, node):
    await node.remove_pod(await start(failurePolicy={"retries": 2}))
    await jobs.until(lambda status: status.get("retries") == 1)
    second = await jobs.released_workload()
    await node.end_pod(await node.start_pod(second), finished(10, failed=30, commonest_error="HTTP 503"))
    status = await jobs.reaches("Failed")
    assert [each["reason"] for each in status["attempts"]] == ["Evicted", "ErrorRateExceeded"]

    async def only_the_second_is_left():
        return [uid_of(each) for each in await jobs.children(JOB)] == [uid_of(second)]

    await eventually(only_the_second_is_left)


async def test_a_workload_deleted_while_no_manager_ran_fails_the_job(
    start, manager, servers, jobs, node, client
):
    pod = await start()
    manager.kill()
    await client.delete(JOB, await jobs.released_workload())
    await servers.start(manager)
    assert (await jobs.reaches("Failed"))["reason"] == "WorkloadDeleted"
    await eventually(lambda: node.was_stopped(pod))
    assert await jobs.has_no(JOB)


async def test_a_refusal_that_shows_only_as_an_event_ends_the_job(manager, jobs, client, namespace):
    await jobs.create(job_spec())
    workload = await jobs.released_workload()
    about = {"kind": "Job", "namespace": namespace, "name": "aiperf-bench", "uid": uid_of(workload)}
    event = {
        "involvedObject": about,
        "reason": "FailedCreate",
        "message": "exceeded quota: q",
        "lastTimestamp": format_time(time.time()),
    }
    await client.create(CORE_EVENT, {"metadata": {"namespace": namespace, "name": "e"}, **event})
    assert (await jobs.until(lambda status: "startupIssue" in status))["phase"] == "Pending"
    assert (await jobs.reaches("Failed"))["reason"] == "QuotaExceeded"
    await eventually(lambda: jobs.has_no(JOB))


@pytest.mark.parametrize(
    ("event", "reason"),
    [("FailedAttachVolume", "VolumeMountFailed"), ("FailedCreatePodSandBox", "PodSandboxFailed")],
)
async def test_a_pod_that_its_node_cannot_start_ends_the_job(
    servers, jobs, node, client, namespace, event, reason
):
    await servers.manager("--startup-grace-seconds=0.1")
    await jobs.create(job_spec())
    pod = await node.create_pod(await jobs.released_workload())
    about = {"kind": "Pod", "namespace": namespace, "name": key_of(pod).name, "uid": uid_of(pod)}
    await client.create(
        CORE_EVENT,
        {"metadata": {"namespace": namespace, "name": "e"}, "involvedObject": about, "reason": event},
    )
    assert (await jobs.reaches("Failed"))["reason"] == reason


async def test_a_blocker_that_clears_in_time_is_forgotten(manager, jobs, node):
    await jobs.create(job_spec())
    pod = await node.create_pod(await jobs.released_workload())
    await node.set_state(pod, "Pending", waiting={"reason": "ErrImagePull"})
    await jobs.until(lambda status: "startupIssue" in status)
    await node.set_state(pod, "Running", running={})
    await asyncio.sleep(2)
    assert "startupIssue" not in await jobs.reaches("Running")


@pytest.mark.parametrize(
    ("outcome", "keep", "kept"), [(finished(), True, False), (None, True, True), (None, False, False)]
)
async def test_the_ttl_removes_the_workload_and_never_the_job(start, jobs, node, outcome, keep, kept):
    await node.end_pod(await start(ttlSecondsAfterFinished=1, keepFailedPods=keep), outcome)
    await jobs.until(lambda status: "completionTime" in status)
    assert await jobs.children(JOB)
    if kept:
        await consistently(lambda: jobs.children(JOB), seconds=1.5)
    else:
        await eventually(lambda: jobs.has_no(JOB))
        assert await jobs.has_no(CONFIG_MAP)
    assert await jobs.get()


@pytest.mark.parametrize("host", ["server", "server.{}", "server.{}.svc.cluster.local"])
async def test_two_jobs_on_one_endpoint_both_say_so(start, jobs, node, namespace, host):
    urls = {
        "a": "http://server:8000",
        "b": f"{host.format(namespace)}:8000/v1/chat/completions",
        "c": "http://other",
    }
    pods = {name: await start(name, url=url) for name, url in urls.items()}
    await jobs.until(lambda status: "validity" in status, "a")
    for pod in pods.values():
        await node.end_pod(pod, finished())
    reasons = [condition(await jobs.reaches("Completed", name), "Valid")[1] for name in urls]
    assert reasons == ["SharedEndpoint", "SharedEndpoint", "NoFindings"]


@pytest.mark.parametrize("seen", [True, False])
async def test_a_preemption_requeues_with_a_fresh_timeout(manager, servers, jobs, node, client, seen):
    await jobs.create(job_spec(scheduling={"queueName": "q", "priorityClass": "high"}, timeoutSeconds=3600))
    workload = await jobs.released_workload()
    assert (workload["spec"]["suspend"], workload["metadata"]["labels"]["kueue.x-k8s.io/priority-class"]) == (
        True,
        "high",
    )
    assert "admissionTime" not in await jobs.reaches("Queued")
    await client.patch(JOB, workload, {"spec": {"suspend": False}})
    pod = await node.start_pod(workload)
    first = await jobs.reaches("Running")

    if not seen:
        manager.kill()
    await client.patch(JOB, workload, {"spec": {"suspend": True}})
    await node.remove_pod(pod)
    if seen:
        await jobs.reaches("Queued")
    await client.patch(JOB, workload, {"spec": {"suspend": False}})
    await node.start_pod(workload)
    if not seen:
        await servers.start(manager)
    second = await jobs.until(lambda status: status["phase"] == "Running" and len(status["attempts"]) == 2)
    assert second["admissionTime"] > first["admissionTime"]
    assert (second["attempts"][0]["reason"], second.get("retries")) == ("Preempted", None)


@pytest.mark.parametrize("leader_says", [interrupted(0), Outcome("WorkerLost", "worker pod 2 was lost")])
async def test_a_worker_killed_without_a_word_stops_the_leader_and_gives_the_cause(
    manager, jobs, node, leader_says
):
    await jobs.create(job_spec(benchmark=FLEET))
    workload = await jobs.released_workload()
    leader, _ = [await node.start_pod(workload, index=index) for index in range(2)]
    late = await node.create_pod(workload, index=2)
    status = await jobs.until(lambda status: status.get("workers", {}).get("readyPods") == 1)
    assert (status["phase"], status["workers"]["total"]) == ("Initializing", 4)
    await node.end_pod(late, reason="OOMKilled")
    await node.set_status(workload, JOB, failed=1)
    await eventually(lambda: node.was_stopped(leader))
    await node.end_pod(leader, leader_says)
    assert (await jobs.reaches("Failed"))["reason"] == "OOMKilled"


async def test_a_worker_that_gave_up_behind_a_sidecar_stops_the_leader(manager, jobs, node):
    await jobs.create(job_spec(benchmark=FLEET))
    workload = await jobs.released_workload()
    leader, worker, _ = [await node.start_pod(workload, index=index) for index in range(3)]
    word = Outcome("WorkerLost", "cannot reach the leader pod").encode()
    await node.set_state(worker, "Running", terminated={"exitCode": 1, "message": word})
    await eventually(lambda: node.was_stopped(leader))
    await node.end_pod(leader, interrupted(0))
    assert "cannot reach the leader" in (await jobs.reaches("Failed"))["error"]


async def test_a_run_that_came_and_went_unseen_is_judged_by_its_stored_outcome(manager, servers, jobs, node):
    job = await jobs.create(job_spec(failurePolicy={"retries": 1}))
    await jobs.released_workload()
    manager.kill()
    results = {"runId": "a-pod", "committed": True, "outcome": finished().encode()}
    await node.set_status(job, AIPERF_JOB, results=results)
    await servers.start(manager)
    status = await jobs.reaches("Completed")
    assert (status["summary"]["total_requests"], status["attempts"][0]["podUID"]) == (40, "a-pod")


async def test_with_no_results_service_a_job_that_turns_out_to_have_only_waited_is_not_held_against_another(
    start, jobs, node
):
    pods = {name: await start(name) for name in ("runs", "waits")}
    await jobs.until(lambda status: "validity" in status, "runs")
    await node.end_pod(pods["waits"], Outcome("EndpointUnreachable", "it does not serve the model"))
    assert "validity" not in await jobs.reaches("Failed", "waits")
    await node.end_pod(pods["runs"], finished())
    assert condition(await jobs.reaches("Completed", "runs"), "Valid")[1] == "NoFindings"


async def test_with_a_results_service_only_load_that_overlaps_is_shared(servers, jobs, node):
    await servers.manager(f"--results-url={(await servers.results()).url}")
    pods = {}

    async def report(name, sub_phase):
        if name not in pods:
            await jobs.create(job_spec(), name)
            pods[name] = await node.start_pod(await jobs.released_workload(name))
            await jobs.reaches("Running", name)
        await node.set_status(await jobs.get(name), AIPERF_JOB, subPhase=sub_phase)

    async def validity_at_the_end(name):
        await node.end_pod(pods[name], finished())
        return condition(await jobs.reaches("Completed", name), "Valid")[1]

    await report("second", "waiting_for_endpoint")
    await report("first", "profiling")
    await jobs.until(lambda status: "sharedWith" in status, "first")
    await report("first", "shutdown")
    await report("second", "profiling")
    assert await validity_at_the_end("first") == "NoFindings"
    await report("too-short-to-be-seen", "configuring")
    assert await validity_at_the_end("too-short-to-be-seen") == "SharedEndpoint"
    assert "validity" not in await jobs.status("second")
    await report("third", "profiling")
    await jobs.until(lambda status: "validity" in status, "second")
    assert await validity_at_the_end("third") == "SharedEndpoint"

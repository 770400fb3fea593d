"""From a new AIPerfJob to a released workload, or to a refusal."""

import asyncio
import json

import pytest

from aiperf_operator.api import names
from aiperf_operator.kinds import AIPERF_JOB
from controller_runtime import Key, Kind
from controller_runtime.envtest import free_port
from controller_runtime.kinds import CONFIG_MAP, JOB, NETWORK_POLICY, POD, SERVICE
from controller_runtime.meta import is_controlled_by, uid_of
from test.utils.jobs import condition, job_spec
from test.utils.node import finished
from test.utils.proxy import refusal
from test.utils.waiting import consistently, eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]

WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
)


def refusing_status_writes(call):
    return refusal(500) if call.path.endswith("/status") else None


async def test_a_launch_takes_five_writes_and_an_idle_job_none(servers, proxy, jobs):
    await servers.manager("--default-image=engine:1", proxy=proxy)
    await eventually(lambda: any("kueue" in call.path for call in proxy.calls))
    await eventually(lambda: 2 * sum(call.watch for call in proxy.calls) == len(proxy.calls) - 1)
    proxy.calls.clear()
    job = await jobs.create(job_spec())
    workload = await jobs.released_workload()
    await eventually(jobs.events)
    await consistently(lambda: len(proxy.calls) == 5)
    steps = [(call.method, call.path.rpartition("/")[2]) for call in proxy.calls if "events" not in call.path]
    assert steps == [("POST", "jobs"), ("PATCH", "status"), ("POST", "configmaps"), ("PATCH", "aiperf-bench")]

    [config_map], status = await jobs.children(CONFIG_MAP), await jobs.status()
    assert all(is_controlled_by(child, uid_of(job)) for child in (workload, config_map))
    assert (config_map["immutable"], workload["spec"]["suspend"], workload["spec"]["backoffLimit"]) == (
        True,
        False,
        0,
    )
    assert "ttlSecondsAfterFinished" not in workload["spec"]
    assert workload["spec"]["template"]["spec"]["containers"][0]["image"] == "engine:1"
    assert (status["phase"], status["observedGeneration"], status["requestsTotal"]) == ("Pending", 1, 40)


@pytest.mark.parametrize("scheduling", [{}, {"queueName": "q"}])
async def test_no_pod_can_start_until_status_records_the_workload(servers, proxy, jobs, scheduling):
    manager = await servers.manager(proxy=proxy)
    proxy.fault = refusing_status_writes
    await jobs.create(job_spec(scheduling=scheduling))
    [first] = await eventually(lambda: jobs.children(JOB))

    async def is_held_back():
        [workload] = await jobs.children(JOB)
        return workload["spec"]["suspend"] and await jobs.has_no(CONFIG_MAP)

    await consistently(is_held_back, seconds=0.5)
    manager.kill()
    proxy.fault = lambda call: None
    await servers.start(manager)
    assert uid_of(await jobs.released_workload()) == uid_of(first)
    assert await jobs.children(CONFIG_MAP)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (job_spec(benchmark={"datasets": [{"name": "a"}]}), "'dataset' cannot be used with 'datasets'"),
        (job_spec(endpoint={"apiKey": "sk-canary"}), "secretKeyRef"),
        (job_spec(load={"requests": "{{ nowhere }}"}), "nowhere"),
        (job_spec(load={"requests": 2**63 - 1}), "must be at most"),
        (job_spec(podTemplate={"tolerations": [{"keey": "gpu"}]}), "keey"),
        (job_spec(podTemplate={"volumeMounts": [{"name": "absent", "mountPath": "/x"}]}), "absent"),
    ],
)
async def test_a_refused_spec_says_why_and_is_not_retried(servers, proxy, jobs, spec, cause):
    await servers.manager(proxy=proxy)
    status = await jobs.run(spec, "Failed")
    assert (status["reason"], condition(status, "ConfigValid")[0], condition(status, "Failed")[0]) == (
        "InvalidSpec",
        "False",
        "True",
    )
    assert cause in status["error"]
    assert "canary" not in json.dumps([status, await eventually(jobs.events)])
    assert await jobs.has_no(JOB)
    writes = len(proxy.writes())
    await consistently(lambda: len(proxy.writes()) == writes, seconds=0.3)


async def test_a_phase_with_no_stop_condition_gets_one_with_an_event(servers, jobs):
    await servers.manager()
    await jobs.create(job_spec(load={"concurrency": "{{ users * 2 }}"}, variables={"users": 4}))
    assert (await jobs.reaches("Pending"))["requestsTotal"] == 16

    async def is_noted():
        return "16 requests" in (await jobs.events()).get("StopConditionDefaulted", "")

    await eventually(is_noted)


async def test_an_edit_that_admission_misses_is_reported_and_not_acted_on(servers, jobs):
    await servers.manager()

    def phases(**stop):
        return {"profiling": None, "phases": [{"name": "profiling", "type": "concurrency", **stop}]}

    await jobs.create(job_spec(benchmark=phases(requests=40)))
    await jobs.released_workload()
    before = await jobs.children(CONFIG_MAP)
    await jobs.edit(benchmark=phases(duration=40))
    status = await jobs.until(lambda status: condition(status, "SpecChanged")[0] == "True")
    assert (status["observedGeneration"], await jobs.children(CONFIG_MAP)) == (1, before)
    await jobs.edit(benchmark=phases(requests=40))
    await jobs.until(
        lambda status: status["observedGeneration"] == 3 and condition(status, "SpecChanged")[0] == "False"
    )


async def test_names_of_63_characters_and_with_dots_work(servers, jobs, node):
    await servers.manager()
    for name in ("a" * 62 + "x", "a" * 62 + "y", "1.2.3"):
        await jobs.create(job_spec(benchmark={"runtime": {"workers": 2, "workersPerPod": 1}}), name)
        await node.create_pod(await jobs.released_workload(name), index=2)


async def test_a_new_job_of_an_old_name_adopts_nothing(servers, jobs, node, client):
    await servers.manager()
    old = await jobs.create(job_spec())
    old_workload = await jobs.released_workload()
    await node.end_pod(await node.start_pod(old_workload), finished())
    await jobs.reaches("Completed")
    await client.delete(AIPERF_JOB, old)
    await jobs.create(job_spec())
    assert uid_of(await jobs.released_workload()) != uid_of(old_workload)
    assert "attempts" not in await jobs.reaches("Pending")


async def test_somebody_elses_job_of_that_name_is_left_alone(servers, jobs, client, namespace):
    await servers.manager("--startup-grace-seconds=0")
    pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}}
    theirs = await client.create(
        JOB, {"metadata": {"namespace": namespace, "name": "aiperf-bench"}, "spec": {"template": pod}}
    )
    assert (await jobs.run(job_spec(), "Failed"))["reason"] == "NameTaken"
    assert await client.get(JOB, Key(namespace, "aiperf-bench")) == theirs


async def test_what_nvidias_operator_started_or_finished_is_never_run(servers, jobs, node, client):
    statuses = {
        "done": {"phase": "Completed", "resultsExported": True, "results": {"ttft": {"avg": 1}}},
        "running": {"phase": "Running", "jobSetName": "aiperf-running"},
        "unseen": {},
    }
    for name, status in statuses.items():
        job = await jobs.create(job_spec(), name, finalizers=[names.NVIDIA_FINALIZER, "example.com/other"])
        await node.set_status(job, AIPERF_JOB, **status)
    await servers.manager()

    async def finalizers_are_gone():
        found = await asyncio.gather(*map(jobs.get, statuses))
        return all(job["metadata"]["finalizers"] == ["example.com/other"] for job in found)

    await eventually(finalizers_are_gone)
    assert await jobs.status("done") == statuses["done"]
    assert (await jobs.reaches("Failed", "running"))["reason"] == "StartedByAnotherOperator"
    await jobs.released_workload("unseen")
    assert (await jobs.children(JOB, "done"), await jobs.children(JOB, "running")) == ([], [])


async def test_no_job_starts_while_its_results_could_not_be_kept(servers, jobs):
    await servers.manager(f"--results-url=http://127.0.0.1:{free_port()}", "--results-wait-seconds=2")
    await jobs.create(job_spec())
    waiting = await jobs.reaches("Pending")
    assert condition(waiting, "ResultsAvailable") == ("False", "StoreUnavailable")
    status = await jobs.reaches("Failed")
    assert (status["reason"], "StorageClass" in status["error"]) == ("ResultsUnavailable", True)
    assert await jobs.has_no(JOB)


async def test_a_job_waits_until_the_store_is_there_and_has_room(servers, jobs):
    results = await servers.results("--max-run-gib=0.5")
    results.kill()
    await servers.manager(f"--results-url={results.url}")
    await jobs.create(job_spec())
    await jobs.until(lambda status: "startupIssue" in status)
    await servers.start(results)
    await jobs.released_workload()
    assert "startupIssue" not in await jobs.status()
    await jobs.create(job_spec(load={"concurrency": 100, "duration": "12h"}), "soak")
    assert "room for 512 MiB" in (await jobs.reaches("Pending", "soak"))["startupIssue"]["message"]


async def test_a_quarter_million_connections_render_to_objects_that_the_apiserver_accepts(
    servers, jobs, client, namespace
):
    await servers.manager()
    await jobs.create(job_spec(load={"concurrency": 250_000, "requests": 1_000_000}))
    workload = await jobs.released_workload()
    assert (workload["spec"]["completions"], workload["spec"]["completionMode"]) == (251, "Indexed")
    pod = {"metadata": {"namespace": namespace, "name": "p"}, "spec": workload["spec"]["template"]["spec"]}
    accepted = await client.create(POD, pod, dry_run=True)
    assert accepted["spec"]["automountServiceAccountToken"] is False
    assert accepted["spec"]["topologySpreadConstraints"][0]["whenUnsatisfiable"] == "ScheduleAnyway"
    [service], [policy] = await jobs.children(SERVICE), await jobs.children(NETWORK_POLICY)
    assert (service["spec"]["clusterIP"], service["metadata"]["name"]) == ("None", pod["spec"]["subdomain"])
    own_pods = {"podSelector": {"matchLabels": service["spec"]["selector"]}}
    assert policy["spec"] == {**own_pods, "policyTypes": ["Ingress"], "ingress": [{"from": [own_pods]}]}


async def test_a_webhook_that_is_down_is_shown_and_waited_for(servers, jobs, client, namespace):
    rule = {"operations": ["CREATE"], "apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}
    webhook = {
        "name": "down.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    config = await client.create(WEBHOOKS, {"metadata": {"name": namespace}, "webhooks": [webhook]})
    await servers.manager()
    await jobs.create(job_spec())
    issue = (await jobs.until(lambda status: "startupIssue" in status))["startupIssue"]
    assert (issue["reason"], "down.example.com" in issue["message"]) == ("WorkloadRefused", True)
    await client.delete(WEBHOOKS, config)
    assert await jobs.released_workload()

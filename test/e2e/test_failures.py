"""Every way a run can go wrong ends it with its own reason, and keeps what was measured."""

import asyncio

import pytest

from controller_runtime import Kind
from controller_runtime.kinds import JOB, NAMESPACE, POD
from controller_runtime.meta import key_of
from hack import cluster
from hack.cluster.node_config import PAUSE_IMAGE
from test.e2e.conftest import SYSTEM
from test.e2e.test_job import ENDLESS, under_way
from test.utils.jobs import Jobs, condition, job_spec
from test.utils.waiting import eventually

pytestmark = [
    pytest.mark.gpu_0,
    pytest.mark.e2e,
    pytest.mark.k8s,
    pytest.mark.timeout(450),
]

QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
UNTIL_SIGTERM = "import signal; signal.signal(15, lambda *_: exit()); signal.pause()"
TINY = {"requests": {"cpu": "10m", "memory": "64Mi"}}


def mounting(**source):
    return {"volumes": [{"name": "v", **source}], "volumeMounts": [{"name": "v", "mountPath": "/v"}]}


def sidecar(script, **fields):
    return {
        "initContainers": [
            {"name": "side", "image": cluster.DEMO_ENGINE_IMAGE, "command": ["sh", "-c", script], **fields}
        ]
    }


def kill_in_pod(pod, script):
    cluster.kubectl(f"-n={key_of(pod).namespace}", "exec", key_of(pod).name, "--", "python", "-c", script)


@pytest.mark.post_merge
async def test_what_keeps_a_pod_from_starting_ends_the_job(jobs, client, namespace):
    from_secret = {"env": [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}]}
    cases = {
        "image": ("ImagePullFailed", "localhost/absent", {"image": "localhost/absent:1"}),
        "secret": ("SecretMissing", '"absent"', {"podTemplate": from_secret}),
        "account": ("ServiceAccountMissing", "absent", {"podTemplate": {"serviceAccountName": "absent"}}),
        "volume": ("VolumeMissing", '"absent"', {"podTemplate": mounting(configMap={"name": "absent"})}),
        "claim": (
            "VolumeMissing",
            '"absent"',
            {"podTemplate": mounting(persistentVolumeClaim={"claimName": "absent"})},
        ),
        "security": (
            "PodSecurityViolation",
            "hostPath",
            {"podTemplate": mounting(hostPath={"path": "/tmp"})},
        ),
        "init": ("InitContainerFailed", "code 7", {"podTemplate": sidecar("exit 7")}),
        "no-python": ("EngineUnsupported", "python", {"image": PAUSE_IMAGE}),
        "no-server": ("EndpointUnreachable", "server:8000", {"endpointReadyTimeoutSeconds": 3}),
    }
    for name, (_, _, fields) in cases.items():
        await jobs.create(job_spec(resources=TINY, **fields), name)
    await jobs.create(job_spec(resources={"requests": {"cpu": 512}}), "huge")
    limited = await client.create(NAMESPACE, {"metadata": {"name": f"{namespace}-quota"}})
    within_quota = Jobs(client, f"{namespace}-quota", 150)
    await client.create(
        QUOTA,
        {"metadata": {"namespace": within_quota.namespace, "name": "q"}, "spec": {"hard": {"cpu": "1m"}}},
    )

    assert (await within_quota.run(job_spec(), "Failed"))["reason"] == "QuotaExceeded"
    await client.delete(NAMESPACE, limited)
    for name, (reason, detail, _) in cases.items():
        status = await jobs.reaches("Failed", name)
        assert (status["reason"], detail in status["error"]) == (reason, True), status
    # None of them may start late, once the cause is cured.
    for name in ("image", "secret", "account", "volume", "claim", "security"):
        await eventually(lambda name=name: jobs.has_no(JOB, name))
    waiting = await jobs.status("huge")
    assert (waiting["phase"], waiting["startupIssue"]["reason"]) == ("Pending", "Unschedulable")
    assert "Insufficient cpu" in waiting["startupIssue"]["message"]


@pytest.mark.pre_merge
async def test_a_run_in_which_every_request_fails_names_the_error(jobs, new_mock, open_store):
    status = await jobs.run(job_spec(new_mock(error_rate=1, error_status=413).cluster_url), "Failed")
    assert (status["reason"], status["summary"]["error_rate"]) == ("ErrorRateExceeded", 1)
    assert "HTTP 413" in status["error"]
    assert open_store().file("profile_export.jsonl").count(b'"code":413') == 40


@pytest.mark.post_merge
async def test_a_missed_sla_fails_and_requests_cancelled_on_purpose_do_not(jobs, new_mock):
    load = {"concurrency": 4, "requests": 80, "cancellation": {"rate": 30, "delay": 0.01}}
    sla = [{"metricTag": "time_to_first_token", "stat": "p75", "op": "lt", "threshold": 50}]
    status = await jobs.run(
        job_spec(new_mock(ttft_ms=100).cluster_url, load=load, thresholds={"sla": sla}), "Failed"
    )
    assert (status["reason"], status["summary"]["error_rate"], status["summary"]["total_requests"]) == (
        "SLAViolated",
        0,
        80,
    )
    assert f"was {status['steady']['time_to_first_token']['p75']:g} ms, wanted < 50" in status["error"]
    assert condition(status, "ResultsAvailable") == ("True", "Stored")


@pytest.mark.post_merge
async def test_a_stall_ends_the_run_with_partial_figures(jobs, new_mock):
    status = await jobs.run(job_spec(new_mock(stall_after=30).cluster_url, stallTimeoutSeconds=4), "Failed")
    assert (status["reason"], status["partial"], status["summary"]["total_requests"]) == ("Stalled", True, 30)


@pytest.mark.post_merge
async def test_running_out_of_memory_says_so(jobs, new_mock):
    status = await jobs.run(
        job_spec(new_mock().cluster_url, resources={"limits": {"memory": "250Mi"}}), "Failed"
    )
    assert status["reason"] == "OOMKilled"


@pytest.mark.pre_merge  # though it runs two pods: no other test before a merge sees a real eviction
async def test_an_eviction_keeps_partial_results_and_a_retry_runs_whole(jobs, new_mock, open_store, client):
    mock = new_mock(ttft_ms=400)
    await jobs.create(
        job_spec(mock.cluster_url, load={"concurrency": 2, "requests": 60}, failurePolicy={"retries": 1})
    )
    await jobs.until(under_way)
    [pod] = await jobs.pods()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": key_of(pod).name}}
    await client.request("POST", POD.path(*key_of(pod), "eviction"), body=eviction)
    status = await jobs.reaches("Completed")
    assert [each["reason"] for each in status["attempts"]] == ["Evicted", "Completed"]
    assert status["summary"]["total_requests"] == 60
    store = open_store()
    await eventually(lambda: store.runs()[0]["verdict"])
    second, first = store.runs()
    assert (first["partial"], first["verdict"]["reason"], second["partial"]) == (True, "Evicted", False)
    assert 0 < first["summary"]["total_requests"] < 60
    assert mock.stats()["distinct_prompts"] == mock.stats()["requests"]


@pytest.mark.post_merge
async def test_a_killed_pod_leaves_the_records_that_it_had_sent(jobs, new_mock, open_store):
    await jobs.create(
        job_spec(new_mock().cluster_url, load=ENDLESS, podTemplate={"shareProcessNamespace": True})
    )
    before = await jobs.until(lambda status: status.get("requestsCompleted", 0) > 50)
    [pod] = await jobs.pods()
    with pytest.raises(cluster.CommandError):  # the container dies under the command
        kill_in_pod(pod, "import os, time; os.kill(-1, 9); time.sleep(30)")
    status = await jobs.reaches("Failed")
    assert (status["reason"], status["partial"]) == ("PodFailed", True)
    assert condition(status, "ResultsAvailable") == ("True", "Incomplete")
    store = open_store()
    record = await eventually(lambda: (found := store.record())["verdict"] and found)
    assert (record["partial"], record["committedAt"], record["summary"]) == (True, None, status["summary"])
    assert store.file("profile_export.jsonl").count(b"\n") >= before["requestsCompleted"]


@pytest.mark.post_merge
async def test_a_deleted_job_fails_the_run_and_is_not_made_again(jobs, new_mock, open_store):
    await jobs.create(job_spec(new_mock().cluster_url, load=ENDLESS))
    await jobs.until(under_way)
    await jobs.client.delete(JOB, await jobs.released_workload())
    status = await jobs.until(lambda status: condition(status, "ResultsAvailable") == ("True", "Stored"))
    assert (status["phase"], status["reason"], status["partial"]) == ("Failed", "WorkloadDeleted", True)
    assert open_store().record()["summary"]["total_requests"] > 0
    assert await jobs.has_no(JOB)


@pytest.mark.post_merge
async def test_a_sidecar_that_never_exits_is_stopped_after_the_verdict(jobs, new_mock, client, namespace):
    # What a mesh's webhook does, done by hand: the queue label leaves the Job suspended for us to copy.
    mock = new_mock()
    await jobs.create(job_spec(mock.cluster_url, scheduling={"queueName": "held"}))
    workload = await jobs.released_workload()
    pod = workload["spec"]["template"]
    extra = {
        "name": "mesh",
        "command": ["python", "-c", UNTIL_SIGTERM],
        "resources": {},
    }
    pod["spec"]["containers"].append(pod["spec"]["containers"][0] | extra)
    await client.patch(JOB, workload, {"spec": {"suspend": False, "parallelism": 0}})
    await client.create(
        POD,
        {
            **pod,
            "metadata": pod["metadata"]
            | {
                "namespace": namespace,
                "name": "meshed",
                "labels": {
                    name: value
                    for name, value in pod["metadata"]["labels"].items()
                    if "controller-uid" not in name
                },
            },
        },
    )
    assert (await jobs.reaches("Completed"))["summary"]["total_requests"] == 40

    async def pod_has_ended():
        return (await jobs.pods())[0]["status"]["phase"] != "Running"

    await eventually(pod_has_ended, timeout=60)


@pytest.mark.post_merge
async def test_a_tokenizer_and_a_dataset_on_a_volume_need_no_network(jobs, new_mock):
    fill = """cp /opt/tokenizers/gpt2/* /v/ && printf '{"text": "%s"}\\n' one two > /v/prompts.jsonl"""
    template = mounting(emptyDir={}) | sidecar(fill, volumeMounts=[{"name": "v", "mountPath": "/v"}])
    template["env"] = [{"name": "HF_HUB_OFFLINE", "value": "1"}]
    own_files = {"tokenizer": {"name": "/v"}, "dataset": {"type": "file", "path": "/v/prompts.jsonl"}}
    mock = new_mock()
    status = await jobs.run(job_spec(mock.cluster_url, benchmark=own_files, podTemplate=template))
    assert mock.stats()["distinct_prompts"] == 2
    assert condition(status, "Valid") == ("False", "PromptsRepeated")


@pytest.mark.post_merge
async def test_a_run_outlives_its_operator_and_an_outage_of_the_store(jobs, new_mock, open_store):
    def scale(replicas):
        deployments = ("deployment/aiperf-operator-manager", "deployment/aiperf-operator-results")
        cluster.kubectl(f"-n={SYSTEM}", "scale", f"--replicas={replicas}", *deployments)
        for each in deployments:
            cluster.kubectl(f"-n={SYSTEM}", "rollout", "status", each)

    mock = new_mock(ttft_ms=300)
    await jobs.create(job_spec(mock.cluster_url, load={"concurrency": 2, "requests": 60}))
    await jobs.until(under_way)
    scale(0)
    await eventually(lambda: mock.stats()["requests"] == 60, timeout=60, every=0.5)
    await asyncio.sleep(5)
    assert (await jobs.status())["phase"] == "Running"
    scale(1)
    await jobs.reaches("Completed")
    assert mock.stats()["requests"] == 60
    assert open_store().file("profile_export.jsonl").count(b"\n") == 60

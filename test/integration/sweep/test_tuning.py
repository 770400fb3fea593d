"""Copies of a server, made by the real manager on a real apiserver."""

import asyncio
import json
import time

import pytest

from aiperf_operator.api import names
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.server.copy import LEASE_SECONDS
from aiperf_operator.server.original import COPYABLE
from controller_runtime import Selection
from controller_runtime.errors import Invalid
from controller_runtime.kinds import CONFIG_MAP, CORE_EVENT, JOB, NETWORK_POLICY
from controller_runtime.meta import find_condition, format_time, key_of
from test.integration.sweep.conftest import ENDED, values_of
from test.utils.copies import CopyNode, batch_of
from test.utils.inference import ARGS, DEPLOYMENT
from test.utils.sweeps import CONCURRENCY, failed, grid, measured
from test.utils.tuning import BATCH, COPY_OF, tuned_spec, workload
from test.utils.waiting import consistently, eventually

pytestmark = [pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.pre_merge, pytest.mark.timeout(120)]

ONE_RUN = grid({"concurrency": [4]})


@pytest.fixture
def copies(client, namespace):
    return CopyNode(client, namespace)


@pytest.fixture
def deploy(client, namespace):
    async def deploy(original=None, kind=DEPLOYMENT):
        original = original or workload()
        return await client.create(kind, original | {"metadata": {"namespace": namespace, "name": "qwen"}})

    return deploy


async def serve(sweep, copies, crashing=()):
    """Throughput is the batch size."""

    async def turn():
        await copies.turn(crashing)
        for child in await sweep.running():
            assert values_of(child) == {CONCURRENCY: 4}
            await sweep.end(child, measured(copies.batch_behind(child)))
        return status if (status := await sweep.status()).get("phase") in ENDED else None

    return await eventually(turn, timeout=90)


def rows(status):
    return {row["label"]: row for row in status.get("aggregate", {}).get("tuning", {}).get("settings", ())}


async def present_row(sweep):
    status = await sweep.status_where(lambda s: rows(s).get("present settings", {}).get("message"))
    return rows(status)["present settings"]


async def test_the_best_setting_is_found_and_its_patch_applies(
    manager, apply, deploy, copies, client, apiserver, namespace
):
    original = await deploy(workload(env=[{"name": "HF_TOKEN", "value": "hunter2hunter2"}]))
    sweep = await apply(tuned_spec([64, 128, 256], ONE_RUN, failurePolicy={"onChildFailure": "abort"}))
    status = await serve(sweep, copies, crashing=[256])

    assert (status["phase"], status["failedRuns"], copies.most_at_once) == ("Succeeded", 0, 1)
    found = status["aggregate"]["recommendation"]
    assert (found["action"], found["settings"], found["gain"]["mean"]) == ("Change", {BATCH: 128}, 1)
    crashed = rows(status)[f"{BATCH}=256"]
    assert crashed["outcome"] == "OutOfMemory"
    assert crashed["message"].endswith("CUDA out of memory. Tried to allocate 2.00 GiB")
    assert list(copies.batches.values())[-4:] == [128, 64, 128, 64]
    assert await copies.are_gone()
    assert await client.get(DEPLOYMENT, key_of(original)) == original
    assert "hunter2" not in json.dumps([status, await client.list(CONFIG_MAP, Selection(namespace))])

    await asyncio.to_thread(
        apiserver.kubectl, "-n", namespace, "patch", found["workload"], "-p", found["patch"]
    )
    (was,) = original["spec"]["template"]["spec"]["containers"]
    (now,) = (await client.get(DEPLOYMENT, key_of(original)))["spec"]["template"]["spec"]["containers"]
    assert now == was | {"args": [word.replace("64", "128") for word in ARGS]}


async def test_a_copy_of_a_stateful_set_is_nobodys_but_the_sweeps(manager, apply, deploy, copies, client):
    original = workload(
        labels={names.QUEUE_LABEL: "gpus"}, volumeMounts=[{"name": "cache", "mountPath": "/cache"}]
    )
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    original["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "cache"}, "spec": claim}]
    await deploy(original, COPYABLE["StatefulSet"].kind)
    sweep = await apply(tuned_spec(server={"copyOf": COPY_OF | {"kind": "StatefulSet"}}))

    job = await copies.job(0)
    pod = job["spec"]["template"]
    assert "app" not in pod["metadata"]["labels"]
    assert (
        pod["spec"]["volumes"][0]["ephemeral"]["volumeClaimTemplate"]["spec"]["resources"]
        == claim["resources"]
    )
    assert job["metadata"]["ownerReferences"][0]["uid"] == sweep.uid
    assert (job["spec"]["suspend"], job["metadata"]["labels"][names.QUEUE_LABEL]) == (True, "gpus")
    assert len(await client.list(NETWORK_POLICY, Selection(sweep.key.namespace))) == 1
    status = await sweep.status_where(lambda status: find_condition(status, "Blocked"))
    assert "admission by Kueue" in find_condition(status, "Blocked")["message"]


@pytest.mark.parametrize("ending", ["cancel", "delete", "budget"])
async def test_a_copy_goes_with_its_sweep(manager, apply, deploy, copies, client, ending):
    await deploy()
    sweep = await apply(tuned_spec(server={"budget": {"gpuHours": 4 / 3600 if ending == "budget" else 1}}))
    await copies.make_ready(await copies.place(await copies.job(0)))
    if ending == "cancel":
        await sweep.child("-v00")
        await sweep.edit(cancel=True)
    elif ending == "delete":
        await client.delete(AIPERF_SWEEP, sweep.created, propagation="Orphan")
    await eventually(copies.are_gone)
    if ending != "delete":
        status = await sweep.ended()
        assert rows(status)["present settings"]["outcome"] == "CutShort"
        assert status["aggregate"]["recommendation"]["action"] == "Keep"


async def test_a_copy_has_deadlines_of_its_own(manager, apply, deploy, copies, client, node):
    await deploy(workload(gpus=2))
    sweep = await apply(tuned_spec(server={"budget": {"gpuHours": 4}}))
    job = await copies.job(0)
    assert job["spec"]["activeDeadlineSeconds"] == LEASE_SECONDS
    assert job["spec"]["template"]["spec"]["activeDeadlineSeconds"] == pytest.approx(7200, abs=15)

    await node.set_status(job, JOB, startTime=format_time(time.time() - 500))

    async def seconds_left():
        return (await client.get(JOB, key_of(job)))["spec"]["activeDeadlineSeconds"] - 500

    await eventually(lambda: _is_over(seconds_left(), LEASE_SECONDS - 1))
    assert await seconds_left() < LEASE_SECONDS + 60
    assert (await sweep.status())["phase"] == "Running"


async def _is_over(awaited, least):
    return await awaited > least


async def test_a_crash_under_load_ends_the_run_and_not_the_sweep(manager, apply, deploy, copies):
    await deploy()
    sweep = await apply(tuned_spec([64, 128], ONE_RUN, failurePolicy={"onChildFailure": "abort"}))
    pod = await copies.make_ready(await copies.place(await copies.job(0)))
    child = await sweep.child("-v00")
    await copies.crash(pod, "ValueError: bad block table")
    await eventually(copies.are_gone)
    row = await present_row(sweep)
    assert (row["outcome"], row["message"]) == (
        "Crashed",
        "engine exited with status 1: ValueError: bad block table",
    )
    await sweep.end(child, failed("ErrorRateExceeded"))
    assert batch_of(await copies.job(1)) == 128
    assert (await sweep.status())["failedRuns"] == 0


async def test_a_lost_copy_is_made_again_once_its_pod_has_gone(manager, apply, deploy, copies, client):
    await deploy()
    sweep = await apply(tuned_spec())
    pod = await copies.place(job := await copies.job(0))
    await copies.make_ready(pod)
    await sweep.child("-v00")
    await client.delete(JOB, job)
    assert (await present_row(sweep))["outcome"] in ("Lost", "Running")
    await consistently(copies.are_gone, seconds=0.5)
    await copies.remove(pod)
    assert batch_of(await copies.job(1)) == 64


async def test_a_copy_that_never_gets_ready_is_a_result(manager, apply, deploy, copies):
    await deploy()
    sweep = await apply(tuned_spec(server={"readyTimeoutSeconds": 1}))
    await copies.place(await copies.job(0))
    row = await present_row(sweep)
    assert (row["outcome"], row["message"]) == ("NeverReady", "it was not ready after 1 s")
    await eventually(copies.are_gone)


async def test_a_copy_waits_for_a_quota(manager, apply, deploy, copies, client, namespace):
    await deploy()
    sweep = await apply(tuned_spec(server={"readyTimeoutSeconds": 0.1}))
    name = key_of(await copies.job(0)).name
    event = {
        "metadata": {"namespace": namespace, "name": "refused"},
        "involvedObject": {"kind": "Job", "namespace": namespace, "name": name},
        "reason": "FailedCreate",
        "message": "exceeded quota: gpus",
    }
    await client.create(CORE_EVENT, event)
    status = await sweep.status_where(lambda status: find_condition(status, "Blocked"))
    assert "exceeded quota: gpus" in find_condition(status, "Blocked")["message"]
    assert rows(status)["present settings"]["outcome"] == "Running"


async def test_a_setting_that_the_apiserver_refuses_is_a_result(manager, apply, deploy, copies):
    await deploy()
    typo = {"spec": {"template": {"spec": {"nodeSelecter": {"gpu": "h100"}}}}}
    sweep = await apply(
        tuned_spec(sweep=ONE_RUN, server={"tune": None, "variants": [{"name": "h100", "patch": typo}]})
    )
    status = await serve(sweep, copies)
    assert rows(status)["h100"]["outcome"] == "Refused"
    assert "nodeSelecter" in rows(status)["h100"]["message"]
    assert status["aggregate"]["recommendation"]["action"] == "Keep"


async def test_an_original_that_changes_ends_the_sweep(manager, apply, deploy, copies, client):
    original = await deploy()
    sweep = await apply(tuned_spec(sweep=ONE_RUN))
    await copies.job(0)
    await client.patch(DEPLOYMENT, original, {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}})
    status = await serve(sweep, copies)
    assert (status["phase"], status["reason"]) == ("Failed", "ServerChanged")
    assert rows(status)["present settings"]["value"] == 64


@pytest.mark.parametrize(
    ("original", "cause"),
    [
        (workload(labels={names.READABLE_LABEL: "false"}), "has the label aiperf.nvidia.com/readable=false"),
        (
            workload(args=None),
            "for --max-num-seqs=32, the Deployment qwen cannot be changed: it has no command",
        ),
    ],
)
async def test_what_cannot_be_copied_fails_before_any_copy(manager, apply, deploy, copies, original, cause):
    sweep = await apply(tuned_spec())
    await sweep.status_where(lambda status: find_condition(status, "Blocked"))  # it may be on its way
    await deploy(original)
    status = await sweep.ended()
    assert status["reason"] == "CannotCopy"
    assert cause in status["error"]
    assert await copies.are_gone()


async def test_tune_without_a_workload_is_refused_at_apply(apply):
    with pytest.raises(Invalid, match=r"set server\.copyOf"):
        await apply(tuned_spec(server={"copyOf": None}))

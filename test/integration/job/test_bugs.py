"""No exception leaves a job without a status. The manager runs in the test, so that a bug can be planted."""

import asyncio

import pytest

from aiperf_operator.controllers import job as job_controller
from aiperf_operator.controllers.job import decide, reconciler
from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.stores import make_stores
from controller_runtime import Manager, ManagerOptions, load_config
from controller_runtime.kinds import JOB
from test.utils.jobs import job_spec
from test.utils.node import finished
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]


@pytest.fixture(autouse=True)
async def manager(apiserver, namespace):
    manager = Manager(
        await load_config(apiserver.kubeconfig), ManagerOptions("test", namespaces=(namespace,))
    )
    job_controller.setup(manager, make_stores(manager, jobsets=False), OperatorOptions())
    running = asyncio.create_task(manager.run())
    yield manager
    manager.stop()
    await running


@pytest.mark.parametrize(
    ("module", "step"), [(reconciler, "render"), (decide, "_record"), (decide, "follow")]
)
async def test_a_bug_fails_the_job_and_leaves_nothing_running(jobs, monkeypatch, module, step):
    def bug(*_):
        raise ZeroDivisionError("canary")

    monkeypatch.setattr(module, step, bug)
    status = await jobs.run(job_spec(), "Failed")
    assert (status["reason"], "ZeroDivisionError" in status["error"]) == ("InternalError", True)
    assert "canary" not in str(status)
    await eventually(lambda: jobs.has_no(JOB))


async def test_a_status_that_the_apiserver_refuses_fails_the_job(jobs, monkeypatch):
    monkeypatch.setattr(decide, "run_epoch", lambda _: 2**64 - 1)
    assert (await jobs.run(job_spec(), "Failed"))["reason"] == "InternalError"


async def test_deadlines_beyond_any_calendar_are_kept(manager, jobs, node):
    await jobs.create(job_spec(timeoutSeconds=1e308, ttlSecondsAfterFinished=2**63 - 1))
    pod = await node.start_pod(await jobs.released_workload())
    await jobs.reaches("Running")
    await jobs.edit(timeoutSeconds=86400)
    manager.clock.advance(86400)
    await eventually(lambda: node.was_stopped(pod))
    await node.end_pod(pod, finished())
    await jobs.reaches("Completed")

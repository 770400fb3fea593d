"""A results service that hangs holds up only the jobs that need its answer, and none of the workers."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web

from aiperf_operator.controllers.job import WORKERS
from controller_runtime.envtest import free_port
from controller_runtime.kinds import JOB
from test.utils.jobs import job_spec
from test.utils.node import finished
from test.utils.waiting import consistently, eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

GATED = {
    "baseline": {"run": "nightly", "startIfMissing": True, "metrics": [{"metricTag": "time_to_first_token"}]}
}
CROWD = [f"waits-{number}" for number in range(WORKERS + 2)]


@pytest.fixture
async def service(servers):
    """Has room and no baseline. It answers no path that ends in `hangs_on`, and fails those in `fails_on`."""
    service, ended = SimpleNamespace(hangs_on=(), fails_on=(), asked=[]), asyncio.Event()

    async def answer(request):
        service.asked.append(request.path)
        if request.path.endswith(service.hangs_on):
            await ended.wait()
            raise web.HTTPServiceUnavailable
        if request.path.endswith(service.fails_on):
            raise web.HTTPServiceUnavailable
        return web.json_response({"roomBytes": 2**40} if request.path.endswith("/store") else None)

    runner, port = web.ServerRunner(web.Server(answer)), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    await servers.manager(f"--results-url=http://127.0.0.1:{port}")
    yield service
    ended.set()
    await runner.cleanup()


async def test_jobs_that_wait_to_launch_say_so_and_can_be_cancelled(service, jobs):
    service.hangs_on = "/_baseline"
    for name in CROWD:
        await jobs.create(job_spec(thresholds=GATED), name)
    await jobs.create(job_spec())
    await jobs.released_workload()
    for name in CROWD:
        await jobs.reaches("Pending", name)
    await jobs.edit(CROWD[0], cancel=True)
    await jobs.reaches("Cancelled", CROWD[0])
    assert await jobs.has_no(JOB, CROWD[0])


async def test_runs_that_wait_for_their_gate_show_their_figures_and_can_be_cancelled(service, jobs, node):
    service.hangs_on = "/measurement"
    for name in CROWD:
        await jobs.create(job_spec(f"http://{name}", thresholds=GATED), name)
        await node.end_pod(await node.start_pod(await jobs.released_workload(name)), finished())
    await eventually(lambda: sum(path.endswith("/measurement") for path in service.asked) == len(CROWD))
    await jobs.until(lambda status: "summary" in status, CROWD[0])
    await jobs.edit(CROWD[0], cancel=True)
    status = await jobs.reaches("Cancelled", CROWD[0])
    assert (status["summary"]["total_requests"], status["partial"]) == (40, False)
    await jobs.create(job_spec())
    await node.end_pod(await node.start_pod(await jobs.released_workload()), finished())
    await jobs.reaches("Completed")


async def test_a_service_that_fails_is_asked_again_after_a_pause(service, jobs):
    service.fails_on = "/_baseline"
    await jobs.create(job_spec(thresholds=GATED))
    await jobs.until(lambda status: "startupIssue" in status)
    await consistently(lambda: len(service.asked) <= 4, seconds=1)
    service.fails_on = ()
    await jobs.released_workload()

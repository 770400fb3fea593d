"""Sweeps while the results service hangs or fails. The test runs the controller, to move its clock."""

import asyncio

import pytest
from aiohttp import web

from aiperf_operator.controllers import sweep as sweep_controller
from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.stores import make_stores
from aiperf_operator.controllers.sweep.decide import GATE_PATIENCE_SECONDS, GATE_RETRY_SECONDS
from aiperf_operator.controllers.sweep.threads import WORKERS
from aiperf_operator.service.client import ResultsClient
from controller_runtime import Manager, ManagerOptions, load_config
from controller_runtime.envtest import free_port
from controller_runtime.meta import condition_is_true, find_condition
from controller_runtime.serving import serve
from test.integration.sweep.test_gate import gated
from test.utils.sweeps import grid, sweep_spec
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]

ONE = {"concurrency": [1]}


class Service:
    """Holds every call until `answering` is set, and then answers with `status`."""

    def __init__(self):
        self.url, self.status, self.answering = f"127.0.0.1:{free_port()}", 200, asyncio.Event()

    async def handle(self, request):
        await request.read()
        await self.answering.wait()
        return web.json_response({}, status=self.status)


@pytest.fixture
async def service():
    service, app = Service(), web.Application()
    app.router.add_route("*", "/{path:.*}", service.handle)
    async with serve(app, service.url):
        yield service
        service.answering.set()


@pytest.fixture
async def clock(apiserver, namespace, service):
    manager = Manager(await load_config(apiserver.kubeconfig), ManagerOptions("sweeps", [namespace]))
    results = ResultsClient(f"http://{service.url}", lambda: asyncio.sleep(0))
    manager.on_stop(results.close)
    sweep_controller.setup(manager, make_stores(manager, jobsets=False), OperatorOptions(results=results))
    running = asyncio.create_task(manager.run())
    yield manager.clock
    manager.stop()
    await running


async def run_to_aggregating(sweep):
    async def turn():
        for child in await sweep.running():
            await sweep.end(child)
        return (await sweep.status()).get("phase") == "Aggregating"

    await eventually(turn)


@pytest.mark.usefixtures("clock")
async def test_a_hanging_service_holds_no_worker_and_no_cancel(apply, service):
    stuck = [await apply(sweep_spec(grid(ONE)), f"stuck-{number}") for number in range(WORKERS + 1)]
    for sweep in stuck:
        await run_to_aggregating(sweep)
    sweep = await apply(sweep_spec(grid(cooldownSeconds=3600)))
    await sweep.end(await sweep.child("-v00"))
    await sweep.status_where(lambda status: status.get("completedRuns") == 1)
    await sweep.edit(cancel=True)
    status = await sweep.ended()
    assert (status["phase"], status["resultsAvailable"]) == ("Cancelled", False)
    assert "has not answered" in status["aggregation"]["error"]

    service.answering.set()
    for each in (sweep, *stuck):
        status = await each.status_where(lambda status: status.get("resultsAvailable"))
        assert "error" not in status["aggregation"]


@pytest.mark.parametrize(("hangs", "cause"), [(False, "answered 503"), (True, "has not answered")])
async def test_a_gate_that_cannot_reach_its_baseline_says_why_and_ends(apply, service, clock, hangs, cause):
    service.status = 503
    service.answering.set()
    sweep = await apply(gated(2, run="earlier"))
    await sweep.child("-v00-t0")
    if hangs:
        service.answering.clear()
    await run_to_aggregating(sweep)
    clock.advance(GATE_RETRY_SECONDS)
    status = await sweep.status_where(lambda status: condition_is_true(status, "Blocked"))
    assert (status["phase"], cause in find_condition(status, "Blocked")["message"]) == ("Aggregating", True)

    clock.advance(GATE_PATIENCE_SECONDS)
    await sweep.status_where(lambda status: not condition_is_true(status, "Blocked"))
    service.answering.set()  # or the final upload would take its own minute to give up
    status = await sweep.ended()
    assert (status["phase"], status["reason"], status["completedRuns"]) == ("Failed", "Inconclusive", 4)
    assert cause in status["error"]

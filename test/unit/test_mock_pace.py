import asyncio

import pytest

from hack.mock_server.pace import Batched
from hack.mock_server.scheduler import Request, Server
from hack.mock_server.virtual import Rate, Run, Workload

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.looptime]


@pytest.mark.parametrize(("rate", "kv_cache_tokens"), [(2, 10_000), (40, 10_000), (40, 600)])
async def test_real_time_gives_each_request_the_times_that_virtual_time_does(rate, kv_cache_tokens):
    server = Server(10.01, 1.003, 0.1007, 8, 128, kv_cache_tokens)
    expected = list(Run(server, Workload(100, 20, 30, 6), Rate(rate), requests=60))
    pace, clock = Batched(server), asyncio.get_running_loop().time
    start = clock()

    async def ask(model):
        await asyncio.sleep(model.sent)
        request = Request(start + model.sent, model.input_tokens, model.output_tokens)
        times = [clock() - start async for _ in pace.tokens(request)]
        assert len(set(times)) == model.output_tokens  # each in a step of its own
        return pytest.approx((times[0], times[-1]), abs=1e-5)

    assert [(each.first_token, each.ended) for each in expected] == await asyncio.gather(*map(ask, expected))
    assert (pace.gauges.running, pace.gauges.waiting, pace.gauges.kv_cache_share) == (0, 0, 0)

import asyncio

import pytest

from controller_runtime import Clock
from controller_runtime.metrics import Metrics
from controller_runtime.workqueue import WorkQueue

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.looptime]


async def test_a_clock_ticks_on_from_where_it_was_set():
    clock = Clock(asyncio.get_running_loop().time)
    clock.set(1000)
    await asyncio.sleep(5)
    clock.advance(60)
    assert clock.now() == pytest.approx(1065)


@pytest.mark.parametrize(("seconds", "waits"), [(-50, [10, 100]), (30, [0, 70]), (500, [0, 0])])
async def test_advancing_shortens_delays_and_keeps_their_order(seconds, waits):
    loop, clock, queue = asyncio.get_running_loop(), Clock(), WorkQueue("q", Metrics())
    clock.on_advance.append(queue.bring_forward)
    queue.add("late", after=100)
    queue.add("soon", after=10)
    started = loop.time()
    clock.advance(seconds)
    for key, wait in zip(("soon", "late"), waits, strict=True):
        assert await queue.get() == (key, 0)
        assert loop.time() - started == pytest.approx(wait)

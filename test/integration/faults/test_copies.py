"""Whatever befalls the manager while it tunes a server, no copy is left, and never do two hold a GPU."""

import asyncio
import random

import pytest

from aiperf_operator.kinds import AIPERF_SWEEP
from controller_runtime.errors import NotFound
from controller_runtime.kinds import JOB
from controller_runtime.meta import key_of
from test.integration.faults.schedule import Faults
from test.integration.sweep.conftest import ENDED, Sweep
from test.utils.copies import CopyNode
from test.utils.inference import DEPLOYMENT
from test.utils.sweeps import grid, measured
from test.utils.tuning import BATCH, tuned_spec, workload
from test.utils.waiting import consistently, eventually

pytestmark = [
    pytest.mark.gpu_0,
    pytest.mark.integration,
    pytest.mark.fault_tolerance,
    pytest.mark.timeout(300),
]

HABITS = ("wait", "cancel", "delete", "delete a copy")
SEEDS = [
    pytest.param(seed, marks=pytest.mark.pre_merge if seed < 4 else pytest.mark.weekly) for seed in range(60)
]


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_random_schedule_of_faults(seed, apiserver, servers, proxy, client, namespace):
    chance, habit, copies = random.Random(seed), HABITS[seed % len(HABITS)], CopyNode(client, namespace)
    faults = Faults(chance, await servers.manager(proxy=proxy), servers, proxy, apiserver)
    metadata = {"namespace": namespace, "name": "qwen"}
    original = await client.create(DEPLOYMENT, workload() | {"metadata": metadata})
    spec = tuned_spec([64, 128, 256], grid({"concurrency": [4]}))
    sweep = Sweep(client, await client.create(AIPERF_SWEEP, {"metadata": metadata, "spec": spec}))

    async def turn():
        await copies.turn(crashing=[256])
        assert len(await copies.pods()) <= 1
        for child in await sweep.running():
            await sweep.end(child, measured(copies.batch_behind(child)))
        try:
            return status if (status := await sweep.status()).get("phase") in ENDED else None
        except NotFound:
            return {"phase": "Deleted"}

    async def inflict():
        for fault in chance.sample([*Faults.MILD, "kill"], 4):
            await asyncio.sleep(chance.uniform(0, 0.3))
            await getattr(faults, fault)()

    async def meddle():
        await eventually(copies.jobs, timeout=60)
        await asyncio.sleep(chance.uniform(0, 1))
        if habit == "cancel":
            await sweep.edit(cancel=True)
        elif habit == "delete":  # no garbage collector runs here, so the manager alone must clean up
            await client.delete(AIPERF_SWEEP, sweep.created)
        elif habit == "delete a copy":
            for job in await copies.jobs():
                await client.delete(JOB, job)

    status, _, _ = await asyncio.gather(eventually(turn, timeout=200), inflict(), meddle())
    await eventually(copies.are_gone, timeout=60)
    await consistently(copies.are_gone, seconds=0.5)
    assert await client.get(DEPLOYMENT, key_of(original)) == original
    if habit in ("wait", "delete a copy"):
        assert status["aggregate"]["recommendation"]["settings"] == {BATCH: 128}

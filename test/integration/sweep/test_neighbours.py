"""One tenant's sweeps cost the manager little, and hold up nobody else's."""

import secrets

import psutil
import pytest

from aiperf_operator.kinds import AIPERF_SWEEP
from controller_runtime.kinds import NAMESPACE
from test.integration.sweep.conftest import ENDED, Sweep
from test.utils.sweeps import grid, sweep_spec
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]

SLOW = "{% for a in range(1000) %}{% for b in range(1000) %}{% endfor %}{% endfor %}{{ 32 + n }}"


async def test_sweeps_with_slow_templates_hold_up_no_other_namespace(servers, apply, client):
    other = f"other-{secrets.token_hex(4)}"
    await client.create(NAMESPACE, {"metadata": {"name": other}})
    await servers.manager(f"--namespace={other}")
    spec = sweep_spec(
        grid({"variables.n": list(range(2000))}), benchmark={"dataset": {"isl": SLOW}}, variables={"n": 0}
    )
    slow = [await apply(spec, f"slow-{number}") for number in range(16)]
    quick = sweep_spec(grid(), benchmark={"dataset": {"isl": "{{ n }}"}}, variables={"n": 32})
    metadata = {"namespace": other, "name": "quick"}
    sweep = Sweep(client, await client.create(AIPERF_SWEEP, {"metadata": metadata, "spec": quick}))

    child = await sweep.child("-v00")
    await sweep.edit(cancel=True)
    await sweep.end(child)
    assert (await sweep.ended())["phase"] == "Cancelled"
    assert [await each.children() for each in slow] == [[]] * 16  # they are still being checked
    assert not any([(await each.status()).get("phase") in ENDED for each in slow])
    await slow[0].edit(cancel=True)
    assert (await slow[0].ended())["phase"] == "Cancelled"


async def test_the_manager_keeps_no_dataset_of_a_run_that_has_ended(manager, apply):
    records = [{"text": f"Prompt {number} of this large inline dataset"} for number in range(10_000)]
    dataset = {"type": "file", "records": records}
    sweep = await apply(sweep_spec(grid({"concurrency": list(range(1, 17))}), benchmark={"dataset": dataset}))
    mebibytes = []
    for number in range(16):
        child = await sweep.child(f"-v{number:02d}")
        await eventually(lambda number=number: _is_launched(sweep, number))
        await sweep.end(child)
        mebibytes.append(psutil.Process(manager.pid).memory_info().rss / 2**20)
    assert mebibytes[-1] - mebibytes[4] < 16  # each child's rows take 3 MiB


async def _is_launched(sweep, number):
    return (await sweep.child(f"-v{number:02d}")).get("status", {}).get("workload")

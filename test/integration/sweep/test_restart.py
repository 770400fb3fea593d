import asyncio
import itertools
import os
import signal

import pytest

from aiperf_operator.api import names
from aiperf_operator.controllers.sweep.ledger import LEDGER_LABEL
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.sweep.plan import resolve_sweep
from controller_runtime import Selection
from controller_runtime.kinds import CONFIG_MAP
from controller_runtime.meta import condition_is_true, uid_of
from hack.bench.simulation import simulate
from test.integration.sweep.conftest import values_of
from test.utils.proxy import LOSE_REPLY
from test.utils.sweeps import CONCURRENCY, grid, measured, search, sweep_spec
from test.utils.waiting import consistently

pytestmark = [
    pytest.mark.gpu_0,
    pytest.mark.integration,
    pytest.mark.fault_tolerance,
    pytest.mark.timeout(300),
]


def server(values):
    return measured(values[CONCURRENCY], latency=18 * values[CONCURRENCY])


def is_sweeps_write(call):
    of_a_sweep = "aiperfsweeps" in call.path or "-ledger-" in call.path
    return call.method != "GET" and (of_a_sweep or call.path.endswith("aiperfjobs"))


async def assert_ran_as_if_undisturbed(sweep, status):
    plan = resolve_sweep(sweep.created["spec"], sweep.uid)
    undisturbed, _ = simulate(plan, lambda variation, _: server(variation.values))
    expected = [
        (index, trial, undisturbed.variations[index].variation.values) for index, trial in undisturbed.runs
    ]
    made = [
        (int(labels[names.VARIATION_INDEX_LABEL]), int(labels[names.TRIAL_INDEX_LABEL]), values_of(child))
        for child in await sweep.children()
        if (labels := child["metadata"]["labels"])
    ]
    assert made == sorted(expected, key=lambda run: run[:2])
    assert (status["phase"], status["completedRuns"]) == ("Succeeded", len(expected))


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(grid({"concurrency": [1, 2]}), marks=pytest.mark.pre_merge, id="grid"),
        pytest.param(search(lo=4, hi=8), marks=pytest.mark.post_merge, id="monotonic"),
        pytest.param(
            search("bayesian", hi=16, maxIterations=4, nInitialPoints=1),
            marks=pytest.mark.post_merge,
            id="bayesian",
        ),
    ],
)
async def test_killing_the_manager_at_each_write_changes_nothing(apply, proxy, start_manager, block):
    managers = [await start_manager()]

    def kill(call):
        if is_sweeps_write(call):
            managers[-1].kill()  # the write still goes through

    async def revive():
        if managers[-1].returncode is not None:
            managers.append(await start_manager())

    proxy.fault = kill
    sweep = await apply(sweep_spec(block))
    await assert_ran_as_if_undisturbed(sweep, await sweep.serve(server, each_turn=revive, timeout=280))
    assert len(managers) > 2 * len(await sweep.children())


@pytest.mark.pre_merge
@pytest.mark.usefixtures("manager")
async def test_lost_replies_change_nothing(apply, proxy):
    turns = itertools.cycle([LOSE_REPLY, None, None])
    proxy.fault = lambda call: next(turns) if is_sweeps_write(call) else None
    sweep = await apply(sweep_spec(search("bayesian", hi=16, maxIterations=7), multiRun={"numRuns": 2}))
    await assert_ran_as_if_undisturbed(sweep, await sweep.serve(server))


async def started(sweep, suffix):
    await sweep.status_where(lambda status: status.get("currentChildRef", {}).get("name") == "sweep" + suffix)
    return await sweep.child(suffix)


@pytest.mark.pre_merge
async def test_deleted_children_are_not_rerun_and_their_figures_stay(apply, client, start_manager):
    manager = await start_manager()
    sweep = await apply(sweep_spec(grid({"concurrency": [1, 2, 3, 4]})))
    first = await started(sweep, "-v00")
    os.kill(manager.pid, signal.SIGSTOP)  # so that it hears of the end and the deletion together
    await sweep.end(first, measured(77))
    await client.delete(AIPERF_JOB, first)
    await asyncio.sleep(0.3)
    os.kill(manager.pid, signal.SIGCONT)
    await client.delete(AIPERF_JOB, await started(sweep, "-v01"))
    third = await started(sweep, "-v02")
    manager.kill()
    await client.delete(AIPERF_JOB, third)
    await start_manager()
    status = await sweep.serve()
    assert [run.get("reason") for run in status["runs"]] == [None, "ChildDeleted", "ChildDeleted", None]
    assert status["aggregate"]["best"]["metrics"]["request_throughput"]["avg"]["mean"] == 77
    assert [child["metadata"]["name"] for child in await sweep.children()] == ["sweep-v03"]


@pytest.mark.pre_merge
@pytest.mark.usefixtures("manager")
async def test_a_new_sweep_with_an_old_name_adopts_nothing(apply, client):
    spec = sweep_spec(grid({"concurrency": [1, 2]}))
    old = await apply(spec)
    await old.serve(lambda _: measured(999))
    collected, orphan = await old.children()
    await client.delete(AIPERF_SWEEP, old.created)  # no garbage collector runs here, so the test plays it
    await client.patch(AIPERF_JOB, orphan, {"metadata": {"ownerReferences": None}})
    new = await apply(spec)
    await new.status_where(lambda status: condition_is_true(status, "Blocked"))
    await client.delete(AIPERF_JOB, collected)
    status = await new.serve(lambda _: measured(5))
    assert [run["childName"] for run in status["runs"]] == ["sweep-v00", f"sweep-{new.uid[:8]}-v01"]
    assert status["aggregate"]["best"]["metrics"]["request_throughput"]["avg"]["mean"] == 5
    assert list(map(uid_of, await old.children())) == [uid_of(orphan)]


@pytest.mark.pre_merge
async def test_a_lost_ledger_fails_the_sweep_rather_than_repeat_its_runs(
    apply, client, namespace, start_manager
):
    manager = await start_manager()
    sweep = await apply(sweep_spec(grid()))
    await sweep.end(await sweep.child("-v00"))
    await started(sweep, "-v01")
    manager.kill()
    for chunk in await client.list(CONFIG_MAP, Selection(namespace, LEDGER_LABEL)):
        await client.delete(CONFIG_MAP, chunk)
    await start_manager()
    assert (await sweep.ended())["reason"] == "LedgerDamaged"
    assert [child["spec"].get("cancel") for child in await sweep.children()] == [None, True]


@pytest.mark.pre_merge
async def test_a_ledger_of_many_chunks_is_read_back_whole(apply, client, namespace, start_manager):
    manager = await start_manager()
    sweep = await apply(sweep_spec(grid({"concurrency": list(range(1, 7))})))
    bulk = {f"metric_{number}": {"avg": number} for number in range(2000)}
    for index in range(5):
        await sweep.end(
            await sweep.child(f"-v0{index}"), {"summary": measured(100 - index)["summary"] | bulk}
        )
    await started(sweep, "-v05")
    manager.kill()
    assert len(await client.list(CONFIG_MAP, Selection(namespace, LEDGER_LABEL))) > 2
    await start_manager()
    status = await sweep.serve()
    assert (status["completedRuns"], status["aggregate"]["best"]["index"]) == (6, 0)


@pytest.mark.pre_merge
async def test_an_edit_that_admission_misses_is_never_acted_on(apply, start_manager):
    manager = await start_manager()
    sweep = await apply(sweep_spec(grid(sameSeed=True)))
    await sweep.child("-v00")
    await sweep.edit(sweep={"sameSeed": None, "cooldownSeconds": 500})
    await sweep.status_where(lambda status: condition_is_true(status, "SpecChanged"))
    await sweep.end(await sweep.child("-v00"))
    second = await started(sweep, "-v01")
    manager.kill()
    await start_manager()
    await sweep.end(second)

    async def waits():
        return len(await sweep.children()) == 2

    await consistently(waits, seconds=2)
    await sweep.edit(sweep={"sameSeed": True, "cooldownSeconds": None})
    assert (await sweep.serve())["phase"] == "Succeeded"
    assert {child["spec"]["randomSeed"] for child in await sweep.children()} == {42}

import asyncio

import pytest
from pydantic import BaseModel

from controller_runtime import Controller, Key, Kind, Result, Store, TerminalError, typed
from controller_runtime.errors import TransportError
from controller_runtime.meta import controller_reference
from controller_runtime.metrics import Metrics
from controller_runtime.predicates import all_of, any_of, generation_changed, labels_changed, negated

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.looptime]

PARENT = Kind("example.com/v1", "Parent", "parents")


def obj(name, version=1, **metadata):
    return {
        "metadata": {
            "namespace": "ns",
            "name": name,
            "uid": name,
            "resourceVersion": str(version),
            **metadata,
        }
    }


class Harness:
    """A controller whose reconciler goes through `outcomes`, then succeeds."""

    def __init__(self, *outcomes, timeout=None):
        self.outcomes, self.calls = list(outcomes), []
        self.store, self.metrics = Store(), Metrics()
        self.controller = Controller("c", self.reconcile, self.metrics, 1, timeout)

    async def reconcile(self, key):
        self.calls.append((key.name, asyncio.get_running_loop().time()))
        outcome = self.outcomes.pop(0) if self.outcomes else None
        if isinstance(outcome, Exception):
            raise outcome
        return await asyncio.sleep(outcome) if isinstance(outcome, int) else outcome

    async def run(self, *objects, seconds=100):
        running = asyncio.create_task(self.controller.run())
        for each in objects:
            await asyncio.sleep(1)
            self.store.observe(each)
        await asyncio.sleep(seconds)
        self.controller.stop()
        await running

    def count(self, name):
        return self.metrics.registry.get_sample_value(f"controller_runtime_{name}_total", {"controller": "c"})


@pytest.mark.parametrize(
    ("outcomes", "times", "counts"),
    [
        ([], [0], {"reconcile_errors": 0}),
        ([Result(requeue_after=7)], [0, 7], {"reconcile_errors": 0}),
        ([TransportError()] * 2, [0, 0.005, 0.015], {"reconcile_errors": 2, "reconcile_panics": 0}),
        ([KeyError()], [0, 0.005], {"reconcile_errors": 1, "reconcile_panics": 1}),
        ([TerminalError()], [0], {"reconcile_errors": 1, "terminal_reconcile_errors": 1}),
        ([60], [0, 30.005], {"reconcile_errors": 1, "reconcile_timeouts": 1}),
        ([KeyError(), Result(1), KeyError()], [0, 0.005, 1.005, 1.01], {"reconcile_errors": 2}),
    ],
)
async def test_each_outcome_has_its_requeue_and_metrics(outcomes, times, counts):
    harness = Harness(*outcomes, timeout=30)
    harness.controller.for_(harness.store)
    await harness.run(obj("a"))
    assert [time - harness.calls[0][1] for _, time in harness.calls] == pytest.approx(times)
    assert {name: harness.count(name) for name in counts} == counts


async def test_owns_wakes_the_old_and_the_new_controller_owner_only():
    def child(version, kind, owner):
        return obj("child", version, ownerReferences=[controller_reference(kind, obj(owner))])

    harness = Harness()
    harness.controller.owns(harness.store, PARENT)
    stranger = Kind("other.io/v1", "Parent", "parents")
    await harness.run(child(1, stranger, "x"), child(2, PARENT, "a"), child(3, PARENT, "b"))
    assert [name for name, _ in harness.calls] == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("predicate", "reconciles"),
    [
        (generation_changed, 2),
        (any_of(generation_changed, labels_changed), 3),
        (all_of(generation_changed, labels_changed), 1),
        (negated(generation_changed), 2),
    ],
)
async def test_predicates_filter_changes(predicate, reconciles):
    harness = Harness()
    harness.controller.for_(harness.store, predicate)
    await harness.run(
        obj("a", 1, generation=1),
        obj("a", 2, generation=1),
        obj("a", 3, generation=2),
        obj("a", 4, generation=2, labels={"x": "y"}),
    )
    assert len(harness.calls) == reconciles


async def test_stop_lets_a_reconcile_finish_and_starts_no_other(looptime):
    harness = Harness(10)
    harness.controller.for_(harness.store)
    await harness.run(obj("a"), obj("b"), seconds=1)
    assert [name for name, _ in harness.calls] == ["a"]
    assert looptime == 11


async def test_a_mapper_that_raises_spoils_only_its_own_object():
    harness = Harness()
    harness.controller.watches(harness.store, lambda each: [Key("ns", each["metadata"]["labels"]["to"])])
    await harness.run(obj("odd"), obj("good", labels={"to": "b"}))
    assert [name for name, _ in harness.calls] == ["b"]


async def test_a_channel_wakes_the_keys_put_on_it_before_and_after_the_start():
    harness, channel = Harness(), asyncio.Queue()
    harness.controller.watches_channel(channel)
    for name in "aab":
        channel.put_nowait(Key("ns", name))
    asyncio.get_running_loop().call_later(5, channel.put_nowait, Key("ns", "a"))
    await harness.run()
    assert [name for name, _ in harness.calls] == ["a", "b", "a"]


class Sized(BaseModel):
    size: int


async def test_a_typed_reconciler_gets_the_model_and_waits_for_an_invalid_object_to_be_edited():
    harness, seen, refused = Harness(), [], []

    async def reconcile(model, raw):
        seen.append((model, raw))

    async def refuse(raw, faults):
        refused.append(faults)

    reconciler = typed(harness.store, Sized, reconcile, refuse)
    harness.controller = Controller("c", reconciler, harness.metrics, 1, None).for_(harness.store)
    mended = obj("a", 2) | {"size": 3}
    await harness.run(obj("a") | {"size": "hunter2"}, mended)
    await reconciler(Key("ns", "gone"))
    assert seen == [(Sized(size=3), mended)]
    [faults] = refused
    assert faults.startswith("size: Input should be a valid integer")
    assert "hunter2" not in faults
    assert harness.count("terminal_reconcile_errors") == 1

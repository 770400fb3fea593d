import asyncio
import json

import pytest

from controller_runtime import Key, Kind, Result, Selection
from controller_runtime.envtest import open_crd
from controller_runtime.errors import Conflict
from controller_runtime.finalizers import add_finalizer, remove_finalizer, with_finalizer
from controller_runtime.kinds import CONFIG_MAP, EVENT
from controller_runtime.meta import controller_reference, finalizers_of, key_of, parse_time, uid_of
from test.integration.runtime.conftest import config_map, running
from test.utils.waiting import consistently, eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

OURS, THEIRS = "example.com/ours", "example.com/theirs"
REGION = Kind("example.com/v1", "Region", "regions", namespaced=False)


async def test_a_test_moves_the_clock_past_a_deadline(new_manager, client, namespace):
    manager, waits = await new_manager(), []
    store = manager.cache.store(CONFIG_MAP)

    async def expire_after_a_day(key):
        if (obj := store.get(key)) is None:
            return None
        waits.append(parse_time(obj["metadata"]["creationTimestamp"]) + 86_400 - manager.clock.now())
        return Result(waits[-1]) if waits[-1] > 0 else await manager.client.delete(CONFIG_MAP, obj)

    manager.controller("expiry", expire_after_a_day).for_(store)
    async with running(manager):
        await client.create(CONFIG_MAP, config_map(namespace, "a"))
        await eventually(lambda: waits)
        manager.clock.advance(80_000)
        await consistently(lambda: len(waits) == 1, seconds=0.3)
        manager.clock.advance(6_400)
        await eventually(lambda: not store.all())


async def test_a_cluster_scoped_owner_works_in_a_manager_of_one_namespace(
    new_manager, apiserver, client, namespace
):
    crd = open_crd(REGION.api_version, REGION.kind, namespaced=False)
    apiserver.kubectl("apply", "-f", "-", stdin=json.dumps(crd))
    apiserver.kubectl("wait", "--for=condition=Established", "crd/regions.example.com")
    manager, child_key = await new_manager(), Key(namespace, "child")
    regions, children = manager.cache.store(REGION), manager.cache.store(CONFIG_MAP)

    async def reconcile(key):
        region = regions.get(key)
        owners = [controller_reference(REGION, region)]
        await manager.client.create_or_update(
            CONFIG_MAP, child_key, lambda child: child["metadata"].update(ownerReferences=owners)
        )
        await manager.client.patch_status(REGION, region, {"ready": True})
        manager.events.record(REGION, region, "Ready", "")

    manager.controller("regions", reconcile).for_(regions).owns(children, REGION)
    async with running(manager):
        region = await client.create(REGION, {"metadata": {"name": namespace}})
        await eventually(lambda: client.list(EVENT, Selection(fields=f"regarding.uid={uid_of(region)}")))
        assert (await client.get(REGION, key_of(region)))["status"] == {"ready": True}
        for _ in range(3):  # by the last, only the child's deletion can have woken the owner
            await client.delete(CONFIG_MAP, await client.get(CONFIG_MAP, child_key))
            await eventually(lambda: client.find(CONFIG_MAP, child_key))
    assert [key_of(each) for each in await client.list(REGION, Selection(namespace))] == [Key("", namespace)]


async def test_a_finalizer_comes_before_any_work_and_goes_once_the_clean_up_succeeds(
    new_manager, client, namespace
):
    manager, key, finalizers_at_work, attempts = await new_manager(), Key(namespace, "a"), [], []
    store, outside_is_up = manager.cache.store(CONFIG_MAP), asyncio.Event()

    async def reconcile(key):
        finalizers_at_work.append(finalizers_of(await client.get(CONFIG_MAP, key)))

    async def clean_up(obj):
        attempts.append(key_of(obj))
        if not outside_is_up.is_set():
            raise ConnectionError("the outside is down")

    guarded = with_finalizer(manager.client, CONFIG_MAP, store, OURS, reconcile=reconcile, clean_up=clean_up)
    manager.controller("guarded", guarded).for_(store)
    obj = await client.create(CONFIG_MAP, {"metadata": key._asdict() | {"finalizers": [THEIRS]}})
    async with running(manager):
        assert (await eventually(lambda: finalizers_at_work))[0] == [THEIRS, OURS]
        await client.delete(CONFIG_MAP, obj)
        await eventually(lambda: len(attempts) > 1)
        assert finalizers_of(await client.get(CONFIG_MAP, key)) == [THEIRS, OURS]
        outside_is_up.set()
        await eventually(lambda: finalizers_of(store.get(key)) == [THEIRS])
        await remove_finalizer(client, CONFIG_MAP, store.get(key), THEIRS)
        await eventually(lambda: not store.all())


async def test_finalizer_writes_never_undo_another_writers(client, namespace):
    stale = await client.create(CONFIG_MAP, config_map(namespace, "a"))
    await add_finalizer(client, CONFIG_MAP, stale, THEIRS)
    with pytest.raises(Conflict):
        await add_finalizer(client, CONFIG_MAP, stale, OURS)
    stale = await client.get(CONFIG_MAP, key_of(stale))
    await client.delete(CONFIG_MAP, stale)
    with pytest.raises(Conflict):
        await remove_finalizer(client, CONFIG_MAP, stale, THEIRS)
    last = await client.get(CONFIG_MAP, key_of(stale))
    for _ in ("it exists", "it is gone"):
        await remove_finalizer(client, CONFIG_MAP, last, THEIRS)
        assert await client.find(CONFIG_MAP, key_of(last)) is None


async def test_create_or_update_writes_only_a_change(proxied, proxy, namespace):
    key = Key(namespace, "a")
    for value in "112":
        written = await proxied.create_or_update(
            CONFIG_MAP, key, lambda obj, x=value: obj.update(data={"x": x})
        )
        assert written["data"] == {"x": value}
    with pytest.raises(ValueError, match="must not turn"):
        await proxied.create_or_update(CONFIG_MAP, key, lambda obj: obj["metadata"].update(name="b"))
    assert [call.method for call in proxy.writes()] == ["POST", "PUT"]


async def test_create_or_update_keeps_what_rival_writers_wrote(client, namespace):
    async def add(field):
        await client.create_or_update(
            CONFIG_MAP, Key(namespace, "a"), lambda obj: obj.setdefault("data", {}).update({field: ""})
        )

    await asyncio.gather(*map(add, "wxyz"))
    assert set((await client.get(CONFIG_MAP, Key(namespace, "a")))["data"]) == set("wxyz")

import time

import pytest

from controller_runtime import Client, Key, Selection, load_config, retry_on_conflict
from controller_runtime.envtest import free_port
from controller_runtime.errors import (
    AlreadyExists,
    ApiError,
    Conflict,
    Invalid,
    NotFound,
    TransportError,
)
from controller_runtime.kinds import CONFIG_MAP, NAMESPACE
from controller_runtime.meta import key_of
from test.integration.runtime.conftest import config_map
from test.utils.proxy import LOSE_REPLY, refusal

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]


async def test_refusals_have_types(client, namespace):
    await client.create(CONFIG_MAP, config_map(namespace, "a"))
    with pytest.raises(AlreadyExists):
        await client.create(CONFIG_MAP, config_map(namespace, "a"))
    with pytest.raises(NotFound):
        await client.get(CONFIG_MAP, Key(namespace, "b"))
    with pytest.raises(Invalid, match="RFC 1123"):
        await client.create(CONFIG_MAP, config_map(namespace, "Not_A_Name"))


async def test_a_name_stays_a_name_in_the_url(client, namespace):
    await client.create(CONFIG_MAP, config_map(namespace, "a"))
    assert await client.find(CONFIG_MAP, Key(namespace, "a?watch=false")) is None


async def test_apply_conflicts_with_another_manager_unless_forced(apiserver, client, namespace):
    await client.apply(CONFIG_MAP, config_map(namespace, "a", x="1"))
    async with Client(await load_config(apiserver.kubeconfig), field_manager="other") as other:
        with pytest.raises(Conflict):
            await other.apply(CONFIG_MAP, config_map(namespace, "a", x="2"))
        assert (await other.apply(CONFIG_MAP, config_map(namespace, "a", x="2"), force=True))["data"] == {
            "x": "2"
        }


async def test_a_status_patch_is_locked_and_is_skipped_when_nothing_changes(proxied, proxy, namespace):
    def with_condition(obj, reason):
        return obj["status"] | {"conditions": [{"type": "Tested", "status": "True", "reason": reason}]}

    stale = await proxied.get(NAMESPACE, Key("", namespace))
    fresh = await proxied.patch_status(NAMESPACE, stale, with_condition(stale, "First"))
    with pytest.raises(Conflict):
        await proxied.patch_status(NAMESPACE, stale, with_condition(stale, "Second"))
    await proxied.patch_status(NAMESPACE, fresh, fresh["status"])
    assert len(proxy.writes()) == 2

    reads = [fresh, stale]
    written = await retry_on_conflict(
        lambda: proxied.patch_status(NAMESPACE, reads.pop(), with_condition(stale, "Third"))
    )
    assert written["status"]["conditions"][0]["reason"] == "Third"


async def test_writes_never_reach_a_later_object_of_the_same_name(client, namespace):
    first = await client.create(CONFIG_MAP, config_map(namespace, "a"))
    await client.delete(CONFIG_MAP, first)
    second = await client.create(CONFIG_MAP, config_map(namespace, "a"))
    await client.delete(CONFIG_MAP, first)
    with pytest.raises((Invalid, Conflict)):
        await client.patch(CONFIG_MAP, first, {"data": {"x": "1"}})
    assert await client.get(CONFIG_MAP, key_of(second)) == second


async def test_a_list_follows_its_pages(proxied, proxy, client, namespace, monkeypatch):
    monkeypatch.setattr("controller_runtime.client.PAGE_SIZE", 2)
    for name in "abcde":
        await client.create(CONFIG_MAP, config_map(namespace, name))
    assert [key_of(each).name for each in await proxied.list(CONFIG_MAP, Selection(namespace))] == list(
        "abcde"
    )
    assert len(proxy.calls) == 3


async def test_retry_after_is_honoured(proxied, proxy, namespace):
    faults = [None, refusal(503, Retry_After="0"), refusal(429, Retry_After="1")]
    proxy.fault = lambda call: faults.pop()
    started = time.monotonic()
    await proxied.create(CONFIG_MAP, config_map(namespace, "a"))
    assert time.monotonic() - started >= 0.99
    assert not faults


@pytest.mark.parametrize(("headers", "calls"), [({}, 1), ({"Retry_After": "0"}, 11)])
async def test_retries_need_retry_after_and_are_bounded(proxied, proxy, namespace, headers, calls):
    proxy.fault = lambda call: refusal(500, **headers)
    with pytest.raises(ApiError, match="injected"):
        await proxied.get(NAMESPACE, Key("", namespace))
    assert len(proxy.calls) == calls


async def test_a_lost_reply_repeats_a_read_but_not_a_write(proxied, proxy, namespace):
    faults = [None, LOSE_REPLY, LOSE_REPLY, LOSE_REPLY]
    proxy.fault = lambda call: faults.pop()
    with pytest.raises(TransportError):
        await proxied.create(CONFIG_MAP, config_map(namespace, "a"))
    assert await proxied.find(CONFIG_MAP, Key(namespace, "a"))
    assert len(proxy.writes()) == 1


async def test_a_refused_connection_names_the_server(apiserver, tmp_path):
    port = free_port()
    async with Client(
        await load_config(apiserver.write_kubeconfig(tmp_path / "config", port=port))
    ) as client:
        with pytest.raises(TransportError, match=f"127.0.0.1:{port}"):
            await client.list(NAMESPACE)

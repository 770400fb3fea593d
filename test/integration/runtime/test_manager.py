import asyncio
import ssl
import time

import aiohttp
import pytest

from controller_runtime import Key, LeaderElection, Selection
from controller_runtime.envtest import free_port, port_is_open
from controller_runtime.errors import KubernetesError
from controller_runtime.kinds import CONFIG_MAP, EVENT, LEASE
from controller_runtime.leader import LeadershipLost
from controller_runtime.serving import write_self_signed
from test.integration.runtime.conftest import config_map, running
from test.utils.proxy import refusal
from test.utils.waiting import consistently, eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]


async def fetch(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.ClientSession() as session, session.get(url, headers=headers, ssl=False) as reply:
        return reply.status, await reply.text()


async def test_it_is_ready_only_once_synced_and_says_why_it_never_was(new_manager, proxy):
    port = free_port()
    manager = await new_manager(probe_address=f"127.0.0.1:{port}", cache_sync_timeout=2)
    manager.cache.store(CONFIG_MAP)
    proxy.fault = lambda call: refusal(403)
    run = asyncio.create_task(manager.run())
    await eventually(lambda: port_is_open(port))
    assert (await fetch(f"http://127.0.0.1:{port}/readyz"))[0] == 500
    assert await fetch(f"http://127.0.0.1:{port}/healthz") == (200, "ok")
    with pytest.raises(KubernetesError, match="configmaps: injected"):
        await run


async def test_a_stuck_worker_fails_liveness_and_does_not_block_the_stop(new_manager, client, namespace):
    port = free_port()
    manager = await new_manager(
        probe_address=f"127.0.0.1:{port}", stuck_worker_seconds=0.2, graceful_stop_seconds=0.2
    )
    manager.controller("hangs", lambda key: asyncio.Event().wait()).for_(manager.cache.store(CONFIG_MAP))

    async def fails_liveness():
        status, text = await fetch(f"http://127.0.0.1:{port}/healthz")
        return status == 500 and "hangs" in text

    async with running(manager):
        assert await fetch(f"http://127.0.0.1:{port}/readyz") == (200, "ok")
        assert not await fails_liveness()
        await client.create(CONFIG_MAP, config_map(namespace, "a"))
        await eventually(fails_liveness)


async def test_a_stuck_watch_fails_liveness(new_manager, monkeypatch):
    manager = await new_manager()
    manager.cache.store(CONFIG_MAP)
    async with running(manager):
        assert not any(check() for check in manager.liveness_checks)
        monkeypatch.setattr("controller_runtime.informer.STUCK_SECONDS", 0.1)
        await eventually(lambda: any(check() for check in manager.liveness_checks))


async def test_metrics_need_a_token_with_the_right(new_manager, apiserver, namespace):
    port = free_port()
    manager = await new_manager(metrics_address=f"127.0.0.1:{port}")
    manager.controller("demo", lambda key: asyncio.sleep(0)).for_(manager.cache.store(CONFIG_MAP))
    apiserver.kubectl("-n", namespace, "create", "serviceaccount", "nobody")
    nobody = apiserver.kubectl("-n", namespace, "create", "token", "nobody").stdout.strip()
    url = f"https://127.0.0.1:{port}/metrics"
    async with running(manager):
        assert [(await fetch(url, token))[0] for token in (None, "wrong", nobody)] == [401, 401, 403]
        _, text = await fetch(url, apiserver.token)
    assert 'controller_runtime_reconcile_total{controller="demo",result="error"} 0' in text
    assert 'workqueue_adds_total{controller="demo",name="demo"} 0' in text
    assert 'rest_client_requests_total{code="200"' in text


async def test_repeated_events_fold_into_a_series(new_manager, client, namespace):
    subject = await client.create(CONFIG_MAP, config_map(namespace, "a"))

    async def recorded():
        events = await client.list(EVENT, Selection(namespace))
        return {(each["reason"], each["type"], each.get("series", {}).get("count")) for each in events}

    async def all_arrived():
        return await recorded() == {("Twice", "Normal", 2), ("Long", "Warning", None)}

    async with running(await new_manager()) as manager:
        manager.events.record(CONFIG_MAP, subject, "Twice", "first")
        manager.events.record(CONFIG_MAP, subject, "Twice", "second")
        manager.events.record(CONFIG_MAP, subject, "Long", "€" * 2000, warning=True)
        await eventually(all_arrived)


async def test_a_series_that_is_crowded_out_sends_its_count(new_manager, client, namespace, monkeypatch):
    monkeypatch.setattr("controller_runtime.events.MAX_SERIES", 1)
    subject = await client.create(CONFIG_MAP, config_map(namespace, "a"))
    async with running(await new_manager()) as manager:
        for reason in ("Old", "Old", "Old", "New", "Old"):
            manager.events.record(CONFIG_MAP, subject, reason, "")
        await manager.events.flush(timeout=30)
    events = await client.list(EVENT, Selection(namespace))
    counts = [(each["reason"], each.get("series", {}).get("count", 1)) for each in events]
    assert sorted(counts) == [("New", 1), ("Old", 1), ("Old", 3)]


async def test_a_standby_takes_over_a_released_lease_without_waiting_for_it(new_manager, client, namespace):
    election = LeaderElection("lease", namespace, lease_duration=600, renew_deadline=300, retry_period=0.1)
    first, second = [await new_manager(leader_election=election) for _ in range(2)]
    first_run = asyncio.create_task(first.run())
    await first.elected.wait()
    async with running(second):
        await consistently(lambda: not second.elected.is_set(), seconds=0.5)
        first.stop()
        await first_run
        await eventually(second.elected.is_set)
    assert (await client.get(LEASE, Key(namespace, "lease")))["spec"]["leaseTransitions"] == 1


async def test_a_leader_that_cannot_renew_stops_acting_before_another_starts(
    new_manager, proxy, apiserver, namespace
):
    election = LeaderElection("lease", namespace, lease_duration=4, renew_deadline=2, retry_period=0.2)
    first = await new_manager(leader_election=election)
    second = await new_manager(apiserver.kubeconfig, leader_election=election)
    acts = {first: [], second: []}
    for manager, times in acts.items():

        async def act(times=times):
            while True:
                times.append(time.monotonic())
                await asyncio.sleep(0.01)

        manager.add(act)
    first_run = asyncio.create_task(first.run())
    await first.elected.wait()
    async with running(second):
        proxy.fault = lambda call: refusal(500)
        await eventually(lambda: acts[second])
    with pytest.raises(LeadershipLost):
        await first_run
    assert max(acts[first]) < min(acts[second])


async def test_deleting_the_lease_makes_no_second_leader(new_manager, client, namespace):
    election = LeaderElection("lease", namespace, lease_duration=60, renew_deadline=30, retry_period=0.5)
    first, second = [await new_manager(leader_election=election) for _ in range(2)]
    async with running(first):
        await first.elected.wait()
        async with running(second):
            await consistently(lambda: not second.elected.is_set(), seconds=0.5)
            await client.delete(LEASE, await client.get(LEASE, Key(namespace, "lease")))
            await consistently(lambda: not second.elected.is_set(), seconds=2)
            assert await client.find(LEASE, Key(namespace, "lease"))


async def test_a_quiet_series_sends_its_count_and_closes(new_manager, client, namespace, monkeypatch):
    monkeypatch.setattr("controller_runtime.events.SERIES_IDLE_SECONDS", 0.1)
    subject = await client.create(CONFIG_MAP, config_map(namespace, "a"))
    async with running(await new_manager()) as manager:
        for repeats in (3, 1):
            for _ in range(repeats):
                manager.events.record(CONFIG_MAP, subject, "Again", "")
            await asyncio.sleep(1)
        await manager.events.flush(timeout=30)
    events = await client.list(EVENT, Selection(namespace))
    assert [each.get("series", {}).get("count", 1) for each in events] == [3, 1]


async def test_metrics_are_served_with_a_renewed_certificate(new_manager, tmp_path):
    write_self_signed(tmp_path)
    port = free_port()
    async with running(await new_manager(metrics_address=f"127.0.0.1:{port}", metrics_cert_folder=tmp_path)):
        await eventually(lambda: port_is_open(port))
        for _ in ("first", "renewed"):
            served = await asyncio.to_thread(ssl.get_server_certificate, ("127.0.0.1", port))
            assert served == (tmp_path / "tls.crt").read_text()
            write_self_signed(tmp_path)

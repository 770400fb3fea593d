import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from controller_runtime import Client, Manager, ManagerOptions, load_config


def config_map(namespace, name, labels=None, **data):
    return {"metadata": {"namespace": namespace, "name": name, "labels": labels or {}}, "data": data}


def write_kubeconfig(plane, folder, user=None, cluster=None):
    """The administrator's, or that of `user`, with the fields of `cluster` over its cluster's."""
    config = json.loads(plane.write_kubeconfig(folder / "config", user=user).read_text())
    config["clusters"][0]["cluster"] |= cluster or {}
    (folder / "config").write_text(json.dumps(config))
    return folder / "config"


@pytest.fixture
async def proxied(proxy):
    async with Client(await load_config(proxy.kubeconfig), timeout=2) as client:
        yield client


@pytest.fixture
def new_manager(proxy, namespace):
    async def make(kubeconfig=proxy.kubeconfig, **options):
        return Manager(await load_config(kubeconfig), ManagerOptions("test", [namespace], **options))

    return make


@asynccontextmanager
async def running(manager):
    async with asyncio.TaskGroup() as group:
        group.create_task(manager.run())
        await manager.cache.wait_for_sync(20)
        yield manager
        manager.stop()

import json
import os
import signal
import sys

import pytest

from controller_runtime import Key
from controller_runtime.envtest import ManagedProcess
from controller_runtime.kinds import CONFIG_MAP
from test.conftest import ROOT
from test.integration.runtime.conftest import config_map
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]


async def test_the_greeter_follows_a_person_from_creation_to_deletion(
    apiserver, client, namespace, jobs, tmp_path, logs
):
    config = json.loads(apiserver.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    (tmp_path / "config").write_text(json.dumps(config))
    env = os.environ | {"KUBECONFIG": str(tmp_path / "config")}

    async def greeting(name):
        async def read():
            found = await client.find(CONFIG_MAP, Key(namespace, "person-greeting"))
            return found and found["data"]["text"] == f"Hello, {name}" and found

        return await eventually(read)

    with ManagedProcess(
        [sys.executable, ROOT / "examples/greeter.py"], log=logs / "out.log", env=env
    ) as greeter:
        person = await client.create(CONFIG_MAP, config_map(namespace, "person", {"greet": "yes"}))
        assert await eventually(lambda: jobs.events("person")) == {"Invalid": "data: Field required"}
        for name in ("Ada", "Grace"):
            await client.patch(CONFIG_MAP, person, {"data": {"name": name}})
            child = await greeting(name)
        await client.delete(CONFIG_MAP, child)
        repaired = await greeting("Grace")
        assert repaired["metadata"]["uid"] != child["metadata"]["uid"]

        async def greeted_again():
            return (await greeting("Grace"))["data"]["time"] > repaired["data"]["time"]

        async def is_gone():
            return await client.find(CONFIG_MAP, Key(namespace, "person")) is None

        os.kill(greeter.pid, signal.SIGHUP)
        await eventually(greeted_again)
        await client.patch(CONFIG_MAP, person, {"data": None})  # an invalid person can still be deleted
        await client.delete(CONFIG_MAP, person)
        await eventually(is_gone)
        assert "Farewell, person" in greeter.log.read_text()
        assert greeter.stop() == 0

"""The attach server, with the WebSocket library that NVIDIA's client uses."""

import asyncio

import aiohttp
import psutil
import pytest

from aiperf_runner.nvidia_attach import AttachServer
from controller_runtime.envtest import free_port

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(30)]


async def test_a_client_on_loopback_gets_progress_and_then_the_end():
    server, port = AttachServer(), free_port()
    metrics = {f"metric_{number}": {"avg": 1.5, "unit": "ms"} for number in range(10)}
    server.progress = {
        "currentPhase": "main",
        "phases": {"main": {"completed": 3, "total": None}},
        "summary": {"total_requests": 3, **metrics},
    }
    server.listen(port)
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await session.ws_connect("/ws", origin="http://example.test")
        async with session.ws_connect("/ws") as socket:
            await socket.send_json({"type": "subscribe"})
            *_, progress, figures = [await socket.receive_json() for _ in range(4)]
            ending = asyncio.create_task(asyncio.to_thread(server.end, "Interrupted"))
            *_, complete, last = [message.json() async for message in socket]
    await ending
    assert progress["stats"] == {"phase": "main", "requests_completed": 3, "total_expected_requests": 0}
    assert len(figures["metrics"]) == 10
    assert (complete["stats"]["phase"], last) == (
        "main (cut short: Interrupted)",
        {"message_type": "all_records_received"},
    )

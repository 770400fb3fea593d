import asyncio
import base64
import socket
from contextlib import aclosing, suppress

import pytest

from controller_runtime import Client, Selection, load_config
from controller_runtime.errors import TransportError
from controller_runtime.kinds import NAMESPACE
from test.integration.runtime.conftest import write_kubeconfig

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

NAME = "api.cluster.test"


class ConnectProxy:
    """Tunnels to one loopback port, whatever it is asked for, for those who know its password."""

    def __init__(self, upstream_port):
        self.targets, self.tunnels, self._upstream_port = [], [], upstream_port

    async def serve(self, reader, writer):
        self.tunnels.append(asyncio.current_task())
        head = await reader.readuntil(b"\r\n\r\n")
        if base64.b64encode(b"me:secret") not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        assert b"Bearer" not in head
        self.targets.append(head.decode().split()[1])
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self._upstream_port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, upstream_writer), pipe(upstream_reader, writer))


async def pipe(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@pytest.fixture
async def tunnel(apiserver, monkeypatch):
    # kubectl never proxies loopback, so the apiserver goes by a name. No name is really looked up.
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *args, **options: resolve("127.0.0.1", *args, **options)
    )
    for variable in ("https_proxy", "no_proxy", "HTTPS_PROXY", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    proxy = ConnectProxy(apiserver.port)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        proxy.url = f"http://me:secret@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield proxy
        await asyncio.gather(*proxy.tunnels)


@pytest.mark.parametrize(
    ("host", "source", "no_proxy", "tunnelled"),
    [
        (NAME, "HTTPS_PROXY", "", True),
        (NAME, "https_proxy", "other.test", True),
        (NAME, "HTTPS_PROXY", "other.test, .cluster.test", False),
        ("127.0.0.1", "HTTPS_PROXY", "", False),
        (NAME, "proxy-url", "*", True),
        ("127.0.0.1", "proxy-url", "", True),
    ],
)
async def test_calls_and_watches_go_through_the_proxy_unless_exempt(
    apiserver, tunnel, tmp_path, monkeypatch, host, source, no_proxy, tunnelled
):
    cluster = {"server": f"https://{host}:{apiserver.port}"}
    monkeypatch.setenv("NO_PROXY", no_proxy)
    if source == "proxy-url":
        cluster["proxy-url"] = tunnel.url
    else:
        monkeypatch.setenv(source, tunnel.url)
    async with Client(await load_config(write_kubeconfig(apiserver, tmp_path, cluster=cluster))) as client:
        assert await client.list(NAMESPACE)
        async with aclosing(client.watch(NAMESPACE, Selection(), "0", seconds=60, silence=60)) as changes:
            assert (await anext(changes))[0] == "ADDED"
    assert set(tunnel.targets) == ({f"{host}:{apiserver.port}"} if tunnelled else set())


async def test_a_proxy_that_refuses_is_named_without_its_password(apiserver, tunnel, tmp_path):
    cluster = {"proxy-url": tunnel.url.replace("secret", "hunter2")}
    async with Client(await load_config(write_kubeconfig(apiserver, tmp_path, cluster=cluster))) as client:
        with pytest.raises(TransportError, match="Proxy Authentication Required") as raised:
            await client.list(NAMESPACE)
    assert "hunter2" not in f"{raised.value} {client.config}"

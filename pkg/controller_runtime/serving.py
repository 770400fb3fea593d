"""The manager's HTTP endpoints: probes and metrics."""

import ssl
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, generate_latest

from controller_runtime.auth import Reviewer

# Returns what is wrong, or None.
Check = Callable[[], str | None]


def parse_address(address: str) -> tuple[str | None, int]:
    """Go's `host:port`, where an empty host means every interface."""
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address such as :8081 or 127.0.0.1:8081")
    return host.strip("[]") or None, int(port)


@asynccontextmanager
async def serve(app: web.Application, address: str, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        await web.TCPSite(runner, *parse_address(address), ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


def probe_app(liveness: Iterable[Check], readiness: Iterable[Check]) -> web.Application:
    def probe(checks: Iterable[Check]) -> Handler:
        async def handle(_: web.Request) -> web.Response:
            faults = [fault for check in checks if (fault := check())]
            return web.Response(status=500 if faults else 200, text="\n".join(faults) or "ok")

        return handle

    app = web.Application()
    app.add_routes([web.get("/healthz", probe(liveness)), web.get("/readyz", probe(readiness))])
    return app


def metrics_app(registry: CollectorRegistry, reviewer: Reviewer | None) -> web.Application:
    """With a reviewer, a scraper needs the right to `get` the path /metrics."""

    async def handle(request: web.Request) -> web.Response:
        if reviewer:
            user = await reviewer.authenticate(request.headers)
            if not await reviewer.may(user, nonResourceAttributes={"verb": "get", "path": "/metrics"}):
                raise web.HTTPForbidden(text=f"{user['username']} may not get /metrics")
        media = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=generate_latest(registry), headers={"Content-Type": media})

    app = web.Application()
    app.router.add_get("/metrics", handle)
    return app


def server_tls(folder: Path | None) -> ssl.SSLContext:
    """Serves `folder`'s tls.crt and tls.key, following their renewal; or else a self-signed certificate."""
    if folder is None:
        with tempfile.TemporaryDirectory() as scratch:
            write_self_signed(Path(scratch))
            return _presenting(Path(scratch))
    context = _presenting(folder)
    # Read again at each handshake. Scrapers keep their connections, so handshakes are rare.
    context.sni_callback = lambda connection, *_: setattr(connection, "context", _presenting(folder))
    return context


def _presenting(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    return context


def write_self_signed(folder: Path) -> None:
    """Writes tls.crt and tls.key for localhost."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    hosts = [x509.DNSName("localhost"), x509.IPAddress(IPv4Address("127.0.0.1"))]
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = formats.Encoding.PEM
    (folder / "tls.crt").write_bytes(certificate.public_bytes(pem))
    private = key.private_bytes(pem, formats.PrivateFormat.TraditionalOpenSSL, formats.NoEncryption())
    (folder / "tls.key").write_bytes(private)

"""Serves the results service's pages on a local port, with the user's rights.

Whatever reaches that port acts as the user. So it takes only reads of the service's own paths, only from
its own pages, and only under a secret prefix, which also keeps out other users of this machine.
"""

import asyncio
import re
import secrets
import socket
import threading
import webbrowser
from urllib.parse import unquote

from aiohttp import web

from aiperf_operator.cli.connection.cluster import Cluster
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.errors import CommandError
from aiperf_operator.cli.output.display import say
from aiperf_operator.cli.text import for_terminal
from aiperf_operator.service.access import NAME
from controller_runtime.errors import KubernetesError

# Not Content-Encoding or Content-Length: the client has already undone any compression.
_PASSED_ON = ("Content-Type", "Content-Disposition", "Content-Security-Policy", "Cache-Control", "Location")
_GUARDS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",  # an address holds the secret
    "Cross-Origin-Resource-Policy": "same-origin",
}
_NAMESPACE = re.compile(rf"(?:^/api/v1/namespaces/|[?&]namespace=)({NAME})(?:[/&]|$)")


async def serve_dashboard(cluster: Cluster, port: int, *, browser: bool) -> None:
    """Until it is interrupted."""
    async with Results(cluster) as results:
        await results.runs("aiperfjobs", "dashboard")  # fails here, not in the browser, if it cannot be read
        secret = secrets.token_urlsafe(24)
        app = web.Application()
        app.router.add_get("/{secret}/{path:.*}", _Relay(results, secret).handle, allow_head=False)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        with socket.create_server(("127.0.0.1", port)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/ui/?namespace={cluster.namespace}"
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                print(url, flush=True)
                say("Whoever has this address reads results with your rights. Interrupt to stop.")
                if browser:  # it may not return until the browser is closed
                    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
                await asyncio.Future()
            finally:
                await runner.cleanup()


class _Relay:
    def __init__(self, results: Results, secret: str) -> None:
        self._results = results
        self._secret = secret

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path = self._permitted_path(request)
        namespace = _NAMESPACE.search(path)
        response = web.StreamResponse(headers=_GUARDS)
        try:
            async with self._results.open(path, namespace and namespace[1]) as reply:
                response.set_status(reply.status)
                response.headers.update(
                    {name: reply.headers[name] for name in _PASSED_ON if name in reply.headers}
                )
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        except (CommandError, KubernetesError, ConnectionError) as error:
            if not response.prepared:
                raise web.HTTPBadGateway(text=for_terminal(error), headers=_GUARDS) from error
            if request.transport:
                request.transport.abort()  # a download that broke off must not look whole
        return response

    def _permitted_path(self, request: web.Request) -> str:
        # A name that an attacker points at 127.0.0.1 still shows in Host.
        own_host = re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", request.headers.get("Host", ""))
        own_page = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        _, secret, rest = request.rel_url.raw_path_qs.split("/", 2)
        if not (
            own_host
            and own_page
            and secrets.compare_digest(secret.encode(errors="replace"), self._secret.encode())
        ):
            raise web.HTTPForbidden(text="open the address that `aiperf-operator dashboard` printed")
        # With `..` a path would leave the service proxy, and reach the apiserver itself.
        steps = unquote(rest.partition("?")[0]).split("/")
        if ".." in steps or not (steps[0] == "ui" or steps[:2] == ["api", "v1"]):
            raise web.HTTPNotFound
        return f"/{rest}"

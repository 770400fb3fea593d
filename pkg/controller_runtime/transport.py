"""HTTP to the apiserver: credentials, timeouts, retries and errors."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import aiohttp
import orjson
from yarl import URL

from controller_runtime.config import ClusterConfig
from controller_runtime.errors import ApiError, TransportError, error_for
from controller_runtime.metrics import Metrics

MAX_RETRIES = 10
TOKEN_LIFETIME = 50.0
CONNECT_TIMEOUT = 10.0
JSON = "application/json"
_Request = Callable[..., Awaitable[aiohttp.ClientResponse]]


class Transport:
    def __init__(
        self, config: ClusterConfig, user_agent: str, timeout: float, metrics: Metrics | None
    ) -> None:
        self._config = config
        self._url = URL(config.url)
        self._timeout = timeout
        self._metrics = metrics
        self._authorization: str | None = None
        self._authorization_expiry = -math.inf
        self._authorization_lock = asyncio.Lock()
        self._session = aiohttp.ClientSession(
            # No pool limit: each watch holds a connection, and a full pool would block every write.
            connector=aiohttp.TCPConnector(limit=0, ssl=config.tls),
            headers={"User-Agent": user_agent},
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=config.proxy,
        )

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, str] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = f"{JSON}, */*",
        read_timeout: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields a successful reply with its body unread. `read_timeout` bounds each silence in it."""
        request = partial(
            self._session.request,
            method,
            self._url.joinpath(path[1:]).with_query(params),
            data=None if body is None else orjson.dumps(body),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT, sock_read=read_timeout or self._timeout),
            server_hostname=self._config.tls_server_name,
        )
        headers = {"Content-Type": content_type, "Accept": accept}
        try:
            async with await self._send(method, request, headers) as response:
                try:
                    yield response
                finally:
                    # A body that is still coming, as in a watch: a polite TLS goodbye could outlast the loop.
                    if response.connection and response.connection.transport:
                        response.connection.transport.abort()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransportError(f"{method} {self._url}{path}: {cause_of(error)}") from error

    async def _send(self, method: str, request: _Request, headers: dict[str, str]) -> aiohttp.ClientResponse:
        retries = 0
        while True:
            if authorization := await self._current_authorization():
                headers["Authorization"] = authorization
            try:
                response = await request(headers=headers)
            except (aiohttp.ClientError, TimeoutError) as error:
                self._count(method, "<error>")
                # Only a read is safe to repeat after a reset: a write may have gone through.
                if method != "GET" or not _is_reset(error) or retries == MAX_RETRIES:
                    raise
                delay = 1.0
            else:
                self._count(method, str(response.status))
                if response.status < 300:
                    return response
                refusal = await _read_refusal(response)
                retry_after = response.headers.get("Retry-After", "")
                if retries == MAX_RETRIES:
                    raise refusal
                if refusal.code == 401 and await self._current_authorization(authorization) != authorization:
                    delay = 0.0
                elif (refusal.code == 429 or refusal.code >= 500) and retry_after.isdecimal():
                    delay = float(retry_after)
                else:
                    raise refusal
            retries += 1
            await asyncio.sleep(delay)

    async def _current_authorization(self, refused: str | None = "") -> str | None:
        """Calls that were refused together renew it once, as each renewal may ask for a login."""
        now = asyncio.get_running_loop().time()
        async with self._authorization_lock:
            if (stale := refused == self._authorization) or now > self._authorization_expiry:
                self._authorization = await self._config.authorization(refused=stale)
                self._authorization_expiry = now + TOKEN_LIFETIME
        return self._authorization

    def _count(self, method: str, code: str) -> None:
        if self._metrics:
            self._metrics.requests.labels(code, method, self._url.raw_authority).inc()


def cause_of(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):  # its own text holds the proxy's password
        return f"the proxy answered {error.status} {error.message}"
    return str(error) or "timed out"


def _is_reset(error: Exception) -> bool:
    dropped = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
    return dropped and not isinstance(error, aiohttp.ClientConnectorError)


async def _read_refusal(response: aiohttp.ClientResponse) -> ApiError:
    async with response:
        body = await response.read()
    # Proxies and the apiserver's own filters answer in plain text.
    status = orjson.loads(body) if response.content_type == JSON and body.startswith(b"{") else {}
    message = body[:500].decode(errors="replace").strip()
    return error_for({"message": message, **status, "code": response.status})

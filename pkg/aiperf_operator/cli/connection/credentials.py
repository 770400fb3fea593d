"""What to show the results service, so that it learns our rights and gains nothing that works elsewhere."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from aiperf_operator.api.names import RESULTS_AUDIENCE
from aiperf_operator.cli.connection.cluster import Cluster
from aiperf_operator.service import certificate_proof
from controller_runtime import Client, Key
from controller_runtime.config import ClusterConfig
from controller_runtime.errors import Forbidden, NotFound
from controller_runtime.kinds import SERVICE_ACCOUNT

READER_ACCOUNT, WRITER_ACCOUNT = "aiperf-reader", "aiperf-writer"  # see config/samples/user-role.yaml
ADMINISTRATORS_ACCOUNT = "aiperf-operator-commands"  # see config/results/commands_account.yaml
SHORTEST_TOKEN_SECONDS = 600  # the apiserver makes none shorter
RENEW_SECONDS = 50

T = TypeVar("T")

NO_CREDENTIAL = (
    "you log in with a token that the apiserver accepts, which is not shown to the results service. "
    "Have config/samples/user-role.yaml applied in your namespace and bound to you, or give --send-token"
)


class _Tokens:
    """Makes short-lived tokens of ServiceAccounts. With no audience, they are for the apiserver."""

    def __init__(self, client: Client, audiences: Sequence[str] = ()) -> None:
        self._client = client
        self._spec = {"audiences": list(audiences), "expirationSeconds": SHORTEST_TOKEN_SECONDS}
        self._known: dict[Key, tuple[float, str | None]] = {}

    async def of_first(self, *accounts: Key) -> str | None:
        """As a header, of the first account that exists and whose tokens we may make."""
        for account in accounts:
            expiry, header = self._known.get(account, (0.0, None))
            if time.time() > expiry:  # the wall clock, which goes on while a laptop sleeps
                header = await self._make(account)
                self._known[account] = time.time() + RENEW_SECONDS, header
            if header:
                return header
        return None

    async def _make(self, account: Key) -> str | None:
        path = SERVICE_ACCOUNT.path(*account, "token")
        try:
            reply = await self._client.request("POST", path, body={"spec": self._spec})
        except (Forbidden, NotFound):
            return None
        return f"Bearer {reply['status']['token']}"


class Credentials:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._certificate = cluster.client.config.client_certificate
        self._tokens = _Tokens(cluster.client, [RESULTS_AUDIENCE])

    async def header(self, namespace: str, *, writes: bool = False) -> str | None:
        config, target = self._cluster.client.config, self._cluster.target
        if self._certificate and (proof := certificate_proof.sign(*self._certificate, time.time())):
            return proof
        if target.send_token and (own := await config.authorization()):
            return own
        account = WRITER_ACCOUNT if writes else READER_ACCOUNT
        return await self._tokens.of_first(
            Key(target.operator_namespace, ADMINISTRATORS_ACCOUNT),
            Key(namespace, account),
            Key(self._cluster.namespace, account),
        )

    def drop_certificate(self) -> None:
        """For one that the cluster's own CA did not sign, such as an access proxy's."""
        self._certificate = None


async def as_service_account(cluster: Cluster) -> ClusterConfig | None:
    """The way to the apiserver as a ServiceAccount of our namespace, if we may act as one.

    Every ServiceAccount may pass the service proxy, as every pod can reach the service anyway. No group of
    all people can be given that right: hardened clusters refuse a binding to system:authenticated.
    """
    config, tokens = cluster.client.config, _Tokens(cluster.client)

    async def authorization(*, refused: bool = False) -> str | None:
        return await tokens.of_first(*(Key(cluster.namespace, name) for name in (READER_ACCOUNT, "default")))

    if not await authorization():
        return None
    tls = config.tls_without_certificate() if config.tls_without_certificate else config.tls
    return replace(config, tls=tls, authorization=authorization, client_certificate=None)


async def read_public(cluster: Cluster, read: Callable[[Client], Awaitable[T]]) -> T:
    """Reads what config/results/proxy_access.yaml opens to every ServiceAccount, as one if we must."""
    try:
        return await read(cluster.client)
    except Forbidden:
        if (config := await as_service_account(cluster)) is None:
            raise
    async with Client(config) as client:
        return await read(client)

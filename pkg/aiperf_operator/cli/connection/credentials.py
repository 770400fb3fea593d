"""What to show the results service, so that it learns who we are and gains as little as possible."""

import time

from aiperf_operator.api.names import RESULTS_AUDIENCE
from aiperf_operator.cli.connection.cluster import Cluster
from aiperf_operator.service import certificate_proof
from controller_runtime.errors import Forbidden, NotFound
from controller_runtime.kinds import SERVICE_ACCOUNT

READER_ACCOUNT = "aiperf-reader"  # see config/samples/user-role.yaml
SHORTEST_TOKEN_SECONDS = 600  # the apiserver makes none shorter
RENEW_SECONDS = 50


class Credentials:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._known: dict[str, tuple[float, str | None]] = {}
        # Only the last is good at the apiserver too.
        self._sources = [self._certificate_proof, self._reader_token, self._own_token]

    async def header(self, namespace: str) -> str | None:
        expiry, value = self._known.get(namespace, (0.0, None))
        if time.time() > expiry:  # the wall clock, which goes on while a laptop sleeps
            for source in self._sources:
                if value := await source(namespace):
                    break
            self._known[namespace] = time.time() + RENEW_SECONDS, value
        return value

    def drop_certificate(self) -> None:
        """For one that the cluster's own CA did not sign, such as an access proxy's."""
        self._sources = [self._reader_token, self._own_token]
        self._known.clear()

    async def _certificate_proof(self, _: str) -> str | None:
        pair = self._cluster.client.config.client_certificate
        return certificate_proof.sign(*pair, time.time()) if pair else None

    async def _reader_token(self, namespace: str) -> str | None:
        spec = {"audiences": [RESULTS_AUDIENCE], "expirationSeconds": SHORTEST_TOKEN_SECONDS}
        try:
            reply = await self._cluster.client.request(
                "POST", SERVICE_ACCOUNT.path(namespace, READER_ACCOUNT, "token"), body={"spec": spec}
            )
        except (Forbidden, NotFound):
            return None
        return f"Bearer {reply['status']['token']}"

    async def _own_token(self, _: str) -> str | None:
        return await self._cluster.client.config.authorization()

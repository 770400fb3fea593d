"""How a client learns the certificate authority of the results service."""

from aiperf_operator.api.names import RESULTS_TLS
from controller_runtime import Client, Key
from controller_runtime.kinds import CONFIG_MAP

AUTHORITY_FIELD = "ca.crt"


async def published_authority(client: Client, namespace: str) -> str:
    """As PEM. It is empty until the service has first started in `namespace`."""
    published = await client.find(CONFIG_MAP, Key(namespace, RESULTS_TLS)) or {}
    return str((published.get("data") or {}).get(AUTHORITY_FIELD, ""))

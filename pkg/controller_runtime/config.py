"""Where the apiserver is, which proxy leads there, and how to prove who we are."""

import os
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Protocol
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from controller_runtime.errors import ConfigError

_NEVER_PROXIED = ("localhost", "127.0.0.0/8", "::1")


class Authorization(Protocol):
    async def __call__(self, *, refused: bool = False) -> str | None:
        """The current header. `refused` says that the last one got a 401, whatever its stated expiry."""


@dataclass(frozen=True)
class ClusterConfig:
    url: str
    tls: ssl.SSLContext
    authorization: Authorization
    namespace: str = "default"
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)  # may hold a password
    client_certificate: tuple[bytes, bytes] | None = field(default=None, repr=False)  # and its key, as PEM
    # Makes a `tls` that leaves that certificate out. The apiserver would go by it, and ignore a token.
    tls_without_certificate: Callable[[], ssl.SSLContext] | None = field(default=None, repr=False)


async def load_config(kubeconfig: str | Path | None = None, context: str | None = None) -> ClusterConfig:
    """In order: the argument, `$KUBECONFIG`, the pod's service account, `~/.kube/config`."""
    # Only now, as any import of kubernetes-asyncio loads all its generated models.
    from controller_runtime.credentials import Kubeconfig, ServiceAccount

    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
    if not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        pod = ServiceAccount()
        return ClusterConfig(pod.host, pod.tls, pod.authorization, pod.namespace, proxy=proxy_for(pod.host))
    file = Kubeconfig(str(kubeconfig or "~/.kube/config"), context)
    await file.authorization()  # a plugin may hand out a certificate, which the first connection needs
    name, proxy = file.cluster.get("tls-server-name"), proxy_for(file.host, file.cluster.get("proxy-url"))
    return ClusterConfig(
        file.host, file.tls, file.authorization, file.namespace, name, proxy, file.key_pair, file.new_tls
    )


def proxy_for(server: str, chosen: str | None = None) -> str | None:
    """As in kubectl: `chosen`, or else $HTTPS_PROXY or $HTTP_PROXY unless $NO_PROXY exempts the server."""
    url, variables = URL(server), getproxies_environment()
    proxy = chosen or (None if _is_exempt(url, variables.get("no", "")) else variables.get(url.scheme))
    if proxy and proxy.startswith("socks5"):
        raise ConfigError("a SOCKS proxy is not supported; use an HTTP or HTTPS one")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _is_exempt(url: URL, no_proxy: str) -> bool:
    entries = [*_NEVER_PROXIED, *(entry.strip() for entry in no_proxy.split(","))]
    for entry in entries:  # urllib knows no address ranges, which is how a cluster's services are exempted
        with suppress(ValueError):
            if ip_address(url.host or "") in ip_network(entry, strict=False):
                return True
    names = ",".join(entry.removeprefix("*") for entry in entries)
    return "*" in entries or bool(proxy_bypass_environment(f"{url.host}:{url.port}", {"no": names}))

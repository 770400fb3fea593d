"""Which server a URL means, so that two spellings of one Service count as one."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from aiperf_operator.api.base import is_pending

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Endpoint(NamedTuple):
    """Runs on one `server` take turns. A gateway has several endpoints, which differ in `path`."""

    server: str  # host:port, where a Service's host is name.namespace
    path: str = ""  # what comes before /v1
    comparable: bool = True  # false if the same spelling can mean another server in another job

    def __str__(self) -> str:
        return self.server + self.path


def endpoint_of(url: str, namespace: str) -> Endpoint:
    """`url` has passed validation, and is used by a pod in `namespace`."""
    url = url if "://" in url else f"http://{url}"
    if is_pending(url) or "<redacted>" in url:  # only the pod will know
        return Endpoint(url.partition("://")[2].partition("/")[0].rpartition("@")[2], comparable=False)
    parts = urlsplit(url)
    host = (parts.hostname or "").removesuffix(".").removesuffix(".cluster.local").removesuffix(".svc")
    is_local = host in _LOOPBACK  # each pod has its own
    if ":" in host:
        host = f"[{host}]"
    elif "." not in host and not is_local:
        host = f"{host}.{namespace}"
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return Endpoint(f"{host}:{port}", parts.path.partition("/v1")[0].rstrip("/"), comparable=not is_local)


def endpoint_names(urls: Iterable[str], namespace: str) -> list[str]:
    """A job's `status.endpoints`, by which jobs that share one are noticed."""
    return sorted({str(found) for url in urls if (found := endpoint_of(url, namespace)).comparable})

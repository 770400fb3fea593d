"""Kept apart from `cluster`, so that `--help` can import it cheaply."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    """The flags that choose a cluster and its results service."""

    namespace: str | None = None
    context: str | None = None
    kubeconfig: Path | None = None
    results_url: str | None = None
    operator_namespace: str = "aiperf-system"
    send_token: bool = False  # the user's own, to the results service

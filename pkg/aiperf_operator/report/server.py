"""What was behind the URL, in words."""

import shlex
from collections.abc import Iterator, Sequence

from aiperf_operator.analysis.server_changes import server_changes
from aiperf_operator.api.cost import Provision
from aiperf_operator.model.bottleneck import Bottleneck, Cause
from aiperf_operator.model.server import Server
from aiperf_operator.report.words import counted, money, number, plain

_LIMITS: dict[str, str] = {
    Cause.BATCH_LIMIT: "The batch size is the limit.",
    Cause.KV_CACHE_FULL: "The KV cache is the limit.",
    Cause.PREFILL_BOUND: "Reading prompts (prefill) is the limit.",
    Cause.DECODE_BOUND: "Generating tokens (decode) is the limit.",
    Cause.UNEVEN_REPLICAS: "Uneven load on the replicas is the limit.",
    Cause.OUTSIDE_SERVER: "The limit is outside the server, in the network or a gateway.",
    Cause.NOT_SATURATED: "The server had room for more.",
}


def server_line(server: Server | None) -> str:
    """Such as "vllm 0.11.0, 2 replicas of the Deployment qwen, 4 GPUs (NVIDIA-H100)"."""
    if server is None:
        return ""
    parts = [" ".join(filter(None, (server.engine, server.version)))]
    if server.replicas and server.workload:
        parts.append(f"{counted(server.replicas, 'replica')} of the {server.workload}")
    if server.gpus:
        parts.append(counted(server.gpus, "GPU") + (f" ({server.gpu_product})" if server.gpu_product else ""))
    if server.restarts:
        parts.append(counted(server.restarts, "restart"))
    return ", ".join(filter(None, parts))


def server_facts(server: Server | None) -> Iterator[tuple[str, str]]:
    if server is None:
        return
    facts = {
        "Server": server_line(server),
        "Server image": " ".join(filter(None, (server.image, server.image_digest))),
        "Server command": shlex.join([*(server.command or ()), *(server.args or ())]),
        "Server variables": shlex.join(f"{name}={value}" for name, value in (server.env or {}).items()),
        "Server note": "; ".join(server.notes or ()),
    }
    yield from ((name, text) for name, text in facts.items() if text)


def facts_of_servers(servers: Sequence[Server]) -> Iterator[tuple[str, str]]:
    """Of a sweep's runs: the first one's, and whatever was different in any other."""
    if not servers:
        return
    yield from server_facts(servers[0])
    if differing := [change.setting for each in servers for change in server_changes(servers[0], each)]:
        yield "Differs between runs", ", ".join(dict.fromkeys(differing))


def bottleneck_text(bottleneck: Bottleneck) -> str:
    return f"Bottleneck, {bottleneck.reason}: {bottleneck.message}"


def provision_text(provision: Provision) -> str:
    needs = f"The demand needs {counted(provision.replicas, 'replica')}" if provision.replicas else ""
    if provision.unknown:
        return (
            f"{needs or 'What the demand needs is not known'}{', but' if needs else ':'} {provision.unknown}"
        )
    return f"{needs}, at {money(provision.cost_per_month or 0, provision.currency or '')} a month"


def limit_sentence(bottleneck: Bottleneck | str | None) -> str:
    """Of a bottleneck or its reason. Empty if the limit is not known."""
    return _LIMITS.get(bottleneck.reason if isinstance(bottleneck, Bottleneck) else bottleneck or "", "")


def evidence_facts(bottleneck: Bottleneck) -> Iterator[tuple[str, str]]:
    for name, value in (bottleneck.evidence or {}).items():
        yield plain(name), f"{value:.0%}" if name.endswith("Share") else number(value)

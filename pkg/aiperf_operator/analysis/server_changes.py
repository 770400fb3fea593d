"""What changed in a server between two runs, as comparisons, gates and histories say it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from aiperf_operator.model.server import Server, flags_of

MAX_NAMED = 5


@dataclass(frozen=True, slots=True)
class ServerChange:
    setting: str  # such as image, --max-num-seqs or VLLM_USE_V1
    before: str | None  # None where a flag or a variable is not set
    after: str | None


def server_changes(before: Server | None, after: Server | None) -> list[ServerChange]:
    """What only one of the runs knows is no change."""
    if before is None or after is None:
        return []
    a, b = _facts(before), _facts(after)
    # The same tag can mean another image.
    if a["image"] == b["image"] and before.image_digest and after.image_digest:
        a["image"], b["image"] = (f"{each.image} ({each.image_digest})" for each in (before, after))
    changes = [ServerChange(name, a[name], b[name]) for name in a if a[name] and b[name]]
    if before.image and after.image:
        ours, theirs = _settings(before), _settings(after)
        changes += [ServerChange(name, ours.get(name), theirs.get(name)) for name in ours | theirs]
    changes = [each for each in changes if each.before != each.after]
    if not changes and before.workload == after.workload and before.revision != after.revision:
        return [ServerChange("pod template", before.revision, after.revision)]  # in what is not recorded
    return changes


def what_changed(changes: Sequence[ServerChange], effects: Iterable[str] = ()) -> str:
    """Such as "image and --max-num-seqs changed; TTFT p95 is 31% worse". Empty if nothing changed."""
    names = [each.setting for each in changes]
    if len(names) > MAX_NAMED:
        names = [*names[: MAX_NAMED - 1], f"{len(names) - MAX_NAMED + 1} more"]
    listed = " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
    return "; ".join([f"{listed} changed", *effects]) if changes else ""


_SHORT_NAMES = {"time_to_first_token": "TTFT", "inter_token_latency": "ITL"}


def effect(metric: str, stat: str, worsening: float) -> str:
    """`worsening` is a share of the earlier figure, and negative for the better."""
    name = _SHORT_NAMES.get(metric, metric.replace("_", " ")) + ("" if stat == "avg" else f" {stat}")
    size = f"{abs(worsening):.0%}" if abs(worsening) >= 0.095 else f"{abs(worsening):.1%}"
    return f"{name} is {size} {'worse' if worsening > 0 else 'better'}"


def _facts(server: Server) -> dict[str, str | None]:
    each = server.gpus / server.replicas if server.gpus is not None and server.replicas else None
    return {
        "image": server.image,
        "engine": server.engine,
        "version": server.version,
        "replicas": None if server.replicas is None else str(server.replicas),
        "GPUs per replica": None if each is None else f"{each:g}",
        "GPU product": server.gpu_product,
    }


def _settings(server: Server) -> dict[str, str]:
    flags = {flag: value or "on" for flag, value in flags_of(server).items() if flag}
    return {"command": flags_of(server)[""], **flags, **(server.env or {})}

"""The cluster that a command works on, chosen as kubectl would."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from aiperf_operator.cli.connection.target import Target
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.service.access import NAME
from controller_runtime import Client, Key, Kind, Object, load_config
from controller_runtime.errors import Forbidden

KINDS = (AIPERF_JOB, AIPERF_SWEEP)
_PREFIXES = {
    **dict.fromkeys(("job", "jobs", "aiperfjob", "aiperfjobs", "apj"), AIPERF_JOB),
    **dict.fromkeys(("sweep", "sweeps", "aiperfsweep", "aiperfsweeps", "aps"), AIPERF_SWEEP),
}

T = TypeVar("T")


class Missing(CommandError): ...


class Denied(CommandError): ...


@dataclass(frozen=True)
class Cluster:
    client: Client
    namespace: str
    target: Target

    async def find(self, reference: str) -> tuple[Kind, Object]:
        """The live job or sweep that `NAME`, `job/NAME` or `sweep/NAME` means."""
        kinds, name = parse_reference(reference)
        read = await of_each_kind(kinds, lambda kind: self.client.find(kind, Key(self.namespace, name)))
        found = [(kind, obj) for kind, obj in read.items() if obj]
        if len(found) > 1:
            raise ambiguous(name)
        if not found:
            wanted = " or ".join(kind.kind for kind in kinds)
            raise Missing(f"there is no {wanted} named {name} in the namespace {self.namespace}")
        return found[0]


@asynccontextmanager
async def connect(target: Target) -> AsyncIterator[Cluster]:
    config = await load_config(target.kubeconfig, target.context)
    async with Client(config, field_manager="aiperf-operator-cli") as client:
        yield Cluster(client, checked_name(target.namespace or config.namespace), target)


async def of_each_kind(kinds: Sequence[Kind], read: Callable[[Kind], Awaitable[T]]) -> dict[Kind, T]:
    """A Role may cover only jobs, so a refusal counts only if every kind is refused."""
    found, refusals = {}, []
    for kind in kinds:
        try:
            found[kind] = await read(kind)
        except (Forbidden, Denied) as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return found


def parse_reference(reference: str) -> tuple[tuple[Kind, ...], str]:
    """The kinds that a reference can mean, and the name."""
    prefix, slash, name = reference.rpartition("/")
    kind = _PREFIXES.get(prefix.lower().removesuffix(".aiperf.nvidia.com"))
    if slash and not kind:
        raise CommandError(f"{reference!r} is not NAME, job/NAME or sweep/NAME", ExitCode.INVALID)
    return (kind,) if kind else KINDS, checked_name(name)


def checked_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise CommandError(
            f"{name!r} is not a Kubernetes name: use lower-case letters, digits, '-' and '.'",
            ExitCode.INVALID,
        )
    return name


def ambiguous(name: str) -> CommandError:
    return CommandError(
        f"a job and a sweep are both named {name}; say job/{name} or sweep/{name}", ExitCode.INVALID
    )

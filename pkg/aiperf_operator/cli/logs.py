"""A run's log: from its pod while that exists, and from the results service after."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing

from aiperf_operator.api.names import JOB_UID_LABEL
from aiperf_operator.cli.connection.cluster import Cluster, Missing
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.exit_codes import has_ended
from aiperf_operator.cli.follow import versions
from aiperf_operator.cli.output.display import say
from aiperf_operator.cli.output.progress import stage
from aiperf_operator.cli.text import for_terminal
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.workload.observed import created_at, is_leader, runner_state
from aiperf_operator.workload.pod import CONTAINER
from aiperf_runner.pod import CONSOLE_FILE
from controller_runtime import Object, Selection
from controller_runtime.errors import Forbidden
from controller_runtime.kinds import POD
from controller_runtime.meta import key_of, status_of, uid_of

QUIET_SECONDS = 86_400  # a healthy run may log nothing for hours


async def print_log(
    cluster: Cluster, reference: str, *, follow: bool, tail: int | None, workers: bool
) -> None:
    if "@" in reference:
        return await _print_stored(cluster, reference, tail)
    try:
        job = await _job(cluster, reference)
    except Missing:
        return await _print_stored(cluster, reference, tail)
    try:
        pods = await _started_pods(cluster, job)
    except Forbidden:
        if not (has_ended(job) and status_of(job).get("results")):
            raise
        pods = []  # the stored log takes no right to pods
    if follow and not pods and not has_ended(job):
        say(f"Waiting for the pod: {stage(status_of(job))}")
        async with aclosing(versions(cluster.client, AIPERF_JOB, job)) as changes:
            while not pods and not has_ended(job):
                job = await anext(changes)
                pods = await _started_pods(cluster, job)
    name, status = key_of(job).name, status_of(job)
    if pods:
        chosen = pods if workers else pods[-1:]
        await asyncio.gather(*(_print_pod(cluster, pod, follow, tail, prefixed=workers) for pod in chosen))
    elif status.get("results"):
        await _print_stored(cluster, f"job/{name}@{uid_of(job)}", tail)
    else:
        raise CommandError(
            f"{name} has no pod with a log, and none is stored: {status.get('error') or stage(status)}"
        )
    return None


async def _job(cluster: Cluster, reference: str) -> Object:
    kind, resource = await cluster.find(reference)
    if kind == AIPERF_JOB:
        return resource
    if not (child := status_of(resource).get("lastChildEvent", {}).get("name")):
        raise CommandError(f"the sweep has started no job: {stage(status_of(resource))}")
    say(f"The sweep's latest job is {child}")
    return (await cluster.find(f"job/{child}"))[1]


async def _started_pods(cluster: Cluster, job: Object) -> list[Object]:
    """The newest leader comes last."""
    pods = await cluster.client.list(POD, Selection(cluster.namespace, f"{JOB_UID_LABEL}={uid_of(job)}"))
    states = ("running", "terminated")
    started = [pod for pod in pods if any(runner_state(pod, state) is not None for state in states)]
    started.sort(key=lambda pod: (is_leader(pod), created_at(pod)))
    return started if any(map(is_leader, started)) else []


async def _print_pod(
    cluster: Cluster, pod: Object, follow: bool, tail: int | None, *, prefixed: bool
) -> None:
    params = {"container": CONTAINER, "follow": str(follow).lower()}
    if tail is not None:
        params["tailLines"] = str(tail)
    async with cluster.client.transport.open(
        "GET", POD.path(*key_of(pod), "log"), params=params, read_timeout=QUIET_SECONDS if follow else None
    ) as reply:
        async for lines in _lines(reply.content.iter_any()):
            _write(lines, f"[{key_of(pod).name}] " if prefixed else "")


async def _print_stored(cluster: Cluster, reference: str, tail: int | None) -> None:
    async with Results(cluster) as results:
        record = await results.find(reference)
        if record.plural != AIPERF_JOB.plural:
            raise CommandError("a sweep has no log of its own; name one of its jobs", ExitCode.INVALID)
        file = record.file(CONSOLE_FILE)
        if file is None:
            raise CommandError(f"no log of {record.name} reached the results service")
        last: deque[bytes] = deque(maxlen=tail)
        async for lines in _lines(results.stream(record, file)):
            (_write if tail is None else last.extend)(lines)
        _write(last)


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    unfinished = b""
    async for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield lines
    if unfinished:
        yield [unfinished]


def _write(lines: Iterable[bytes], prefix: str = "") -> None:
    sys.stdout.writelines(
        f"{prefix}{for_terminal(line.decode(errors='replace').rstrip())}\n" for line in lines
    )
    sys.stdout.flush()

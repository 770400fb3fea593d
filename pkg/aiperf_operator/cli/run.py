"""Runs a job or a sweep from creation to verdict, and cancels it if this process is told to end."""

import asyncio
import signal
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress

from aiperf_operator.api.names import SWEEP_UID_LABEL
from aiperf_operator.cli import secret, submit
from aiperf_operator.cli.connection.cluster import Cluster
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.exit_codes import has_ended, job_code, sweep_code
from aiperf_operator.cli.follow import versions
from aiperf_operator.cli.manifest import to_create
from aiperf_operator.cli.output.display import Sheet, Table, emit, say
from aiperf_operator.cli.output.progress import Progress
from aiperf_operator.cli.output.sheets import resource_sheet
from aiperf_operator.cli.upload import upload
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.validate.local_files import local_files
from aiperf_operator.validate.manifests import Document
from controller_runtime import Kind, Object, Selection
from controller_runtime.errors import KubernetesError
from controller_runtime.informer import strip_managed_fields
from controller_runtime.meta import key_of, status_of, uid_of

STOP_SECONDS = 150  # a pod's default grace period, and a little


async def run_document(
    cluster: Cluster, document: Document, output: str, *, replace: bool, detach: bool
) -> ExitCode:
    if files := local_files(document):
        namespace = submit.namespace_for(cluster, document.data)
        await upload(Cluster(cluster.client, namespace, cluster.target), files)
    kind, resource = to_create(document)
    return await run(
        cluster, kind, resource, output, replace=replace, detach=detach, credentials=document.credentials
    )


async def run(
    cluster: Cluster,
    kind: Kind,
    resource: Object,
    output: str,
    *,
    replace: bool,
    detach: bool,
    credentials: Mapping[str, str] | None = None,
) -> ExitCode:
    with _signals() as signals:  # from before the creation, so that no signal can leave a run behind
        created = await submit.create(cluster, kind, resource, replace=replace, credentials=credentials)
        namespace, name = key_of(created)
        if detach and signals.empty():
            table = Table(["Kind", "Namespace", "Name"], [[kind.kind, namespace, name]])
            emit(output, strip_managed_fields(created), Sheet(tables=[table]))
            return ExitCode.PASSED
        say(f"Created the {kind.kind} {name} in the namespace {namespace}")
        following = asyncio.create_task(until_ended(cluster, kind, created))
        stopping = asyncio.create_task(_cancel_on_signal(cluster, kind, created, signals))
        done, pending = await asyncio.wait([following, stopping], return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        if following not in done:
            stopping.result()
            raise CommandError(f"{name} is cancelled, and still stopping", ExitCode.CANCELLED)
    ended = following.result()
    status = status_of(ended)
    emit(output, strip_managed_fields(ended), resource_sheet(kind, name, status, ended["spec"], namespace))
    return (
        job_code(status) if kind == AIPERF_JOB else sweep_code(status, await _unlisted_runs(cluster, ended))
    )


async def rerun(cluster: Cluster, reference: str, output: str, *, detach: bool) -> ExitCode:
    kind, earlier = await cluster.find(reference)
    copy, credentials = submit.copy_for_rerun(earlier), secret.read_again(earlier)
    return await run(cluster, kind, copy, output, replace=True, detach=detach, credentials=credentials)


async def cancel(cluster: Cluster, reference: str, *, wait: bool) -> None:
    kind, resource = await cluster.find(reference)
    name = key_of(resource).name
    if has_ended(resource):
        say(f"{name} has already ended: {status_of(resource)['phase']}")
        return
    await submit.cancel(cluster, kind, resource)
    if wait:
        say(f"{name} has ended: {status_of(await until_ended(cluster, kind, resource))['phase']}")
    else:
        say(f"{name} is being cancelled")


async def until_ended(cluster: Cluster, kind: Kind, resource: Object) -> Object:
    with Progress() as progress:
        async with aclosing(versions(cluster.client, kind, resource)) as changes:
            while not has_ended(current := await anext(changes)):
                progress.show(status_of(current))
    return current


async def _cancel_on_signal(
    cluster: Cluster, kind: Kind, resource: Object, signals: asyncio.Queue[int]
) -> None:
    """Returns when the user will wait no longer."""
    await signals.get()
    try:
        await submit.cancel(cluster, kind, resource)
    except KubernetesError as error:
        raise CommandError(f"could not cancel {key_of(resource).name}, which goes on: {error}") from error
    say("Cancelled; waiting for what was measured. Interrupt again to leave now.")
    with suppress(TimeoutError):
        await asyncio.wait_for(signals.get(), STOP_SECONDS)


async def _unlisted_runs(cluster: Cluster, sweep: Object) -> list[Object]:
    status = status_of(sweep)
    if "runsTruncated" not in status or not status.get("failedRuns"):
        return []
    selection = Selection(key_of(sweep).namespace, f"{SWEEP_UID_LABEL}={uid_of(sweep)}")
    return [
        status_of(child) for child in await cluster.client.list(AIPERF_JOB, selection) if has_ended(child)
    ]


@contextmanager
def _signals() -> Iterator[asyncio.Queue[int]]:
    loop, received = asyncio.get_running_loop(), asyncio.Queue[int]()
    numbers, hangup = [signal.SIGINT, signal.SIGTERM], getattr(signal, "SIGHUP", None)
    if hangup and signal.getsignal(hangup) != signal.SIG_IGN:  # nohup has it ignored
        numbers.append(hangup)

    def receive(number: int, _: object) -> None:
        loop.call_soon_threadsafe(received.put_nowait, number)

    before = {number: signal.signal(number, receive) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

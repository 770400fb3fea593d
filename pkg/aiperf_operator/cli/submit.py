"""Creates, replaces and cancels jobs and sweeps."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from aiperf_operator.api import names
from aiperf_operator.cli import secret
from aiperf_operator.cli.connection.cluster import Cluster
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.exit_codes import has_ended
from aiperf_operator.cli.output.display import say
from aiperf_operator.kinds import AIPERF_SWEEP
from controller_runtime import Key, Kind, Object
from controller_runtime.errors import AlreadyExists, ApiError, KubernetesError, TransportError
from controller_runtime.kinds import SECRET
from controller_runtime.meta import annotations_of, controller_of, key_of, labels_of, status_of, uid_of

T = TypeVar("T")

# Tells our resource from another of its name, when the reply to its creation is lost.
SUBMISSION_ANNOTATION = f"{names.GROUP}/submission"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SWEEP_LABELS = (
    names.SWEEP_LABEL,
    names.SWEEP_UID_LABEL,
    names.SWEEP_RUN_EPOCH_LABEL,
    names.VARIATION_INDEX_LABEL,
    names.VARIATION_LABEL,
    names.TRIAL_INDEX_LABEL,
)
WRITE_TRIES = 6
SUFFIX_LENGTH = 5


def is_passing(error: KubernetesError) -> bool:
    """Whether trying again later may help."""
    return isinstance(error, TransportError) or (
        isinstance(error, ApiError) and error.code in (410, 429, 500, 502, 503, 504)
    )


def namespace_for(cluster: Cluster, resource: Object) -> str:
    written = resource["metadata"].get("namespace")
    if written and cluster.target.namespace not in (None, written):
        raise CommandError(
            f"the manifest names the namespace {written}, and -n says {cluster.target.namespace}",
            ExitCode.INVALID,
        )
    return written or cluster.namespace


async def create(
    cluster: Cluster,
    kind: Kind,
    resource: Object,
    *,
    replace: bool = False,
    credentials: Mapping[str, str] | None = None,
) -> Object:
    """With `replace`, it takes the name of one that has ended, as long as that loses no results."""
    client, metadata, submission = cluster.client, dict(resource["metadata"]), secrets.token_hex(8)
    stem = metadata.pop("generateName", "")
    # Named here, not by the apiserver, so that the request is safe to repeat.
    key = Key(namespace_for(cluster, resource), metadata.get("name") or _generated(stem))
    metadata |= key._asdict() | {
        "annotations": annotations_of(resource) | {SUBMISSION_ANNOTATION: submission}
    }
    wanted = {"metadata": metadata, "spec": dict(resource["spec"])}
    holder = await secret.prepare(client, wanted, credentials) if credentials else None
    if earlier := await client.find(kind, key):
        await _make_way(cluster, kind, earlier, wanted, replace)

    async def attempt() -> Object:
        try:
            return await client.create(kind, wanted, strict=True)
        except AlreadyExists:
            found = await client.get(kind, key_of(wanted))
            if annotations_of(found).get(SUBMISSION_ANNOTATION) != submission:
                raise
            return found

    created = await _persistently(attempt)
    if holder:  # second, as only its owner's UID has it deleted in the end; a pod waits for its Secret
        try:
            with suppress(AlreadyExists):  # the reply to an earlier try was lost
                await _persistently(lambda: client.create(SECRET, secret.owned_by(holder, kind, created)))
        except KubernetesError:
            await client.delete(kind, created)
            raise
    return created


def copy_for_rerun(resource: Object) -> Object:
    name = key_of(resource).name
    metadata: Object = {
        "name": name,
        "labels": labels_of(resource),
        "annotations": {
            key: value for key, value in annotations_of(resource).items() if key != _LAST_APPLIED
        },
    }
    if controller_of(resource):  # its name and its place stay its owner's
        labels = {key: value for key, value in labels_of(resource).items() if key not in _SWEEP_LABELS}
        metadata |= {"name": _generated(f"{name}-"), "labels": labels}
    return {
        "metadata": metadata,
        "spec": {key: value for key, value in resource["spec"].items() if key != "cancel"},
    }


async def cancel(cluster: Cluster, kind: Kind, resource: Object) -> None:
    await _persistently(lambda: cluster.client.patch(kind, resource, {"spec": {"cancel": True}}))


async def _make_way(cluster: Cluster, kind: Kind, earlier: Object, wanted: Object, replace: bool) -> None:
    """Deletes `earlier`, or else renames `wanted`."""
    name = key_of(earlier).name
    if not has_ended(earlier):
        raise CommandError(f"the {kind.kind} {name} is still under way; cancel it, or wait for it to end")
    if not replace:
        raise CommandError(
            f"the {kind.kind} {name} has already run; give --replace or --name, or use metadata.generateName"
        )
    beside = wanted["metadata"] | {"name": _generated(f"{name}-")}
    # Nothing is deleted for a successor that would be refused.
    await cluster.client.create(kind, wanted | {"metadata": beside}, dry_run=True, strict=True)
    if not await _is_stored(cluster, kind, earlier):
        say(f"{name} is kept, as the results service does not hold its results")
        wanted["metadata"] = beside
        return
    await cluster.client.delete(kind, earlier)


async def _is_stored(cluster: Cluster, kind: Kind, resource: Object) -> bool:
    status, (namespace, name) = status_of(resource), key_of(resource)
    if not status.get("summary") and not status.get("runs"):
        return True  # nothing was measured
    try:
        async with Results(Cluster(cluster.client, namespace, cluster.target)) as results:
            runs = [run for run in await results.runs_of([kind], name) if run.uid == uid_of(resource)]
    except CommandError:
        return False
    return bool(runs and (status.get("resultsAvailable") if kind == AIPERF_SWEEP else runs[0].verdict))


def _generated(stem: str) -> str:
    suffix = "".join(secrets.choice("bcdfghjklmnpqrstvwxz2456789") for _ in range(SUFFIX_LENGTH))
    return stem[: names.MAX_NAME_LENGTH - SUFFIX_LENGTH] + suffix


async def _persistently(write: Callable[[], Awaitable[T]]) -> T:
    for tries in range(WRITE_TRIES - 1):
        try:
            return await write()
        except KubernetesError as error:
            if not is_passing(error):
                raise
        await asyncio.sleep(0.25 * 2**tries)
    return await write()

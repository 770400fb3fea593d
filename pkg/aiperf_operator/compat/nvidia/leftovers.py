"""Resources that NVIDIA's operator handled before us. None that it started is run again."""

from contextlib import suppress

from aiperf_operator.api.names import NVIDIA_FINALIZER
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP, JOB_SET
from controller_runtime import Client, Key, Kind, Object, Rule, Selection, finalizers
from controller_runtime.errors import NotFound
from controller_runtime.meta import finalizers_of, is_controlled_by, key_of, status_of, uid_of

RBAC = (Rule(AIPERF_JOB, "patch"), Rule(AIPERF_SWEEP, "patch"), Rule(JOB_SET, "get list delete"))

REASON = "StartedByAnotherOperator"
MESSAGE = (
    "NVIDIA's operator started this, and its load is not sent twice; its pods were stopped; "
    "delete it and apply it again to rerun it"
)
STARTED_FIELDS = {"jobSetName", "startTime", "startedAt", "runtimeRef"}


async def was_started_by_nvidia(client: Client, resource: Object) -> bool:
    status = status_of(resource)
    if "specHash" in status:  # in every status that we write
        return False
    if status.get("phase", "Pending") != "Pending" or status.keys() & STARTED_FIELDS:
        return True
    if NVIDIA_FINALIZER not in finalizers_of(resource):
        return False
    # It creates its JobSet before it writes any status.
    namespace, name = key_of(resource)
    jobset = await client.find(JOB_SET, Key(namespace, f"aiperf-{name}"))
    return jobset is not None and is_controlled_by(jobset, uid_of(resource))


async def delete_jobsets(client: Client, resource: Object) -> None:
    """Before the resource says Failed, so that no load goes on under it. Kueue would undo a suspension."""
    with suppress(NotFound):  # JobSet is not installed
        for jobset in await client.list(JOB_SET, Selection(key_of(resource).namespace)):
            if is_controlled_by(jobset, uid_of(resource)):
                await client.delete(JOB_SET, jobset)


async def remove_finalizer(client: Client, kind: Kind, resource: Object) -> None:
    """Nothing else would, and the resource could never be deleted."""
    await finalizers.remove_finalizer(client, kind, resource, NVIDIA_FINALIZER)

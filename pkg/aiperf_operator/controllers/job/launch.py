"""Starts a workload so that its load is sent at most once, wherever the manager is killed.

1. Create the workload suspended.
2. Record its UID in status, under a resourceVersion lock.
3. Release it: create its ConfigMap, and resume it.

Before 2 nothing can have run, so starting over is safe. After 2 no other workload is ever made. Kueue may
resume a workload at any moment, and then the missing ConfigMap holds its pods back until 3.
"""

from contextlib import suppress

from aiperf_operator.api import names
from aiperf_operator.kinds import JOB_SET
from aiperf_operator.workload import observed
from aiperf_operator.workload.render import SUPPORT_KINDS, Rendering, support_name
from controller_runtime import Client, Key, Kind, Object, Rule
from controller_runtime.client import UNTRACKED
from controller_runtime.errors import AlreadyExists
from controller_runtime.kinds import CONFIG_MAP, JOB
from controller_runtime.meta import is_deleting, key_of, labels_of

RBAC = (
    *(Rule(kind, "create get patch delete") for kind in (JOB, JOB_SET)),
    *(Rule(kind, "create delete") for kind in SUPPORT_KINDS),
)


class NameTaken(Exception):
    pass


async def create(client: Client, kind: Kind, wanted: Object) -> Object:
    """Step 1. Returns the workload, which may be from an earlier go."""
    with suppress(AlreadyExists):
        return await client.create(kind, wanted, strict=True)  # so that a typo in podTemplate is refused
    existing = await client.get(kind, key_of(wanted))
    theirs, ours = labels_of(existing), labels_of(wanted)
    is_current = observed.spec_hash(existing) == observed.spec_hash(wanted) or observed.is_released(existing)
    if theirs.get(names.JOB_UID_LABEL) == ours[names.JOB_UID_LABEL] and is_current:
        return existing
    is_namesake = theirs.get(names.JOB_ID_LABEL) == ours[names.JOB_ID_LABEL] and names.JOB_UID_LABEL in theirs
    if is_namesake and not is_deleting(existing):  # its job was deleted, and the garbage collector is late
        await client.delete(kind, existing)
        with suppress(AlreadyExists):
            return await client.create(kind, wanted, strict=True)
    name = key_of(wanted).name
    raise NameTaken(f"a {kind.kind} named {name} exists and is not this job's; delete it, or rename the job")


async def release(client: Client, kind: Kind, workload: Object, rendering: Rendering) -> Object:
    """Step 3. Of a workload in a queue, `suspend` is Kueue's alone."""
    for support_kind, support in reversed(rendering.support):  # the ConfigMap last: with it, pods start
        with suppress(AlreadyExists):  # its name is unique to this resource and spec
            await client.create_unread(support_kind, support)
    # Nobody applies to a workload, and tracking its fields nearly doubles the cost of each write.
    metadata = {"annotations": {names.RELEASED_ANNOTATION: "true"}, "managedFields": UNTRACKED}
    resume = {} if observed.is_queued(workload) else {"spec": {"suspend": False}}
    return await client.patch(kind, workload, {"metadata": metadata, **resume})


async def delete_support(client: Client, job_uid: str, workload: Key, spec_hash: str, one_pod: bool) -> None:
    metadata = {"namespace": workload.namespace, "name": support_name(job_uid, workload.name, spec_hash)}
    for kind in (CONFIG_MAP,) if one_pod else SUPPORT_KINDS:
        await client.delete(kind, {"metadata": metadata})

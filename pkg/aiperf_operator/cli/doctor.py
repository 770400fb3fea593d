"""Says why a job is stuck, and whether the cluster is ready for one. It changes nothing."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from typing import Literal

from aiperf_operator.api import names
from aiperf_operator.cli.connection.cluster import KINDS, Cluster, checked_name
from aiperf_operator.cli.connection.credentials import read_public
from aiperf_operator.cli.connection.results import Broken, Results
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.exit_codes import has_ended
from aiperf_operator.cli.output.display import Sheet, Table, emit
from aiperf_operator.cli.output.progress import counts, obstacle, stage
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.store.record import nearly_full
from controller_runtime import Key, Kind, Object, Selection
from controller_runtime.errors import Forbidden, NotFound
from controller_runtime.kinds import CORE_EVENT, LEASE, POD
from controller_runtime.meta import key_of, parse_time, status_of, uid_of

ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")
QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
LEASE_NAME = f"{names.MANAGER_NAME}-leader"
# Far longer than a Lease or a first reconcile, since this machine's clock may differ from the cluster's.
SILENT_SECONDS = 90
LOW_ROOM_BYTES = 2**30
MOST_EVENTS = 5
_RUN_VERBS = ("create", "get", "list", "watch", "patch")


@dataclass(frozen=True)
class Check:
    subject: str
    state: Literal["ok", "warning", "problem", "unknown"]
    detail: str


async def diagnose(cluster: Cluster, reference: str | None, output: str) -> ExitCode:
    if reference:
        kind, resource = await cluster.find(reference)
        checks = [check async for check in _resource(cluster, kind, resource)]
        if not has_ended(resource):
            checks.append(await _manager(cluster))
    else:
        checks = [check async for check in _cluster(cluster)]
    table = Table(["Check", "State", "Detail"], [[each.subject, each.state, each.detail] for each in checks])
    emit(output, {"checks": [asdict(check) for check in checks]}, Sheet(tables=[table]))
    return ExitCode.FAILED if any(check.state == "problem" for check in checks) else ExitCode.PASSED


async def _cluster(cluster: Cluster) -> AsyncIterator[Check]:
    client = cluster.client
    version = await client.request("GET", "/version")
    yield Check("cluster", "ok", f"Kubernetes {version['gitVersion']} at {client.config.url}")
    try:
        served = {
            each["name"] for each in (await client.request("GET", f"/apis/{names.API_VERSION}"))["resources"]
        }
    except NotFound:
        served = set()
    if missing := [kind.kind for kind in KINDS if kind.plural not in served]:
        yield Check("kinds", "problem", f"the cluster has no {' or '.join(missing)}; install aiperf-operator")
        return
    yield Check("kinds", "ok", "AIPerfJob and AIPerfSweep are installed")
    for check in await asyncio.gather(_manager(cluster), _rights(cluster), _results(cluster)):
        yield check
    async for check in _quotas(cluster):
        yield check


async def _manager(cluster: Cluster) -> Check:
    namespace = checked_name(cluster.target.operator_namespace)
    try:
        lease = (await read_public(cluster, lambda client: client.get(LEASE, Key(namespace, LEASE_NAME))))[
            "spec"
        ]
    except (Forbidden, NotFound):
        cause = (
            f"no Lease {LEASE_NAME} is to be seen in {namespace}; if it runs elsewhere, "
            "give --operator-namespace"
        )
        return Check("manager", "unknown", cause)
    silence = time.time() - parse_time(lease["renewTime"]) if lease.get("renewTime") else 0
    if not lease.get("holderIdentity") or silence > SILENT_SECONDS:
        return Check("manager", "problem", f"no manager is at work; look at the pods in {namespace}")
    return Check("manager", "ok", "it holds its Lease")


async def _rights(cluster: Cluster) -> Check:
    async def lacking(verb: str, kind: Kind, subresource: str = "") -> str:
        wanted = {"namespace": cluster.namespace, "verb": verb, "group": kind.group, "resource": kind.plural}
        spec = {"resourceAttributes": wanted | {"subresource": subresource}}
        allowed = status_of(await cluster.client.create(ACCESS_REVIEW, {"spec": spec}))["allowed"]
        return "" if allowed else f"{verb} {kind.plural}/{subresource}".rstrip("/")

    answers = await asyncio.gather(
        *(lacking(verb, kind) for kind in (AIPERF_JOB, AIPERF_SWEEP) for verb in _RUN_VERBS),
        lacking("list", POD),
        lacking("get", POD, "log"),
    )
    if not any(answers):
        return Check("rights", "ok", f"you may run jobs and sweeps in {cluster.namespace}")
    detail = f"in {cluster.namespace} you may not {', '.join(filter(None, answers))}"
    return Check("rights", "problem" if any(answers[: len(_RUN_VERBS)]) else "warning", detail)


async def _results(cluster: Cluster) -> Check:
    try:
        async with Results(cluster) as results:
            store = await results.json("/api/v1/store")
            await results.runs("aiperfjobs", "doctor")  # any name shows whether it accepts this user
    except Broken as error:
        return Check("results", "problem", f"no job will start: {error}")
    except CommandError as error:  # an installation may have none
        return Check("results", "warning", str(error))
    if not (room := store["roomBytes"]):
        return Check("results", "problem", "no job will start: the store is full; enlarge its volume")
    if warning := nearly_full(store.get("usedShare")):
        return Check("results", "warning", f"you may read results; {warning}")
    state: Literal["ok", "warning"] = "ok" if room >= LOW_ROOM_BYTES else "warning"
    return Check("results", state, f"you may read results; a run may store {room / 2**30:.1f} GiB")


async def _quotas(cluster: Cluster) -> AsyncIterator[Check]:
    for quota in await _list_if_allowed(cluster, QUOTA, Selection(cluster.namespace)):
        hard, used = (status_of(quota).get(side, {}) for side in ("hard", "used"))
        shares = ", ".join(
            f"{resource} {used.get(resource, 0)} of {limit}" for resource, limit in hard.items()
        )
        full = (
            any(used.get(resource) == limit != "0" for resource, limit in hard.items())
            or hard.get("pods") == "0"
        )
        yield Check(f"quota/{key_of(quota).name}", "warning" if full else "ok", f"used: {shares}")


async def _resource(cluster: Cluster, kind: Kind, resource: Object) -> AsyncIterator[Check]:
    status, name = status_of(resource), key_of(resource).name
    subject = f"{'job' if kind == AIPERF_JOB else 'sweep'}/{name}"
    age = time.time() - parse_time(resource["metadata"]["creationTimestamp"])
    if not status:
        detail = (
            f"no manager has taken it up in {age:.0f} s; check that one runs and watches {cluster.namespace}"
        )
        yield Check(subject, "problem" if age > SILENT_SECONDS else "warning", detail)
    elif status.get("error"):
        yield Check(subject, "problem", f"{status['phase']} ({status.get('reason')}): {status['error']}")
    elif obstacle(status) and not has_ended(resource):
        yield Check(subject, "problem", stage(status))
    elif status.get("phase") == "Queued":
        queue = resource["spec"].get("scheduling", {}).get("queueName", "")
        detail = (
            f"Kueue has not admitted it to the queue {queue}; "
            f"see `kubectl describe workloads -n {cluster.namespace}`"
        )
        yield Check(subject, "warning", detail)
    else:
        yield Check(subject, "ok", ": ".join(filter(None, (stage(status), counts(status)))))
    for finding in status.get("validity", ()):
        yield Check(subject, "warning", f"{finding.get('reason')}: {finding.get('message')}")
    if unstored := status.get("uploadError") or status.get("aggregation", {}).get("error"):
        yield Check(subject, "warning", unstored)
    if kind == AIPERF_JOB:
        async for check in _warning_events(cluster, resource):
            yield check
    elif not has_ended(resource):
        selection = Selection(cluster.namespace, f"{names.SWEEP_UID_LABEL}={uid_of(resource)}")
        for child in await _list_if_allowed(cluster, AIPERF_JOB, selection):
            if not has_ended(child):
                async for check in _resource(cluster, AIPERF_JOB, child):
                    yield check


async def _warning_events(cluster: Cluster, job: Object) -> AsyncIterator[Check]:
    """Of its workload and its pods. The job's own repeat its status."""
    pods, events = await asyncio.gather(
        _list_if_allowed(cluster, POD, Selection(cluster.namespace, f"{names.JOB_UID_LABEL}={uid_of(job)}")),
        _list_if_allowed(cluster, CORE_EVENT, Selection(cluster.namespace, fields="type=Warning")),
    )
    uids = {*map(uid_of, pods), status_of(job).get("workload", {}).get("uid", "")}
    ours = [event for event in events if event["involvedObject"].get("uid") in uids]
    ours.sort(key=lambda event: event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
    for event in ours[-MOST_EVENTS:]:
        about = event["involvedObject"]
        yield Check(
            f"{about['kind']} {about['name']}", "warning", f"{event.get('reason')}: {event.get('message')}"
        )


async def _list_if_allowed(cluster: Cluster, kind: Kind, selection: Selection) -> list[Object]:
    try:
        return await cluster.client.list(kind, selection)
    except Forbidden:
        return []

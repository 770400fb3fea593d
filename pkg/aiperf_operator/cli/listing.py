"""Lists jobs and sweeps: those in the cluster, or the runs that the results service holds."""

import time
from typing import Any

from aiperf_operator.api.metrics import figure
from aiperf_operator.cli.connection.cluster import KINDS, Cluster, of_each_kind, parse_reference
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.output.display import Sheet, Table, emit, say
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.store.record import RunEntry
from controller_runtime import Kind, Object, Selection
from controller_runtime.informer import strip_managed_fields
from controller_runtime.meta import format_time, key_of, parse_time, status_of

_FIGURES = {
    "QPS": ("request_throughput", "avg"),
    "TPS": ("output_token_throughput", "avg"),
    "TTFT p50": ("time_to_first_token", "p50"),
    "ITL p50": ("inter_token_latency", "p50"),
    "E2E p50": ("request_latency", "p50"),
}
_RESULT_COLUMNS = ("Phase", "Reason", *_FIGURES, "Validity")


async def list_live(
    cluster: Cluster, reference: str | None, selector: str, output: str, *, everywhere: bool
) -> None:
    kinds, name = parse_reference(reference) if reference else (KINDS, "")
    selection = Selection("" if everywhere else cluster.namespace, selector, name and f"metadata.name={name}")
    listed = await of_each_kind(kinds, lambda kind: cluster.client.list(kind, selection))
    found = [(kind, obj) for kind, objects in listed.items() for obj in objects]
    found.sort(key=lambda each: each[1]["metadata"]["creationTimestamp"])
    skip = 0 if everywhere else 1
    columns = [
        "Namespace",
        "Name",
        "Done",
        "Total",
        *_RESULT_COLUMNS,
        "Created" if output == "csv" else "Age",
    ]
    table = Table(columns[skip:], [_live_row(kind, obj, output)[skip:] for kind, obj in found])
    if not found:
        say("No jobs or sweeps" + ("" if everywhere else f" in the namespace {cluster.namespace}"))
    items = [strip_managed_fields(obj) for _, obj in found]
    emit(output, {"apiVersion": "v1", "kind": "List", "items": items}, Sheet(tables=[table]))


async def list_stored(cluster: Cluster, reference: str | None, output: str) -> None:
    async with Results(cluster) as results:
        runs = await results.runs_of(*(parse_reference(reference) if reference else (KINDS, "")))
    runs.sort(key=lambda run: run.created_at)
    if not runs:
        say(f"No stored runs in the namespace {cluster.namespace}")
    table = Table(["Run", *_RESULT_COLUMNS, "Started", "Expires"], [_stored_row(run) for run in runs])
    emit(output, {"runs": [run.model_dump() for run in runs]}, Sheet(tables=[table]))


def stored_status(run: RunEntry) -> Object:
    """What the job's status said, as far as the store knows it."""
    status: Object = {"phase": "Running", "summary": run.summary, "partial": run.partial}
    if run.verdict:
        status |= run.verdict.model_dump()
        status["error"] = status["message"] if status["phase"] == "Failed" else ""
    elif run.committed_at:
        status["phase"] = "Stored"  # a sweep, or a job whose verdict is on its way
    return status


def _live_row(kind: Kind, resource: Object, output: str) -> list[Any]:
    status, (namespace, name) = status_of(resource), key_of(resource)
    counts = (
        ("requestsCompleted", "requestsTotal") if kind == AIPERF_JOB else ("completedRuns", "maxTotalRuns")
    )
    created = resource["metadata"]["creationTimestamp"]
    when = created if output == "csv" else _age(time.time() - parse_time(created))
    return [namespace, _reference(kind.plural, name), *map(status.get, counts), *_result_cells(status), when]


def _stored_row(run: RunEntry) -> list[Any]:
    return [
        f"{_reference(run.plural, run.name)}@{run.run_id[:8]}",
        *_result_cells(stored_status(run)),
        format_time(run.created_at),
        run.expires_at and format_time(run.expires_at),
    ]


def _result_cells(status: Object) -> list[Any]:
    summary, phase = status.get("summary") or status.get("liveSummary", {}), status.get("phase", "Pending")
    reason = status.get("reason") or status.get("startupIssue", {}).get("reason")
    findings = [each.get("reason", "") for each in status.get("validity", ())]
    for variation in status.get("aggregate", {}).get("confidence", {}).get("variations", ()):
        findings += variation.get("validity", ())
    return [
        phase,
        None if reason == phase else reason,
        *(figure(summary, *each) for each in _FIGURES.values()),
        ",".join(["Partial"] * bool(status.get("partial")) + list(dict.fromkeys(findings))),
    ]


def _reference(plural: str, name: str) -> str:
    return f"{'job' if plural == AIPERF_JOB.plural else 'sweep'}/{name}"


def _age(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"

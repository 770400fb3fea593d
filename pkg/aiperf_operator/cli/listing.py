"""Lists jobs and sweeps: those in the cluster, or the runs that the results service holds."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from aiperf_operator.cli.connection.cluster import KINDS, Cluster, of_each_kind, parse_reference
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.output.display import Sheet, Table, emit, say
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.model.aggregate import Aggregate
from aiperf_operator.model.run import Run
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
    when = "Created" if output == "csv" else "Age"
    columns = ["Namespace", "Name", "Done", "Total", *_RESULT_COLUMNS, when]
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


def stored_run(entry: RunEntry) -> Run:
    """`Stored` is a sweep that is under way, or a job whose verdict is."""
    return replace(entry.run(), phase="Stored") if entry.committed_at and not entry.verdict else entry.run()


def _live_row(kind: Kind, resource: Object, output: str) -> list[Any]:
    status, (namespace, name) = status_of(resource), key_of(resource)
    run, aggregate = Run.from_status(status), Aggregate.from_status(status)
    run = replace(run, reason=run.reason or status.get("startupIssue", {}).get("reason", ""))
    if kind == AIPERF_JOB:
        about = [f"job/{name}", status.get("requestsCompleted"), status.get("requestsTotal")]
    else:
        about = [f"sweep/{name}", status.get("completedRuns"), status.get("maxTotalRuns")]
    of_trials = [reason for each in aggregate.variations for reason in each.validity] if aggregate else []
    created = resource["metadata"]["creationTimestamp"]
    when = created if output == "csv" else _age(time.time() - parse_time(created))
    return [namespace, *about, *_result_cells(run, of_trials), when]


def _stored_row(entry: RunEntry) -> list[Any]:
    times = format_time(entry.created_at), entry.expires_at and format_time(entry.expires_at)
    return [f"{entry.kind}/{entry.name}@{entry.run_id[:8]}", *_result_cells(stored_run(entry)), *times]


def _result_cells(run: Run, more_findings: Iterable[str] = ()) -> list[Any]:
    marks = ["Partial"] if run.partial else []
    marks += dict.fromkeys([*(each.reason for each in run.findings), *more_findings])
    figures = (run.value(*each) for each in _FIGURES.values())
    return [run.phase, None if run.reason == run.phase else run.reason, *figures, ",".join(marks)]


def _age(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"

"""The overview and the history."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat

from aiohttp import web

from aiperf_operator.api import names
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.model.aggregate import Aggregate
from aiperf_operator.model.run import Run
from aiperf_operator.report import words
from aiperf_operator.report.listing import Paging, Row, history_view, overview
from aiperf_operator.report.page import View
from aiperf_operator.report.sweep import UNDER_WAY
from aiperf_operator.service.access import Access
from aiperf_operator.service.dashboard import params
from aiperf_operator.service.job_sync import slim_metadata
from aiperf_operator.store.record import RunEntry
from aiperf_operator.store.runs import RunStore
from controller_runtime import Object, Store
from controller_runtime.meta import labels_of, parse_time, pick, status_of, uid_of

PAGE_ROWS = 50
HISTORY_ROWS = 100
MAX_SEARCH_WORDS = 10
_SWEEP_FIELDS = ("phase", "reason", "error", "completedRuns", "failedRuns", "maxTotalRuns")


def slim_sweep(sweep: Object) -> Object:
    status = status_of(sweep)
    aggregate = Aggregate.from_status(status)
    winner = {"winner": words.short_label(aggregate.best)} if aggregate and aggregate.best else {}
    return {"metadata": slim_metadata(sweep), "status": pick(status, *_SWEEP_FIELDS) | winner}


def live_row(kind: str, resource: Object) -> Row:
    """From a job's or a sweep's status alone."""
    metadata, status = resource["metadata"], status_of(resource)
    run, issue = Run.from_status(status, metadata["name"]), status.get("startupIssue", {})
    ended = not is_live(kind, run.phase)
    waits_for = "" if ended else issue.get("message") or status.get("waitingFor", "")
    run = replace(
        run,
        namespace=metadata["namespace"],
        reason=run.reason or issue.get("reason", "Waiting"),
        message=run.message or waits_for,
        labels=labels_of(resource),
        started_at=parse_time(metadata["creationTimestamp"]),
    )
    if kind == "sweep":
        progress = status.get("completedRuns", 0) + status.get("failedRuns", 0), status.get("maxTotalRuns")
        detail = f"{'winner' if ended else 'best so far'}: {status['winner']}" if "winner" in status else ""
    else:
        progress = status.get("requestsCompleted", 0), status.get("requestsTotal")
        detail = "" if ended else run.message
    return Row(kind, run, progress if run.phase == "Running" else None, words.setting(detail, 120))


def is_live(kind: str, phase: str) -> bool:
    return phase in UNDER_WAY if kind == "sweep" else phase not in TERMINAL_PHASES


class Lists:
    def __init__(self, access: Access, store: RunStore, jobs: Store, sweeps: Store) -> None:
        self._access, self._store = access, store
        self._resources = {"job": jobs, "sweep": sweeps}

    async def overview(self, request: web.Request) -> View:
        chosen, wanted_page = params.name(request, "namespace", required=False), params.page_number(request)
        entries = list(self._store.entries())
        resources = [(kind, each) for kind, store in self._resources.items() for each in store.all()]
        known = {each.namespace for each in entries} | {
            each["metadata"]["namespace"] for _, each in resources
        }
        allowed = await self._listable(request, known, chosen)
        visible = {each for each in allowed if chosen in ("", each[0])}
        matches = _search(request.query.get("q", ""), request.query.get("show", ""))
        live, past = await asyncio.to_thread(_select, entries, resources, visible, matches)
        paging = Paging.of(wanted_page, PAGE_ROWS, len(past))
        rows = [each if isinstance(each, Row) else _stored_row(each) for each in past[paging.rows]]
        namespaces = sorted({namespace for namespace, _ in allowed})
        return overview(live[:PAGE_ROWS], len(live), rows, paging, namespaces, chosen)

    async def history(self, request: web.Request) -> View:
        """The runs with one name, or with one label, as those of a nightly job with `generateName` have."""
        namespace, label = params.name(request, "namespace"), request.query.get("label", "")
        if label:
            await self._access.require(request, "list", "aiperfjobs", namespace)
            subject, (key, _, value) = label, label.partition("=")
            stored = self._store.runs_in(namespace, "aiperfjobs")
            entries = [each for each in reversed(stored) if each.labels.get(key) == value]
        else:
            subject = params.name(request, "name")
            await self._access.require(request, "get", "aiperfjobs", namespace, subject)
            entries = self._store.runs_of(namespace, "aiperfjobs", subject)[::-1]
        if not entries:
            raise web.HTTPNotFound(text=f"no run of {subject} is stored in the namespace {namespace}")
        paging = Paging.of(params.page_number(request), HISTORY_ROWS, len(entries))
        records = await map_concurrently(self._store.record, [each.key for each in entries[paging.rows]])
        runs = [record.run() for record in records]
        return await asyncio.to_thread(history_view, namespace, subject, runs, paging)

    async def _listable(self, request: web.Request, known: set[str], chosen: str) -> set[tuple[str, str]]:
        """The namespaces and kinds that the user may list. Refuses one who may list nothing in `chosen`."""
        refusals = {}

        async def may(kind: str, namespace: str) -> bool:
            try:
                await self._access.require(request, "list", params.PLURALS[kind], namespace)
            except web.HTTPForbidden as refusal:
                refusals[namespace] = refusal
                return False
            return True

        namespaces = sorted((known | {chosen}) - {""})
        allowed = set()
        for kind in params.PLURALS:
            everywhere = await may(kind, "")
            answers = repeat(True) if everywhere else await map_concurrently(partial(may, kind), namespaces)
            allowed |= {(each, kind) for each, answer in zip(namespaces, answers, strict=False) if answer}
        if chosen and not any(namespace == chosen for namespace, _ in allowed):
            raise refusals[chosen]
        return allowed


def _stored_row(entry: RunEntry) -> Row:
    """A sweep that has no verdict is listed from its resource for as long as that exists."""
    deleted = entry.kind == "sweep" and entry.verdict is None
    return Row(entry.kind, replace(entry.run(), phase="Deleted") if deleted else entry.run())


Matches = Callable[[str, str, str, dict[str, str]], bool]  # kind, name, status, labels


def _search(text: str, show: str) -> Matches:
    """Every word must match. A sweep's jobs are left to its own page, unless they are searched for."""
    terms = text.split()[:MAX_SEARCH_WORDS]
    labels_wanted = [term.partition("=")[::2] for term in terms if "=" in term]
    parts = [term.lower() for term in terms if "=" not in term]

    def matches(kind: str, name: str, status: str, labels: dict[str, str]) -> bool:
        if show in params.PLURALS and kind != show:
            return False
        if not terms:
            return show == "all" or names.SWEEP_LABEL not in labels
        searched = f"{name} {status}".lower()
        return all(part in searched for part in parts) and all(labels.get(k) == v for k, v in labels_wanted)

    return matches


def _select(
    entries: list[RunEntry],
    resources: list[tuple[str, Object]],
    visible: set[tuple[str, str]],
    matches: Matches,
) -> tuple[list[Row], list[Row | RunEntry]]:
    """What is live and what is past, newest first. Entries become rows only once they are on the page."""
    judged = {entry.uid for entry in entries if entry.verdict}
    stored = {entry.uid: entry.run_id for entry in entries}
    live: list[Row] = []
    past: list[Row | RunEntry] = []
    shown = set()
    for kind, resource in resources:
        uid, status = uid_of(resource), status_of(resource)
        under_way = is_live(kind, status.get("phase", "Pending"))
        if (resource["metadata"]["namespace"], kind) not in visible or (uid in judged and not under_way):
            continue
        shown.add(uid)
        row = live_row(kind, resource)
        if matches(kind, row.run.name, f"{row.run.phase} {row.run.reason}", row.run.labels):
            if under_way:
                live.append(row)
            else:
                past.append(replace(row, run=replace(row.run, run_id=stored.get(uid, ""))))
    for entry in entries:
        kind, verdict = entry.kind, entry.verdict
        if (entry.namespace, kind) in visible and (verdict or entry.uid not in shown):
            words_of_status = f"{verdict.phase} {verdict.reason}" if verdict else ""
            if matches(kind, entry.name, words_of_status, entry.labels):
                past.append(entry)
    return sorted(live, key=_started, reverse=True), sorted(past, key=_started, reverse=True)


def _started(found: Row | RunEntry) -> float:
    return (found.run.started_at or 0) if isinstance(found, Row) else found.created_at

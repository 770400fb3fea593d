"""The overview and the history."""

import asyncio
from dataclasses import replace
from functools import partial
from itertools import repeat

from aiohttp import web

from aiperf_operator.api import names
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.model.run import Run
from aiperf_operator.report.answer import sweep_answer_in_status
from aiperf_operator.report.listing import Paging, Row, history_view, overview
from aiperf_operator.report.page import View
from aiperf_operator.report.sweep import UNDER_WAY
from aiperf_operator.service.access import Access
from aiperf_operator.service.dashboard import params
from aiperf_operator.service.dashboard.answers import SweepAnswers
from aiperf_operator.service.job_sync import slim_metadata
from aiperf_operator.store.index import Hit
from aiperf_operator.store.query import Query
from aiperf_operator.store.record import RunEntry
from aiperf_operator.store.runs import RunStore
from controller_runtime import Object, Store
from controller_runtime.meta import key_of, labels_of, parse_time, pick, status_of, uid_of

PAGE_ROWS = 50
HISTORY_ROWS = 100
MAX_SEARCH_WORDS = 10
_SWEEP_FIELDS = ("phase", "reason", "error", "completedRuns", "failedRuns", "maxTotalRuns")


def slim_sweep(sweep: Object) -> Object:
    status = status_of(sweep)
    answer = sweep_answer_in_status(sweep.get("spec") or {}, status).headline
    return {"metadata": slim_metadata(sweep), "status": pick(status, *_SWEEP_FIELDS), "answer": answer}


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
    else:
        progress = status.get("requestsCompleted", 0), status.get("requestsTotal")
    return Row(kind, run, progress if run.phase == "Running" else None, answer=resource.get("answer", ""))


def is_live(kind: str, phase: str) -> bool:
    return phase in UNDER_WAY if kind == "sweep" else phase not in TERMINAL_PHASES


class Lists:
    def __init__(self, access: Access, store: RunStore, jobs: Store, sweeps: Store) -> None:
        self._access, self._store = access, store
        self._resources = {"job": jobs, "sweep": sweeps}
        self._answers = SweepAnswers(store)

    async def overview(self, request: web.Request) -> View:
        chosen, wanted_page = params.name(request, "namespace", required=False), params.page_number(request)
        resources = [(kind, each) for kind, store in self._resources.items() for each in store.all()]
        known = {namespace for namespace, _ in self._store.scopes()} | {
            each["metadata"]["namespace"] for _, each in resources
        }
        allowed = await self._listable(request, known, chosen)
        show = request.query.get("show", "")
        kinds = [show] if show in params.PLURALS else params.PLURALS
        visible = {(space, kind) for space, kind in allowed if chosen in ("", space) and kind in kinds}
        resources = [(kind, each) for kind, each in resources if (key_of(each).namespace, kind) in visible]
        query = _search(request.query.get("q", ""), show, visible)
        stored = await self._store.last_runs(uid_of(each) for _, each in resources)
        live, unstored, shown = await asyncio.to_thread(_select, resources, stored, query)
        query = replace(query, unless_judged=shown)
        paging = Paging.of(wanted_page, PAGE_ROWS, len(unstored) + await self._store.count(query))
        rows = await self._past(query, unstored, paging.rows)
        namespaces = sorted({namespace for namespace, _ in allowed})
        return overview(live[:PAGE_ROWS], len(live), rows, paging, namespaces, chosen)

    async def history(self, request: web.Request) -> View:
        """The runs with one name, or with one label, as those of a nightly job with `generateName` have."""
        namespace, label = params.name(request, "namespace"), request.query.get("label", "")
        if label:
            await self._access.require(request, "list", "aiperfjobs", namespace)
            subject, (key, _, value) = label, label.partition("=")
            query = Query.of(namespace, "aiperfjobs", labels={key: value})
        else:
            subject = params.name(request, "name")
            await self._access.require(request, "get", "aiperfjobs", namespace, subject)
            query = Query.of(namespace, "aiperfjobs", name=subject)
        paging = Paging.of(params.page_number(request), HISTORY_ROWS, await self._store.count(query))
        entries = await self._store.search(query, HISTORY_ROWS, paging.rows.start)
        records = await map_concurrently(self._store.record, [each.key for each in entries])
        runs = [record.run() for record in records]
        accepted = {each.run_id: each.accepted.note for each in records if each.accepted}
        return await asyncio.to_thread(history_view, namespace, subject, runs, paging, accepted)

    async def _past(self, query: Query, unstored: list[Row], page: slice) -> list[Row]:
        """One page of the stored runs and of the resources that ended with none, newest first."""
        skipped = max(page.start - len(unstored), 0)  # these come before the page, wherever the others fall
        hits = await self._store.hits(query, page.stop - skipped, skipped)
        both: list[Row | Hit] = [*unstored, *hits]
        on_page = sorted(both, key=_started, reverse=True)[page.start - skipped : page.stop - skipped]
        rows = [each for each in on_page if isinstance(each, Row)]
        async for entries in self._store.entries([each for each in on_page if isinstance(each, Hit)]):
            answers = await self._answers.of(entries)
            rows += (_stored_row(each, answers.get(each.key, "")) for each in entries)
        return sorted(rows, key=_started, reverse=True)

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


def _stored_row(entry: RunEntry, answer: str) -> Row:
    """A sweep that has no verdict is listed from its resource for as long as that exists."""
    deleted = entry.kind == "sweep" and entry.verdict is None
    return Row(entry.kind, replace(entry.run(), phase="Deleted") if deleted else entry.run(), answer=answer)


def _search(text: str, show: str, visible: set[tuple[str, str]]) -> Query:
    """Every word must match. A sweep's jobs are left to its own page, unless they are searched for."""
    terms = text.split()[:MAX_SEARCH_WORDS]
    return Query(
        [(namespace, params.PLURALS[kind]) for namespace, kind in visible],
        labels=dict(term.partition("=")[::2] for term in terms if "=" in term),
        words=[term for term in terms if "=" not in term],
        without_label="" if terms or show == "all" else names.SWEEP_LABEL,
    )


def _fits(run: Run, query: Query) -> bool:
    searched = f"{run.name} {run.phase} {run.reason}".lower()
    return (
        all(word.lower() in searched for word in query.words)
        and query.labels.items() <= run.labels.items()
        and query.without_label not in run.labels
    )


def _select(
    resources: list[tuple[str, Object]], stored: dict[str, tuple[str, bool]], query: Query
) -> tuple[list[Row], list[Row], set[str]]:
    """The resources that are live, those that ended with no stored verdict, and the UIDs of all of them."""
    live, past, shown = [], [], set()
    for kind, resource in resources:
        run_id, judged = stored.get(uid_of(resource), ("", False))
        under_way = is_live(kind, status_of(resource).get("phase", "Pending"))
        if judged and not under_way:
            continue
        shown.add(uid_of(resource))
        row = live_row(kind, resource)
        if _fits(row.run, query):
            if under_way:
                live.append(row)
            else:
                past.append(replace(row, run=replace(row.run, run_id=run_id)))
    return sorted(live, key=_started, reverse=True), past, shown


def _started(found: Row | Hit) -> float:
    return (found.run.started_at or 0) if isinstance(found, Row) else found.created_at

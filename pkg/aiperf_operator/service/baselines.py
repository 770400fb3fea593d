"""Finds the runs that a gate names, and serves them as it needs them."""

import asyncio
import re
import statistics
import time
from contextlib import suppress
from dataclasses import replace

import orjson
from aiohttp import web
from pydantic import TypeAdapter

from aiperf_operator.analysis.gate.refusals import disqualification, incomparable
from aiperf_operator.analysis.gate.samples import (
    StretchesOfRecords,
    every_figure,
    job_samples,
    measurement,
    seen_through,
    sweep_measurement,
)
from aiperf_operator.analysis.gate.verdict import REGRESSION
from aiperf_operator.api.baseline import Measurement, PastRun, Window
from aiperf_operator.model.run import Run
from aiperf_operator.service.access import NAME, Access
from aiperf_operator.service.reads import find_run
from aiperf_operator.store.query import Query
from aiperf_operator.store.record import AGGREGATE, Acceptance, RunEntry, RunRecord, Selector
from aiperf_operator.store.runs import RunStore
from aiperf_runner.measure.figures import Figure, Figures
from aiperf_runner.plan import STRETCHES_FILE

FIGURE = re.compile(r".+\.(avg|p50|p90|p95|p99)")
_WINDOW = TypeAdapter[Window | None](Window | None)
_PAST = TypeAdapter(list[PastRun])
# How much of a series a gate sees: up to its last pass, and since.
RUNS_BEFORE, RUNS_SINCE = 60, 30
MAX_NOTE = 500


class Baselines:
    def __init__(self, access: Access, store: RunStore) -> None:
        self._access = access
        self._store = store

    def routes(self) -> list[web.RouteDef]:
        kind = f"/api/v1/namespaces/{{namespace:{NAME}}}/{{plural:aiperfjobs|aiperfsweeps}}"
        return [
            web.get(f"{kind}/_baseline", self._baseline),
            web.get(f"{kind}/_series", self._series),
            web.post(f"{kind}/{{name:{NAME}}}/runs/{{run}}/accept", self._accept),
            web.get(f"{kind}/{{name:{NAME}}}/runs/{{run}}/measurement", self._run),
        ]

    async def _baseline(self, request: web.Request) -> web.Response:
        """Answers `null` if no run fits."""
        good = await self._store.search(await self._selected(request), 1)
        if not good:
            return web.json_response(None)
        return await self._reply(request, await self._store.record(good[0].key))

    async def _series(self, request: web.Request) -> web.Response:
        """The recent runs that can be compared with the baseline, oldest first."""
        selected = await self._selected(request)
        if not (good := await self._store.search(selected, 1)):
            return web.json_response([])
        figures, window = _asked_for(request)
        baseline = await self._measure(await self._store.record(good[0].key), figures, window)
        # However long an alarm has stood, the runs from before it remain.
        before = await self._store.search(
            replace(selected, passed=None, before=good[0].created_at), RUNS_BEFORE
        )
        latest = await self._store.search(replace(selected, passed=None), RUNS_SINCE)
        since = [run for run in latest if run.created_at > good[0].created_at]
        past = []
        # However long an alarm has stood, the runs from before it remain.
        for run in (run for run in reversed([*since, *good, *before]) if run.in_series):
            with suppress(FileNotFoundError):  # deleted meanwhile
                record = await self._store.record(run.key)
                found = await self._measure(record, figures, baseline.window, stretches=False)
                if found.window == baseline.window and not incomparable(baseline, found, figures):
                    past.append(_past_run(run, found))
        return web.Response(body=_PAST.dump_json(past, by_alias=True), content_type="application/json")

    async def _accept(self, request: web.Request) -> web.Response:
        record = await find_run(request, self._access, self._store, "patch")
        if not record.in_series:
            cause = "only a whole run that passed, or that failed by its gate alone, can be the new normal"
            raise web.HTTPConflict(text=cause)
        if invalid := disqualification(await self._measure(record, [], None, stretches=False), []):
            raise web.HTTPConflict(text=invalid)
        note = request.query.get("note", "")
        if len(note) > MAX_NOTE:
            raise web.HTTPBadRequest(text=f"a note may have {MAX_NOTE} characters")

        def accept(record: RunRecord) -> None:
            record.accepted = Acceptance(at=time.time(), note=note)

        await self._store.update(record.key, accept)
        return web.json_response({"accepted": record.run_id})

    async def _run(self, request: web.Request) -> web.Response:
        return await self._reply(request, await find_run(request, self._access, self._store))

    async def _selected(self, request: web.Request) -> Query:
        namespace, plural = request.match_info["namespace"], request.match_info["plural"]
        await self._access.require(request, "list", plural, namespace)
        query = request.query
        labels = dict(label.partition("=")[::2] for label in query.getall("label", ()))
        selector = Selector.model_validate(
            {"namespace": namespace, "plural": plural, "run": query.get("run", ""), "labels": labels}
        )
        return replace(selector.query(), except_uids=query.getall("except", ()))

    async def _reply(self, request: web.Request, record: RunRecord) -> web.Response:
        if record.partial:
            raise web.HTTPConflict(text=f"the run {record.name} is partial")
        found = await self._measure(record, *_asked_for(request))
        return web.Response(text=found.model_dump_json(by_alias=True), content_type="application/json")

    async def _measure(
        self, record: RunRecord, figures: list[Figure], window: Window | None, *, stretches: bool = True
    ) -> Measurement:
        name = f"{record.name} (run {record.run_id})"
        if record.plural == "aiperfsweeps":
            _, text = await self._store.sweep_file(record.key, AGGREGATE)
            return await asyncio.to_thread(
                lambda: sweep_measurement(name, record.sweep(text), figures, window)
            )
        run = seen_through(window, record.run())
        parts = await self._stretches(record, run) if stretches else []
        return measurement(
            name, record.spec, [run], {"": job_samples(run, parts, figures or every_figure([run]))}
        )

    async def _stretches(self, record: RunRecord, run: Run) -> list[Figures]:
        if file := record.file(STRETCHES_FILE):
            stored = orjson.loads(b"".join([chunk async for chunk in self._store.stream(record.key, file)]))
            return list(
                map(Figures.from_json, stored["steady" if run.steady and run.steady.judged else "whole"])
            )
        from_records = StretchesOfRecords(run)
        if file := record.file(record.records_file):
            async for chunk in self._store.stream(record.key, file):
                await asyncio.to_thread(from_records.feed, chunk)
        return await asyncio.to_thread(from_records.finish)


def _asked_for(request: web.Request) -> tuple[list[Figure], Window | None]:
    named = request.query.getall("figure", [])
    if not all(map(FIGURE.fullmatch, named)):
        raise web.HTTPBadRequest(text="a figure is TAG.STAT, where STAT is avg, p50, p90, p95 or p99")
    return list(map(Figure.parse, named)), _WINDOW.validate_python(request.query.get("window"))


def _past_run(run: RunEntry, found: Measurement) -> PastRun:
    assert run.verdict is not None
    return PastRun(
        name=found.name,
        figures={
            variation: {figure: statistics.fmean(values) for figure, values in samples.items()}
            for variation, samples in found.samples.items()
        },
        gated=run.baseline is not None or not run.passed,
        alarmed=run.verdict.reason == REGRESSION and not run.accepted,
        accepted=run.accepted is not None,
        server=found.server,
    )

"""Finds the run that a gate names, and serves a stored run as a gate needs it."""

import asyncio
import re
from dataclasses import replace

import orjson
from aiohttp import web
from pydantic import TypeAdapter

from aiperf_operator.analysis.samples import (
    StretchesOfRecords,
    every_figure,
    job_samples,
    measurement,
    seen_through,
    sweep_measurement,
)
from aiperf_operator.api.baseline import Window
from aiperf_operator.model.run import Run
from aiperf_operator.service.access import NAME, Access
from aiperf_operator.service.reads import find_run
from aiperf_operator.store.record import AGGREGATE, RunRecord, Selector
from aiperf_operator.store.runs import RunStore
from aiperf_runner.measure.figures import Figure, Figures
from aiperf_runner.plan import STRETCHES_FILE

FIGURE = re.compile(r".+\.(avg|p50|p90|p95|p99)")
_WINDOW = TypeAdapter[Window | None](Window | None)


class Baselines:
    def __init__(self, access: Access, store: RunStore) -> None:
        self._access = access
        self._store = store

    def routes(self) -> list[web.RouteDef]:
        kind = f"/api/v1/namespaces/{{namespace:{NAME}}}/{{plural:aiperfjobs|aiperfsweeps}}"
        return [
            web.get(f"{kind}/_baseline", self._baseline),
            web.get(f"{kind}/{{name:{NAME}}}/runs/{{run}}/measurement", self._run),
        ]

    async def _baseline(self, request: web.Request) -> web.Response:
        """Answers `null` if no run fits."""
        namespace, plural, query = (
            request.match_info["namespace"],
            request.match_info["plural"],
            request.query,
        )
        await self._access.require(request, "list", plural, namespace)
        labels = dict(label.partition("=")[::2] for label in query.getall("label", ()))
        selector = Selector.model_validate(
            {"namespace": namespace, "plural": plural, "run": query.get("run", ""), "labels": labels}
        )
        chosen = await self._store.search(
            replace(selector.query(), except_uids=query.getall("except", ())), 1
        )
        return (
            await self._reply(request, await self._store.record(chosen[0].key))
            if chosen
            else web.json_response(None)
        )

    async def _run(self, request: web.Request) -> web.Response:
        return await self._reply(request, await find_run(request, self._access, self._store))

    async def _reply(self, request: web.Request, record: RunRecord) -> web.Response:
        named, window = (
            request.query.getall("figure", []),
            _WINDOW.validate_python(request.query.get("window")),
        )
        if not all(map(FIGURE.fullmatch, named)):
            raise web.HTTPBadRequest(text="a figure is TAG.STAT, where STAT is avg, p50, p90, p95 or p99")
        if record.partial:
            raise web.HTTPConflict(text=f"the run {record.name} is partial")
        name, figures = f"{record.name} (run {record.run_id})", list(map(Figure.parse, named))
        if record.plural == "aiperfjobs":
            run = seen_through(window, record.run())
            samples = job_samples(run, await self._stretches(record, run), figures or every_figure([run]))
            found = measurement(name, record.spec, [run], {"": samples})
        else:
            _, text = await self._store.sweep_file(record.key, AGGREGATE)
            found = await asyncio.to_thread(
                lambda: sweep_measurement(name, record.sweep(text), figures, window)
            )
        return web.Response(text=found.model_dump_json(by_alias=True), content_type="application/json")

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

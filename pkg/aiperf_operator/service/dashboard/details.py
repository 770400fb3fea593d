"""The pages of one job, of one sweep, of a comparison and of a ranking."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiohttp import web

from aiperf_operator.api import names
from aiperf_operator.compare.comparison import DEFAULT_LEVEL, compare_sides
from aiperf_operator.compare.contenders import contenders_of
from aiperf_operator.compare.ranking import Ranking
from aiperf_operator.compare.sides import (
    NotComparable,
    Subjects,
    named_apart,
    pairs_with_specs,
    sides_of,
    split_variation,
)
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.run import Run
from aiperf_operator.report import words
from aiperf_operator.report.comparison import comparison_view
from aiperf_operator.report.job import job_view
from aiperf_operator.report.listing import Row, notice
from aiperf_operator.report.page import View
from aiperf_operator.report.ranking import ranking_view
from aiperf_operator.report.requests import Requests
from aiperf_operator.report.series import read_series
from aiperf_operator.report.sweep import UNDER_WAY, sweep_view
from aiperf_operator.service.access import Access
from aiperf_operator.service.dashboard import params
from aiperf_operator.service.dashboard.binning import SMALL_BYTES, Binning
from aiperf_operator.service.dashboard.lists import is_live, live_row
from aiperf_operator.store.query import Query
from aiperf_operator.store.record import AGGREGATE, Plural, RunKey, RunRecord
from aiperf_operator.store.runs import RunStore
from aiperf_runner.plan import SERIES_FILE
from controller_runtime import Key, Store
from controller_runtime.meta import uid_of

PATIENCE_SECONDS = 1.5
# Parsed, an aggregate takes about six times its size. The commands have no such limits.
MAX_AGGREGATE_BYTES = 16 * 2**20
MAX_PAIRS = 100
MAX_RUNS_A_SIDE = 100


class Details:
    def __init__(self, access: Access, store: RunStore, jobs: Store, sweeps: Store) -> None:
        self._access, self._store = access, store
        self._resources = {"job": jobs, "sweep": sweeps}
        self._binning = Binning(store)
        self._large_page = asyncio.Lock()  # bounds the memory that aggregates take

    async def job(self, request: web.Request) -> View:
        record, row = await self._subject(request, "job")
        if record is None:
            assert row is not None
            return job_view(
                row.run, None, progress=row.progress, sweep_has_page=await self._sweep_has_page(row.run)
            )
        run, progress = record.run(), None
        if row and record.verdict is None:  # status knows more than the record, until the run is judged
            run, progress = replace(row.run, run_id=run.run_id, spec=run.spec, image=run.image), row.progress
        requests, waiting = await self._requests(record, patient="report" in request.query)
        files, path = [(file.name, file.size) for file in record.files], f"{record.key.url}/files"
        stored = record.file(SERIES_FILE)
        series = await read_series(self._store.stream(record.key, stored)) if stored else []
        return job_view(
            run,
            requests,
            series=series,
            waiting=waiting,
            progress=progress,
            files=files,
            files_path=path,
            sweep_has_page=await self._sweep_has_page(run),
        )

    async def sweep(self, request: web.Request) -> View:
        record, row = await self._subject(request, "sweep")
        if record is None:
            assert row is not None
            run = row.run
            later = "Its results show here once its first run has ended."
            message = f"{row.answer} {words.sentence(run.message) or later}"
            return notice(run.name, message, run.namespace, refresh=is_live("sweep", run.phase))
        async with self._large_page:
            sweep = await self._read_sweep(record)
            if row or sweep.phase in UNDER_WAY:  # the aggregate is stored only now and then
                sweep = sweep.model_copy(update={"phase": row.run.phase if row else "Deleted"})
            jobs = {each.run.run_id: Key(sweep.namespace, each.run.name) for each in sweep.runs}
            linked = {
                *await self._store.last_runs(jobs),
                *(u for u in jobs if self._exists("job", jobs[u], u)),
            }
            progress = row.progress if row else None
            return await asyncio.to_thread(sweep_view, sweep, progress=progress, linked=linked)

    async def compare(self, request: web.Request) -> View:
        if "a" not in request.query:
            raise NotComparable("tick at least one run under A, and one under B")
        find = partial(self._find_trial, request)
        async with self._large_page:
            groups = [await self._named(request, side) for side in "ab" if side in request.query]
            a, *rest = await asyncio.to_thread(lambda: [sides_of(*each) for each in named_apart(groups)])
            b = next(iter(rest), None)
            if max(len(a), len(b or ())) > MAX_PAIRS:
                raise NotComparable(f"more than {MAX_PAIRS} variations; use `aiperf-operator compare`")
            pairs, left_over = await pairs_with_specs(a, b, find, find)
            return await asyncio.to_thread(
                lambda: comparison_view([compare_sides(*p) for p in pairs], left_over)
            )

    async def ranking(self, request: web.Request) -> View:
        """Each thing that is ticked stands for itself, under whichever letter."""
        find = partial(self._find_trial, request)
        async with self._large_page:
            if not (subjects := await self._named(request, "a", "b")):
                raise NotComparable("tick the runs to rank")
            contenders = await contenders_of([([each], find) for each in subjects], DEFAULT_LEVEL)
            return await asyncio.to_thread(ranking_view, Ranking(contenders))

    async def _find_trial(self, request: web.Request, trial: Run) -> Run | None:
        with suppress(web.HTTPForbidden):
            record = await self._record(request, trial.namespace, "aiperfjobs", trial.name, trial.run_id)
            return record.run() if record else None
        return None

    def _exists(self, kind: str, key: Key, uid: str) -> bool:
        resource = self._resources[kind].get(key)
        return resource is not None and uid_of(resource) == uid

    async def _sweep_has_page(self, job: Run) -> bool:
        name, uid = (job.labels.get(each, "") for each in (names.SWEEP_LABEL, names.SWEEP_UID_LABEL))
        if not (name and uid):
            return False
        stored = Query.of(job.namespace, "aiperfsweeps", name=name, id=uid)
        return self._exists("sweep", Key(job.namespace, name), uid) or bool(await self._store.count(stored))

    async def _subject(self, request: web.Request, kind: str) -> tuple[RunRecord | None, Row | None]:
        """The stored run, and the status of its resource. One of them at least, or a 404."""
        namespace, name = params.name(request, "namespace"), params.name(request, "name")
        wanted = params.name(request, "run", required=False)
        resource = self._resources[kind].get(Key(namespace, name))
        # A new resource with no run yet must not show the results of an earlier one of its name.
        run = wanted or (uid_of(resource) if resource else "latest")
        record = await self._record(request, namespace, params.PLURALS[kind], name, run)
        if resource and (record.uid if record else run) == uid_of(resource):
            return record, live_row(kind, resource)
        if record is None:
            raise _not_stored(namespace, name)
        return record, None

    async def _record(
        self, request: web.Request, namespace: str, plural: Plural, name: str, run: str
    ) -> RunRecord | None:
        await self._access.require(request, "get", plural, namespace, name)
        return await self._store.find(namespace, plural, name, run)

    async def _requests(self, record: RunRecord, *, patient: bool) -> tuple[Requests | None, str]:
        """Or else why they are still to come."""
        file = record.file(record.records_name)
        if file is None or not file.size:
            return None, ""
        if file.size > SMALL_BYTES and not record.ended_at:
            return None, "They are drawn when the run ends."
        requests = await self._binning.get(record.key, file, None if patient else PATIENCE_SECONDS)
        return requests, "" if requests else "The per-request records are being read; this page will update."

    async def _read_sweep(self, record: RunRecord) -> Sweep:
        file = record.file(AGGREGATE)
        if file is None:
            raise _not_stored(record.namespace, record.name)
        if file.size > MAX_AGGREGATE_BYTES:
            advice = f"run `aiperf-operator report sweep/{record.name}`"
            raise web.HTTPUnprocessableEntity(text=f"this sweep is too large for the dashboard; {advice}")
        _, data = await self._store.sweep_file(record.key, file.name)
        try:
            return await asyncio.to_thread(record.sweep, data)
        except ValueError as error:
            raise web.HTTPUnprocessableEntity(text=f"cannot read {file.name}: {error}") from error

    async def _named(self, request: web.Request, *letters: str) -> Subjects:
        values = (value for letter in letters for value in request.query.getall(letter, []))
        references = [each for value in values for each in value.split(",")]
        if len(references) > MAX_RUNS_A_SIDE:
            raise NotComparable(f"tick {MAX_RUNS_A_SIDE} runs at most")
        found: list[tuple[Run | Sweep, int | None]] = []
        sweeps: dict[RunKey, Sweep] = {}
        size = 0
        for reference, index in map(split_variation, references):
            namespace, plural, name, run = params.reference(reference)
            if (record := await self._record(request, namespace, plural, name, run)) is None:
                raise _not_stored(namespace, name)
            if plural == "aiperfsweeps" and record.key not in sweeps:
                if size > MAX_AGGREGATE_BYTES:
                    raise NotComparable("these sweeps are too large for the dashboard; use the commands")
                size += sum(file.size for file in record.files if file.name == AGGREGATE)
                sweeps[record.key] = await self._read_sweep(record)
            found.append((sweeps.get(record.key) or record.run(), index))
        return found


def _not_stored(namespace: str, name: str) -> web.HTTPNotFound:
    return web.HTTPNotFound(
        text=f"no such run of {name} is stored in the namespace {namespace}; it may have expired"
    )

"""The routes that NVIDIA's `aiperf kube` calls. It sends no credentials, so only loopback serves them."""

import asyncio

import orjson
from aiohttp import web

from aiperf_operator.service.access import NAME
from aiperf_operator.service.reads import send_file
from aiperf_operator.store.query import Plural, Query
from aiperf_operator.store.record import AGGREGATE, RunEntry, RunRecord
from aiperf_operator.store.runs import RunStore

_RESOURCE = f"{{namespace:{NAME}}}/{{name:{NAME}}}"
# The client previews expiry as "beyond the newest N runs, and older than D days". We expire by age alone.
_ALL_RUNS = 2**31 - 1


def routes(store: RunStore) -> list[web.RouteDef]:
    retention_days = store.retention_days or 0

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def to_dashboard(_: web.Request) -> web.Response:
        raise web.HTTPFound("ui/")

    async def retention(_: web.Request) -> web.Response:
        return web.json_response(
            {"retain_runs": 0 if retention_days else _ALL_RUNS, "retain_days": retention_days}
        )

    jobs, sweeps = _Runs(store, "aiperfjobs"), _Runs(store, "aiperfsweeps")
    job, sweep = f"/api/v1/results/{_RESOURCE}/runs", f"/api/v1/sweeps/{_RESOURCE}"
    return [
        web.get("/", to_dashboard),
        web.get("/healthz", healthy),
        web.get("/api/v1/config/retention", retention),
        web.get(job, jobs.listing),
        web.get(f"{job}/{{epoch}}", jobs.files),
        web.get(f"{job}/{{epoch}}/{{file:.+}}", jobs.file),
        web.get(f"{sweep}/children", sweeps.children),
        web.get(f"{sweep}/epochs/{{epoch}}/artifacts", sweeps.files),
        web.get(f"{sweep}/epochs/{{epoch}}/artifacts/{{file:.+}}", sweeps.file),
    ]


class _Runs:
    """The client knows one run for each resource, by its epoch. That is the resource's last attempt."""

    def __init__(self, store: RunStore, plural: Plural) -> None:
        self._store = store
        self._plural = plural

    async def listing(self, request: web.Request) -> web.Response:
        runs = await self._by_epoch(request)
        latest = next(reversed(runs))
        listed = [
            {
                "epoch": epoch,
                "mtime_epoch": _modified(run),
                "file_count": run.file_count,
                "total_size_bytes": run.size,
                "is_latest": epoch == latest,
            }
            for epoch, run in reversed(runs.items())
        ]
        names = {"namespace": request.match_info["namespace"], "job_id": request.match_info["name"]}
        return web.json_response({**names, "latest_epoch": latest, "runs": listed})

    async def files(self, request: web.Request) -> web.Response:
        record = await self._record(request)
        files = [
            {
                "name": file.name,
                "stored_name": file.name,
                "size_bytes": file.size,
                "compressed": False,
                "mtime_epoch": _modified(record),
            }
            for file in record.files
        ]
        return web.json_response({"ready": bool(record.ended_at), "files": files})

    async def file(self, request: web.Request) -> web.StreamResponse:
        return await send_file(request, self._store, await self._record(request))

    async def children(self, request: web.Request) -> web.Response:
        record = await self._record(request)
        _, data = await self._store.sweep_file(record.key, AGGREGATE)
        sweep = await asyncio.to_thread(record.sweep, data)
        variations = {variation.index: variation for variation in sweep.variations}
        children = [
            {
                "namespace": record.namespace,
                "name": each.run.name,
                "variationIndex": each.index,
                "variationLabel": variations[each.index].label,
                "variationValues": orjson.dumps(variations[each.index].values).decode(),
                "trialIndex": each.trial,
                "childRunEpoch": str(each.epoch),
            }
            for each in sweep.runs
            if each.run.name
        ]
        return web.json_response({"sweepRunEpoch": str(record.epoch), "children": children})

    async def _by_epoch(self, request: web.Request) -> dict[str, RunEntry]:
        """Oldest first."""
        namespace, name = request.match_info["namespace"], request.match_info["name"]
        runs = await self._store.search(Query.of(namespace, self._plural, name=name))
        if not runs:
            raise web.HTTPNotFound(text="no run of that name is stored")
        return {str(run.epoch): run for run in reversed(runs)}

    async def _record(self, request: web.Request) -> RunRecord:
        runs = await self._by_epoch(request)
        epoch = request.match_info.get("epoch") or request.query.get("epoch") or next(reversed(runs))
        if epoch not in runs:
            raise web.HTTPNotFound(text="no run with that epoch is stored")
        return await self._store.record(runs[epoch].key)


def _modified(run: RunEntry) -> int:
    return int(run.ended_at or run.created_at)

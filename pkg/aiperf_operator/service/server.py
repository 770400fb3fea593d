"""Puts the results service together, on a manager of its own."""

import asyncio
import math
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Gauge
from pydantic import ValidationError

from aiperf_operator.api.names import RESULTS_TLS
from aiperf_operator.service import dashboard
from aiperf_operator.service.access import Access
from aiperf_operator.service.baselines import Baselines
from aiperf_operator.service.certificates import Certificates
from aiperf_operator.service.inputs import Inputs
from aiperf_operator.service.job_sync import JobSync
from aiperf_operator.service.reads import Reads
from aiperf_operator.service.uploads import Uploads
from aiperf_operator.store.bucket import Bucket, StoreError, StoreFull
from aiperf_operator.store.index import Totals
from aiperf_operator.store.inputs import InputStore
from aiperf_operator.store.refusal import OverLimit, Refused
from aiperf_operator.store.runs import RunStore
from controller_runtime import Manager
from controller_runtime.auth import Reviewer
from controller_runtime.errors import KubernetesError
from controller_runtime.serving import serve

log = structlog.get_logger()

LOAD_WAIT_SECONDS = 5
NOT_LOADED = "the results store is being indexed, or cannot be used; the results pod's log says which"
STORE_FAILED = "the results store cannot be used; the results pod's log has the cause"


@dataclass(frozen=True)
class ServiceOptions:
    store: str
    address: str
    admin_address: str | None  # where reading needs no credentials
    retention_days: int  # 0 keeps for ever
    max_run_bytes: int
    admin_routes: Callable[[RunStore], list[web.RouteDef]]  # of other clients
    index_folder: Path | None = None  # by default on the volume; for a bucket, temporary
    tls_namespace: str | None = None  # where its Secret and ConfigMap are; None serves plain HTTP
    plain_upload_address: str | None = None  # for the pods that 0.1.0 started, which know no TLS


def setup(manager: Manager, options: ServiceOptions) -> None:
    bucket = Bucket(options.store)
    index_folder = options.index_folder or (bucket.folder and bucket.folder / "index")
    store = RunStore(bucket, options.max_run_bytes, options.retention_days or None, index_folder)
    manager.add(store.keep_indexed)
    manager.on_stop(store.close)
    access = Access(Reviewer(manager.client))
    job_sync = JobSync(manager, store)
    uploads = Uploads(manager.client, access, store, job_sync)
    inputs = InputStore(bucket, store)

    def reading(access: Access) -> list[web.RouteDef]:
        api = Reads(access, store).routes() + Baselines(access, store).routes()
        api += Inputs(manager.client, access, inputs).user_routes()
        return api + dashboard.routes(manager, access, store, job_sync.jobs)

    of_pods = uploads.pod_routes() + Inputs(manager.client, access, inputs).pod_routes()
    apps = {options.address: _app(store, reading(access) + of_pods + uploads.manager_routes())}
    if options.admin_address:
        routes = reading(Access(None)) + options.admin_routes(store)
        apps[options.admin_address] = _app(store, routes)
    if options.plain_upload_address:
        elsewhere = web.route("*", "/{path:.*}", _refuse_plain_http)
        apps[options.plain_upload_address] = _app(store, [*uploads.pod_routes(), elsewhere])
    certificates = Certificates(manager.client, options.tls_namespace) if options.tls_namespace else None
    if certificates:
        manager.add(certificates.keep_renewed)
    listening = asyncio.Event()

    async def listen() -> None:
        async with AsyncExitStack() as servers:
            if certificates:
                await certificates.ready.wait()
            for address, app in apps.items():
                tls = certificates.context if certificates and address == options.address else None
                await servers.enter_async_context(serve(app, address, tls))
            listening.set()
            await asyncio.Future()

    manager.add(listen)
    # Ready even while the store fails, so that callers learn why.
    manager.readiness_checks.append(lambda: None if listening.is_set() else "not listening yet")
    _add_metrics(manager, bucket, store)


async def _refuse_plain_http(_: web.Request) -> web.Response:
    raise web.HTTPGone(
        text="this port only takes the uploads of jobs that started before the upgrade; use HTTPS on port "
        f"9443, and trust the certificate in the ConfigMap {RESULTS_TLS}"
    )


def _app(store: RunStore, routes: list[web.RouteDef]) -> web.Application:
    @web.middleware
    async def explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if not store.loaded.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(store.loaded.wait(), LOAD_WAIT_SECONDS)
                if not store.loaded.is_set():
                    return web.Response(status=503, text=NOT_LOADED)
            return await handler(request)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            return web.Response(status=400, text="; ".join(problems))
        except Refused as error:
            return web.Response(status=413 if isinstance(error, OverLimit) else 409, text=str(error))
        except (StoreError, FileNotFoundError, TimeoutError, KubernetesError) as error:
            log.error("A request failed", path=request.path, error=repr(error))
            if request.writer.output_size and request.transport:
                request.transport.abort()  # a download that broke off must not look whole
            if isinstance(error, StoreFull):
                return web.Response(status=507, text=f"the results store is full: {error}")
            return web.Response(
                status=503, text=str(error) if isinstance(error, KubernetesError) else STORE_FAILED
            )

    app = web.Application(middlewares=[explain_failures])
    app.add_routes(routes)
    return app


def _add_metrics(manager: Manager, bucket: Bucket, store: RunStore) -> None:
    def gauge(name: str, text: str) -> Gauge:
        return Gauge(f"aiperf_results_{name}", text, registry=manager.metrics.registry)

    def total(field: Callable[[Totals], int]) -> float:
        with suppress(StoreError):
            if store.loaded.is_set():
                return sum(map(field, store.scopes().values()))
        return math.nan

    gauge("runs", "Runs in the store.").set_function(lambda: total(lambda each: each.runs))
    gauge("stored_bytes", "Size of the runs that have ended.").set_function(
        lambda: total(lambda each: each.size)
    )
    if bucket.free_bytes() is not None:
        gauge("free_bytes", "Free space on the volume.").set_function(lambda: bucket.free_bytes() or 0)

"""The dashboard: pages under /ui/, which show a user what their Kubernetes rights let them read.

lists     the overview, and a benchmark's history
details   a job, a sweep, a comparison, a ranking
answers   each stored sweep's answer, for the lists
binning   per-request records, read in the background
params    what a page's address may hold

Handlers gather data on the event loop; whatever grows with it runs in a thread.
"""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from aiperf_operator.api.errors import SpecError
from aiperf_operator.compare.sides import NotComparable
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.report import page
from aiperf_operator.report.listing import notice
from aiperf_operator.service.access import Access
from aiperf_operator.service.dashboard.details import Details
from aiperf_operator.service.dashboard.lists import Lists, slim_sweep
from aiperf_operator.store.runs import RunStore
from controller_runtime import Manager, Rule, Store

RBAC = (Rule(AIPERF_SWEEP, "list watch"),)

_NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}
_HEADERS = _NO_SNIFFING | {
    "Content-Security-Policy": f"{page.DASHBOARD_POLICY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def routes(manager: Manager, access: Access, store: RunStore, jobs: Store) -> list[web.RouteDef]:
    sweeps = manager.cache.store(AIPERF_SWEEP, transform=slim_sweep)
    lists, details = Lists(access, store, jobs, sweeps), Details(access, store, jobs, sweeps)
    return [
        web.get("/ui", _add_slash),
        web.get("/ui/", _page(lists.overview)),
        web.get("/ui/history", _page(lists.history)),
        web.get("/ui/job", _page(details.job)),
        web.get("/ui/sweep", _page(details.sweep)),
        web.get("/ui/compare", _page(details.compare)),
        web.get("/ui/report", _page(details.ranking)),
        web.get("/ui/static/{name:plotly.js|page.js}", _script),
    ]


def _page(show: Callable[[web.Request], Awaitable[page.View]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        status, headers, kind = 200, dict(_HEADERS), "text/html"
        try:
            view = await show(request)
        except (NotComparable, SpecError) as error:
            status, view = 400, notice("Cannot compare these", str(error))
        except web.HTTPError as error:
            status, view = error.status, notice(error.reason, error.text or "")
            if challenge := error.headers.get("WWW-Authenticate"):
                headers["WWW-Authenticate"] = challenge
        if status == 200 and "report" in request.query and view.stem:
            kind = "application/octet-stream"  # the apiserver's proxy rewrites what it takes for a page
            headers["Content-Disposition"] = f'attachment; filename="{view.file_name}"'
            html = await asyncio.to_thread(page.as_report, view)
        else:
            query = {name: ",".join(request.query.getall(name)) for name in set(request.query) - {"report"}}
            html = await asyncio.to_thread(page.as_dashboard_page, view, query)
        return web.Response(status=status, text=html, content_type=kind, headers=headers)

    return handle


async def _add_slash(request: web.Request) -> web.Response:
    raise web.HTTPFound(f"ui/?{request.rel_url.raw_query_string}".rstrip("?"))


async def _script(request: web.Request) -> web.FileResponse:
    """Open to all: these hold nobody's data."""
    headers = _NO_SNIFFING | {
        "Content-Type": "text/javascript; charset=utf-8",
        "Cache-Control": "max-age=3600",
    }
    return web.FileResponse(page.scripts()[request.match_info["name"]], headers=headers)

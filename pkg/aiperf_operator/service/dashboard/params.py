"""What a page's address may hold. Anything else is a 400 that names it."""

import re

from aiohttp import web

from aiperf_operator.service.access import NAME
from aiperf_operator.store.record import Plural

PLURALS: dict[str, Plural] = {"job": "aiperfjobs", "sweep": "aiperfsweeps"}


def name(request: web.Request, parameter: str, *, required: bool = True) -> str:
    value = request.query.get(parameter, "")
    if (value or required) and not re.fullmatch(NAME, value):
        raise web.HTTPBadRequest(text=f"{parameter} must be a Kubernetes name")
    return value


def page_number(request: web.Request) -> int:
    value = request.query.get("page", "1")
    if not re.fullmatch("[0-9]{1,9}", value):
        raise web.HTTPBadRequest(text="page must be a whole number")
    return int(value)


def reference(text: str) -> tuple[str, Plural, str, str]:
    """The namespace, kind, name and run of `NAMESPACE/job/NAME[@RUN]`, or the same with `sweep`."""
    found = re.fullmatch(f"({NAME})/(job|sweep)/({NAME})(?:@({NAME}))?", text)
    if not found:
        raise web.HTTPBadRequest(text=f"{text[:300]!r} is not NAMESPACE/job/NAME or NAMESPACE/sweep/NAME")
    return found[1], PLURALS[found[2]], found[3], found[4] or "latest"

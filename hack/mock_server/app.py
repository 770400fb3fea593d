"""The HTTP routes. Each exists at the root and, with its own settings and counters, under `/t/<name>`."""

import asyncio
from collections import defaultdict
from contextlib import aclosing

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from tokenizers import CompiledTokenizer

from hack.mock_server.answers import finished_reason, plan_answer
from hack.mock_server.faults import Kind
from hack.mock_server.protocol import Query, RefusedError, error_object
from hack.mock_server.scheduler import Request
from hack.mock_server.settings import Settings
from hack.mock_server.tenant import Tenant
from hack.mock_server.wire import forever, json_response, respond

MAX_BODY_BYTES = 64 * 2**20
VERSION = "0.0.0+mock"
DEFAULTS = web.AppKey("defaults", Settings)
TENANTS = web.AppKey("tenants", defaultdict[str, Tenant])
TOKENIZER = web.AppKey("tokenizer", CompiledTokenizer)


def create_app(defaults: Settings, tokenizer: CompiledTokenizer) -> web.Application:
    app = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[_errors_as_json])
    app[DEFAULTS] = defaults
    app[TENANTS] = defaultdict(lambda: Tenant(defaults), {"": Tenant(defaults)})
    app[TOKENIZER] = tokenizer
    for prefix in ("", "/t/{tenant}"):
        app.add_routes(
            [
                web.post(prefix + "/v1/chat/completions", _infer),
                web.post(prefix + "/v1/completions", _infer),
                web.get(prefix + "/v1/models", _models),
                web.get(prefix + "/health", _health),
                web.get(prefix + "/metrics", _metrics),
                web.get(prefix + "/version", _version),
                web.get(prefix + "/api/version", _ollama_version),
                web.post(prefix + "/restart", _restart),
                web.post(prefix + "/reset_prefix_cache", _reset_cache),
                web.put(prefix + "/settings", _configure),
                web.get(prefix + "/stats", _stats),
            ]
        )
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (RefusedError, ValidationError) as error:
        status = error.status if isinstance(error, RefusedError) else 400
        return json_response({"error": error_object(str(error), status)}, status)


def _tenant(request: web.Request) -> Tenant:
    return request.app[TENANTS][request.match_info.get("tenant", "")]


def _require_vllm(tenant: Tenant) -> None:
    if tenant.is_ollama:
        raise web.HTTPNotFound(text="404 page not found")


def _require_ready(tenant: Tenant) -> None:
    if not tenant.ready:
        raise RefusedError(503, "the model is still loading")


def _require_key(tenant: Tenant, request: web.Request) -> None:
    key = tenant.settings.api_key
    if key is not None and request.headers.get("Authorization") != f"Bearer {key}":
        raise RefusedError(401, "missing or wrong API key")


async def _configure(request: web.Request) -> web.Response:
    """Replaces the settings: what the body leaves out returns to the server's default. Counters stay."""
    asked = Settings.model_validate_json(await request.read()).model_dump(exclude_unset=True)
    settings = Settings.model_validate(request.app[DEFAULTS].model_dump() | asked)
    _tenant(request).configure(settings)
    return json_response(settings.model_dump(mode="json"))


async def _stats(request: web.Request) -> web.Response:
    return json_response(_tenant(request).stats)


async def _health(request: web.Request) -> web.Response:
    tenant = _tenant(request)
    tenant.stats.probes += 1
    _require_vllm(tenant)
    _require_ready(tenant)
    return json_response({"status": "ok"})


async def _models(request: web.Request) -> web.Response:
    tenant = _tenant(request)
    tenant.stats.probes += 1
    _require_ready(tenant)
    _require_key(tenant, request)
    details = (
        {"owned_by": "library"}
        if tenant.is_ollama
        else {"owned_by": "vllm", "max_model_len": tenant.settings.context_tokens}
    )
    models = [{"id": name, "object": "model", **details} for name in tenant.model_ids]
    return json_response({"object": "list", "data": models})


async def _metrics(request: web.Request) -> web.Response:
    tenant = _tenant(request)
    _require_vllm(tenant)
    text = tenant.metrics.render(tenant.pace.gauges)
    return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _version(request: web.Request) -> web.Response:
    _require_vllm(_tenant(request))
    return json_response({"version": VERSION})


async def _ollama_version(request: web.Request) -> web.Response:
    if not _tenant(request).is_ollama:
        raise web.HTTPNotFound
    return json_response({"version": VERSION})


async def _restart(request: web.Request) -> web.Response:
    _tenant(request).restart()
    return json_response({})


async def _reset_cache(request: web.Request) -> web.Response:
    _tenant(request).reset_cache()
    return json_response({})


async def _infer(request: web.Request) -> web.StreamResponse:
    clock = asyncio.get_running_loop().time
    start = clock()
    tenant = _tenant(request)
    headers = {name.lower(): value for name, value in request.headers.items()}
    with tenant.serving(request.remote or "", headers) as number:
        try:
            query = await _admit(tenant, request, number)
            if tenant.stalls(number):
                await tenant.wait_while_stalled(number)
                start = clock()
            fault = tenant.take_fault(number)
            if fault and fault.kind is Kind.SILENT:
                await forever()
            prompt = [token for text in query.texts for token in request.app[TOKENIZER].encode(text).ids]
            chat = request.path.endswith("/chat/completions")
            answer = plan_answer(tenant, query, prompt, fault, number=number, chat=chat)
        except (RefusedError, ValidationError):
            tenant.stats.errors += 1
            raise
        work = Request(start, answer.prompt_tokens, answer.tokens, answer.cached_tokens)
        async with aclosing(tenant.generate(work, finished_reason(answer, fault))) as due_tokens:
            return await respond(request, query, answer, fault, due_tokens)


async def _admit(tenant: Tenant, request: web.Request, number: int) -> Query:
    _require_ready(tenant)
    _require_key(tenant, request)
    query = Query.model_validate_json(await request.read())
    tenant.record_prompt("\n".join(query.texts))
    tenant.stats.last_fields = query.model_dump(exclude_unset=True, exclude={"messages", "prompt"})
    settings = tenant.settings
    if not tenant.serves(query.model):
        raise RefusedError(404, f"the model {query.model!r} is not served here")
    if tenant.should_fail(number):
        echo = f"; request headers: {dict(request.headers)}" if settings.error_echoes_headers else ""
        raise RefusedError(settings.error_status, f"injected error{echo}")
    return query

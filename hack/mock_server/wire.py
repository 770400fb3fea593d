"""Sends an answer over HTTP, in the way that its fault dictates."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

import orjson
from aiohttp import web

from hack.mock_server.faults import Fault, Kind
from hack.mock_server.protocol import Answer, Query, StreamOptions, error_object

EVENT_STREAM = {"Content-Type": "text/event-stream"}
DONE = b"data: [DONE]\n\n"
CLOSING_SECONDS = 0.05  # long enough that a client which reuses the connection at once always loses the race


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


async def forever() -> None:
    """Until the client leaves, which cancels the handler."""
    await asyncio.Event().wait()


async def respond(
    request: web.Request, query: Query, answer: Answer, fault: Fault | None, due_tokens: AsyncIterator[int]
) -> web.StreamResponse:
    kind = fault.kind if fault else None
    if not query.stream or kind is Kind.UNSTREAMED:
        async for _ in due_tokens:
            pass
        return await _unstreamed(answer, fault)

    async with aclosing(
        _events(answer, query.stream_options or StreamOptions(), fault, due_tokens)
    ) as events:
        if kind is Kind.BUFFERED:
            return web.Response(body=b"".join([event async for event in events]), headers=EVENT_STREAM)
        response = web.StreamResponse(headers=EVENT_STREAM)
        with suppress(ConnectionResetError):  # clients cancel requests on purpose
            await response.prepare(request)
            async for event in events:
                await response.write(event)
            if kind is Kind.DROPS_CONNECTION and (transport := request.transport):
                transport.pause_reading()
                asyncio.get_running_loop().call_later(CLOSING_SECONDS, transport.close)
        return response


async def _unstreamed(answer: Answer, fault: Fault | None) -> web.Response:
    match fault:
        case Fault(kind=Kind.ERROR_EVENT | Kind.ERROR_FIELD):
            return json_response({"error": error_object(fault.message, 500)})
        case Fault(kind=Kind.CUT):
            body = orjson.dumps(answer.whole())
            return web.Response(body=body[: len(body) // 2], content_type="application/json")
        case Fault(kind=Kind.HANGS):
            await forever()
    return json_response(answer.whole())


async def _events(
    answer: Answer, options: StreamOptions, fault: Fault | None, due_tokens: AsyncIterator[int]
) -> AsyncGenerator[bytes]:
    async for index in due_tokens:
        if index >= answer.hidden_tokens:
            chunk = answer.chunk(index)
            yield _event(chunk | answer.usage(index + 1) if options.continuous_usage_stats else chunk)

    match fault:
        case Fault(kind=Kind.ERROR_EVENT):
            yield _event({"error": error_object(fault.message, 500)})
        case Fault(kind=Kind.ERROR_FIELD):
            yield _event(error_object(fault.message, 500), field=b"error")
        case Fault(kind=Kind.CUT):
            return
        case Fault(kind=Kind.HANGS):
            await forever()
        case _:
            if answer.hidden_tokens == answer.tokens:
                yield _event(answer.empty_chunk())
            if options.include_usage and answer.reports_usage:
                yield _event(answer.usage_chunk())
    if not (fault and fault.kind is Kind.NO_DONE):
        yield DONE


def _event(body: object, field: bytes = b"data") -> bytes:
    return field + b": " + orjson.dumps(body) + b"\n\n"

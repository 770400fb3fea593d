"""The engine's HTTP transport, with our work before a request's clock starts and after it stops.

This is the one module that imports the engine, and only the engine's workers import it. A surprise from
another release of the engine is noted, and the request goes on as if there were no plugin.
"""

# ruff: noqa: TID251
# mypy: disable-error-code="import-not-found"

import asyncio
import inspect
import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiperf.transports.aiohttp_transport import AioHttpTransport

from aiperf_runner.causes import DROPPED
from aiperf_runner.engine.plugin import answers
from aiperf_runner.engine.plugin.lengths import Spellings
from aiperf_runner.engine.plugin.notes import SETTINGS_VARIABLE, Note, Settings, WorkerHealth, write_note

LAG_SAMPLE_SECONDS, SAMPLES_PER_NOTE = 0.05, 10
# A connection that was closed before the request left fails within a round trip. A later loss is a failure.
STALE_NS = 500_000_000


class WatchfulTransport(AioHttpTransport):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._settings = Settings(**json.loads(os.environ[SETTINGS_VARIABLE]))
        self._health = WorkerHealth(secrets.token_hex(6))
        self._accepted: dict[tuple[int | None, int], int] = {}  # the spelling, by URL and by choices
        self._measuring = 0  # open requests, outside a warm-up
        self._lag_sampler: asyncio.Task[None] | None = None
        self._parser: Any = None
        self._note(self._health)

    async def send_request(self, request_info: Any, payload: Any, *, first_token_callback: Any = None) -> Any:
        spellings, server, measured = None, (None, 0), False
        with self._guard():
            measured = request_info.credit_phase != "warmup"
            self._lag_sampler = self._lag_sampler or asyncio.create_task(self._sample_lag())
            if isinstance(payload, bytes) and self.model_endpoint.endpoint.type in ("chat", "completions"):
                exact, either = self._settings.exact_lengths, self._settings.either_length_field
                spellings = Spellings(payload, exact=exact, either_field=either)
                server = request_info.url_index, spellings.last
        number: int | None = self._accepted.get(server, 0)
        first_sent = time.perf_counter_ns()
        self._measuring += measured
        try:
            while number is not None:
                if spellings:
                    payload = request_info.payload_bytes = spellings.body(number)
                record = await self._send_once(request_info, payload, first_token_callback)
                tried, number = number, None
                with self._guard():
                    _judge(record, request_info)
                    if not record.error:
                        self._accepted[server] = min(tried, self._accepted.get(server, tried))
                    elif _met_a_closed_connection(record) and record.end_perf_ns - first_sent < STALE_NS:
                        self._health.resent += 1
                        number = tried
                    elif spellings and self._accepted.get(server) != tried:
                        number = spellings.after_refusal(tried, record.status, record.error.message)
        finally:
            self._measuring -= measured
        return record

    async def _send_once(self, request: Any, payload: Any, on_first_token: Any) -> Any:
        """The engine cancels what is open when a duration ends, and drops all that it had received."""
        messages: list[Any] = []

        async def keep(since_start_ns: int, message: Any) -> bool:
            nonlocal on_first_token
            messages.append(message)
            if on_first_token and await on_first_token(since_start_ns, message):
                on_first_token = None
            return False  # so the engine hands over the next one too

        started = time.perf_counter_ns()
        try:
            return await super().send_request(request, payload, first_token_callback=keep)
        except asyncio.CancelledError:
            with self._guard():
                self._note(self._unfinished(request, started, time.perf_counter_ns(), messages))
            raise

    def _unfinished(self, request: Any, started: int, ended: int, messages: list[Any]) -> Note:
        """In the shape of the engine's own records, and by the leader's clock, as they are."""
        from aiperf.plugin import plugins

        kind = self.model_endpoint.endpoint.type
        self._parser = self._parser or plugins.get_class("endpoint", kind)(model_endpoint=self.model_endpoint)
        chunks = [message for message in messages if message.get_text()]
        while chunks and not getattr(self._parser.parse_response(chunks[0]), "data", None):
            del chunks[0]
        nanoseconds = {}
        if chunks:
            first, last = chunks[0].perf_ns, chunks[-1].perf_ns
            nanoseconds["time_to_first_token"] = first - started
            # The next token had not come by the end, so the silence before the end counts too.
            gaps = (last - first) / max(len(chunks) - 1, 1), (ended - first) / len(chunks)
            nanoseconds["inter_token_latency"] = max(gaps)
        to_leaders_clock = request.credit_issued_ns - request.drop_perf_ns
        return {
            "unfinished": {"chunks": len(chunks)},
            "metadata": {
                "phase_name": request.phase_name,
                "benchmark_phase": str(request.credit_phase),
                "conversation_id": request.conversation_id,
                "turn_index": request.turn_index,
                "credit_issued_ns": request.credit_issued_ns,
                "request_start_ns": started + to_leaders_clock,
                "request_end_ns": ended + to_leaders_clock,
            },
            "metrics": {tag: {"value": value / 1e6, "unit": "ms"} for tag, value in nanoseconds.items()},
        }

    async def _sample_lag(self) -> None:
        """A chunk's timestamp is as late as a timer is, for a CPU limit, a neighbour or our own work."""
        while True:
            for _ in range(SAMPLES_PER_NOTE):
                due = time.perf_counter() + LAG_SAMPLE_SECONDS
                await asyncio.sleep(LAG_SAMPLE_SECONDS)
                if self._measuring:
                    self._health.lag_seconds += max(time.perf_counter() - due, 0)
                    self._health.lag_samples += 1
            self._note(self._health)

    def _note(self, note: WorkerHealth | Note) -> None:
        with suppress(OSError):
            write_note(self._settings, note)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - the run goes on, and says that it was not checked
            if not self._health.trouble:
                self._health.trouble = repr(error)[:500]
                self._note(self._health)


def _judge(record: Any, request: Any) -> None:
    """Gives a bad answer an error, so that the engine's own files count it as we do."""
    from aiperf.common.models import ErrorDetails

    fault, broke = None, record.error and record.error.type
    if broke == "SSEResponseError":  # the engine knows `event: error`, and from 0.14 an error in a chunk
        fault = answers.fault_in_engine_error(record.error.message)
    elif broke not in (None, "ClientPayloadError"):
        return
    elif record.responses and hasattr(record.responses[0], "packets"):
        fields = [field for message in record.responses for field in message.packets if field.value]
        data = [field.value for field in fields if field.name == "data"]
        errors = [field.value for field in fields if field.name == "error"]
        fault = answers.fault_in_stream(data, errors, request.turns[-1].max_tokens if request.turns else None)
    elif record.responses and hasattr(body := record.responses[0], "text"):
        fault = answers.fault_in_body(body.text, body.content_type)
    if broke and not fault:
        fault = answers.Fault(answers.ANSWER_CUT, record.error.message)
    if fault:
        record.error = ErrorDetails(type=fault.kind, message=fault.message)


def _met_a_closed_connection(record: Any) -> bool:
    """llama.cpp offers to keep a connection and then closes it, and any server closes an idle one."""
    return (
        record.status is None
        and record.error.type in DROPPED
        and record.trace_data.connection_reused_perf_ns is not None
    )


def _parameters(transport: Any) -> list[str]:
    return list(inspect.signature(transport.send_request).parameters)


Transport = (
    WatchfulTransport if _parameters(WatchfulTransport) == _parameters(AioHttpTransport) else AioHttpTransport
)

"""When each token is due, in real time. Deadlines are absolute, so lateness does not add up."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from hack.mock_server.scheduler import Request, Scheduler, Server
from hack.mock_server.settings import Settings

DEFAULT_TTFT_MS = 20


@dataclass
class Gauges:
    running: int = 0
    waiting: int = 0
    kv_cache_share: float = 0


class Pace(Protocol):
    gauges: Gauges

    def tokens(self, request: Request) -> AsyncGenerator[int]:
        """Yields each token's index when it is due, and fills in the request's times on the loop's clock."""


class Batched:
    """Drives the scheduler. Its steps begin and end when they would in virtual time."""

    def __init__(self, server: Server, on_preemptions: Callable[[int], None] = lambda count: None) -> None:
        self.gauges = Gauges()
        self._scheduler = Scheduler(server)
        self._on_preemptions = on_preemptions
        self._arrivals: deque[Request] = deque()
        self._abandoned: list[Request] = []
        self._progress: dict[Request, asyncio.Event] = {}
        self._driver: asyncio.Task[None] | None = None

    async def tokens(self, request: Request) -> AsyncGenerator[int]:
        self._progress[request] = progress = asyncio.Event()
        self._arrivals.append(request)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive(request.sent))
        try:
            for index in range(request.output_tokens):
                while self._scheduler.generated(request) <= index:
                    await progress.wait()
                    progress.clear()
                yield index
        finally:
            del self._progress[request]
            if not request.ended:
                self._abandoned.append(request)

    async def _drive(self, now: float) -> None:
        """Runs until there is nothing to do, so an idle server costs nothing."""
        scheduler, arrivals, clock = self._scheduler, self._arrivals, asyncio.get_running_loop().time
        while True:
            # When we are late, a request must not join a step that was due before it came.
            while arrivals and arrivals[0].sent <= now:
                if (request := arrivals.popleft()) in self._progress:
                    scheduler.add(request)
            while self._abandoned:
                scheduler.abort(self._abandoned.pop())

            preemptions = scheduler.preemptions
            step = scheduler.begin_step(now)
            self._on_preemptions(scheduler.preemptions - preemptions)
            self.gauges = Gauges(
                running=scheduler.running + (len(step.prefilled) if step else 0),
                waiting=len(scheduler.waiting),
                kv_cache_share=scheduler.kv_tokens / scheduler.server.kv_cache_tokens,
            )
            if step is None:
                if not arrivals:
                    return
                now = arrivals[0].sent
                continue

            now += step.seconds
            await asyncio.sleep(now - clock())
            ended = scheduler.end_step(step, now)
            for request in chain(scheduler.decoding, ended):
                if progress := self._progress.get(request):
                    progress.set()


class Fixed:
    """Times that no other request moves, for tests that need an exact figure whatever their load."""

    def __init__(self, settings: Settings) -> None:
        self.gauges = Gauges()
        self._ttft_ms = DEFAULT_TTFT_MS if settings.ttft_ms is None else settings.ttft_ms
        self._itl_ms = settings.step_ms if settings.itl_ms is None else settings.itl_ms
        self._capacity = settings.capacity

    async def tokens(self, request: Request) -> AsyncGenerator[int]:
        clock = asyncio.get_running_loop().time
        uncached_share = 1 - request.cached_tokens / max(request.input_tokens, 1)
        request.admitted = due = request.sent
        self.gauges.running += 1
        try:
            for index in range(request.output_tokens):
                delay_ms = self._itl_ms if index else self._ttft_ms * uncached_share
                slowdown = max(1, self.gauges.running / self._capacity) if self._capacity else 1
                due += delay_ms * slowdown / 1000
                await asyncio.sleep(due - clock())
                if index == 0:
                    request.first_token = due
                request.ended = due
                yield index
        finally:
            self.gauges.running -= 1

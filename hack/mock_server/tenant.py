"""One simulated model server: its settings, counters and prefix cache. No I/O."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field

from hack.mock_server.faults import Fault, Kind, among_share
from hack.mock_server.metrics import Metrics
from hack.mock_server.pace import Batched, Fixed, Pace
from hack.mock_server.scheduler import Request
from hack.mock_server.settings import BLOCK_TOKENS, DEFAULT_MODEL, Settings


@dataclass
class Stats:
    requests: int = 0
    """Inference requests received, however they were answered."""
    completed: int = 0
    """Requests that got a whole answer."""
    errors: int = 0
    """Requests that got an error status."""
    faults: int = 0
    """Requests that the fault applied to."""
    in_flight: int = 0
    peak_concurrency: int = 0
    distinct_prompts: int = 0
    by_client: Counter[str] = field(default_factory=Counter)
    first_request_at: float | None = None
    last_request_at: float | None = None
    last_headers: dict[str, str] = field(default_factory=dict)
    last_fields: dict[str, object] = field(default_factory=dict)
    """The last request's body, without its prompt."""
    cached_tokens: int = 0
    cache_resets: int = 0
    probes: int = 0
    """Requests for health or the model list."""


class Tenant:
    def __init__(self, settings: Settings) -> None:
        self.stats = Stats()
        self._prompts: set[int] = set()
        self._cached_prefixes: set[int] = set()
        self._reconfigured = asyncio.Event()
        self.configure(settings)
        self.restart()

    def restart(self) -> None:
        """What a scrape would see of a new process. Requests in flight go on."""
        self.metrics = Metrics(self.model_ids[0] if self.model_ids else DEFAULT_MODEL)
        self._cached_prefixes.clear()

    def configure(self, settings: Settings) -> None:
        """Requests in flight end at the pace at which they began."""
        self.settings = settings
        self.pace: Pace = (
            Batched(settings.server, on_preemptions=lambda count: self.metrics.preemptions.inc(count))
            if settings.batches
            else Fixed(settings)
        )
        self._ready_at = time.monotonic() + settings.not_ready_seconds
        self._reconfigured.set()
        self._reconfigured = asyncio.Event()

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self._ready_at

    @property
    def is_ollama(self) -> bool:
        return self.settings.fault is not None and self.settings.fault.kind is Kind.OLLAMA

    @property
    def model_ids(self) -> list[str]:
        names = [DEFAULT_MODEL] if self.settings.models is None else self.settings.models
        return [self._model_id(name) for name in names]

    def serves(self, model: str) -> bool:
        return self.settings.models is None or self._model_id(model) in self.model_ids

    def _model_id(self, name: str) -> str:
        return f"{name}:latest" if self.is_ollama and ":" not in name else name

    @contextmanager
    def serving(self, client: str, headers: dict[str, str]) -> Iterator[int]:
        """Counts a request while it is in flight, and yields its number."""
        stats = self.stats
        stats.requests += 1
        stats.by_client[client] += 1
        stats.last_headers = headers
        stats.last_request_at = time.time()
        stats.first_request_at = stats.first_request_at or stats.last_request_at
        stats.in_flight += 1
        stats.peak_concurrency = max(stats.peak_concurrency, stats.in_flight)
        try:
            yield stats.requests - 1
        finally:
            stats.in_flight -= 1

    def record_prompt(self, prompt: str) -> None:
        self._prompts.add(hash(prompt))
        self.stats.distinct_prompts = len(self._prompts)

    def should_fail(self, number: int) -> bool:
        elapsed = time.time() - (self.stats.first_request_at or 0)
        return fails(self.settings, number, elapsed)

    def take_fault(self, number: int) -> Fault | None:
        fault = self.settings.fault
        if fault is None or not among_share(fault.share, number):
            return None
        self.stats.faults += 1
        return fault

    def stalls(self, number: int) -> bool:
        return self.settings.stall_after is not None and number >= self.settings.stall_after

    async def wait_while_stalled(self, number: int) -> None:
        while self.stalls(number):
            await self._reconfigured.wait()

    def use_cache(self, prompt: Sequence[int]) -> int:
        """Caches the prompt in whole blocks, and returns how many of its tokens were cached already."""
        if not self.settings.prefix_cache:
            return 0
        cached = prefix = 0
        for end in range(BLOCK_TOKENS, len(prompt) + 1, BLOCK_TOKENS):
            prefix = hash((prefix, *prompt[end - BLOCK_TOKENS : end]))
            if prefix in self._cached_prefixes:
                cached = end
            self._cached_prefixes.add(prefix)
        self.stats.cached_tokens += cached
        self.metrics.prefix_queries.inc(len(prompt))
        self.metrics.prefix_hits.inc(cached)
        return cached

    async def generate(self, request: Request, finish_reason: str) -> AsyncGenerator[int]:
        """Yields each token's index when it is due."""
        if not request.output_tokens:
            return
        metrics = self.metrics
        async with aclosing(self.pace.tokens(request)) as tokens:
            async for index in tokens:
                if index == 0:
                    metrics.prompt_tokens.inc(request.input_tokens)
                metrics.generation_tokens.inc()
                if index == request.output_tokens - 1:
                    metrics.record_ended(request, finish_reason)
                    self.stats.completed += finish_reason in ("length", "stop")
                yield index

    def reset_cache(self) -> None:
        self._cached_prefixes.clear()
        self.stats.cache_resets += 1


def fails(settings: Settings, number: int, elapsed: float) -> bool:
    """Whether request `number`, arriving `elapsed` seconds after the first, gets an injected error."""
    first, end = settings.error_requests or (0, math.inf)
    since, until = settings.error_seconds or (-math.inf, math.inf)
    in_window = first <= number < end and since <= elapsed < until
    return in_window and among_share(settings.error_rate, number - first)

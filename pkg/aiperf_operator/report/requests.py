"""Bins the engine's per-request records as they stream past, in memory that does not grow with them."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from aiperf_operator.analysis.requests import record_reader
from aiperf_runner.measure.requests import ITL, LATENCY, TTFT, Ending, Request

LATENCIES = (TTFT, ITL, LATENCY)
# Values are counted in buckets of equal ratio. These many span a factor of e.
FINE, COARSE = 1000, 50
MAX_SLICES = 160
MIN_REQUESTS_A_SLICE = 8
FIRST_SLICE_SECONDS = 2**-4
BARS = 60
FAR_FROM_THE_REST = 4  # as a factor
MAX_ERROR_KINDS = 20
MAX_ERROR_TEXT = 500


@dataclass(frozen=True, slots=True)
class Histogram:
    edges: list[float]  # one more than the counts
    counts: list[int]
    logarithmic: bool  # whether the bars have equal ratios and not equal widths
    left_out: int  # requests so far from the rest that they would squeeze the bars


@dataclass(frozen=True, slots=True)
class Timeline:
    """Each request counts in the slice of time in which it ended."""

    slice_seconds: float
    seconds: list[float]  # the middle of each slice, from the first request's start
    succeeded: list[float]  # a second
    failed: list[float]
    percentiles: dict[str, dict[str, list[float | None]]]  # by metric and statistic


@dataclass(slots=True)
class ErrorKind:
    kind: str
    example: str
    count: int = 0


@dataclass(frozen=True, slots=True)
class Requests:
    """Of the measured phases. A few dozen kilobytes, however many there were."""

    succeeded: int
    failed: int
    cancelled: int
    unreadable: int  # lines
    histograms: dict[str, Histogram]
    timeline: Timeline | None
    errors: list[ErrorKind]


@dataclass(slots=True)
class _Slice:
    succeeded: int = 0
    failed: int = 0
    buckets: tuple[Counter[int], ...] = field(default_factory=lambda: tuple(Counter() for _ in LATENCIES))


class Binner:
    """`feed` takes the file's bytes in pieces of any size."""

    def __init__(self) -> None:
        self._reader = record_reader(LATENCIES)
        self._buckets: tuple[Counter[int], ...] = tuple(Counter() for _ in LATENCIES)
        self._slices: dict[int, _Slice] = defaultdict(_Slice)
        self._slice_seconds = FIRST_SLICE_SECONDS
        self._errors: dict[str, ErrorKind] = {}
        self._cancelled = 0
        self._origin: float | None = None
        self._start, self._end = math.inf, -math.inf  # from the origin

    def feed(self, chunk: bytes) -> None:
        for request in self._reader.feed(chunk):
            if request.measured:
                self._add(request)

    def finish(self) -> Requests:
        self.feed(b"\n")
        succeeded = sum(each.succeeded for each in self._slices.values())
        failed = sum(each.failed for each in self._slices.values())
        wanted = max((succeeded + failed) // MIN_REQUESTS_A_SLICE, 4)
        while self._slices and (self._end - self._start) / self._slice_seconds > wanted:
            self._widen_slices()
        return Requests(
            succeeded,
            failed,
            self._cancelled,
            self._reader.unreadable,
            {tag: _histogram(each) for tag, each in zip(LATENCIES, self._buckets, strict=True) if each},
            self._timeline() if self._end > self._start else None,
            sorted(self._errors.values(), key=lambda each: -each.count),
        )

    def _add(self, request: Request) -> None:
        if request.ending is Ending.UNFINISHED:
            return
        if request.ending is Ending.CANCELLED:
            self._cancelled += 1
            return
        if self._origin is None:
            self._origin = request.started
        start, end = request.started - self._origin, request.ended - self._origin
        if start < self._start or end > self._end or end < self._start:
            self._start, self._end = min(self._start, start, end), max(self._end, end)
            while (self._end - self._start) / self._slice_seconds > MAX_SLICES:
                self._widen_slices()
        now = self._slices[int(end // self._slice_seconds)]
        if request.ending is Ending.FAILED:
            now.failed += 1
            self._count_error(request)
            return
        now.succeeded += 1
        for tag, whole, sliced in zip(LATENCIES, self._buckets, now.buckets, strict=True):
            if (value := request.values.get(tag)) is not None:
                logarithm = math.log(value if value > 1e-3 else 1e-3)
                whole[round(logarithm * FINE)] += 1
                sliced[round(logarithm * COARSE)] += 1

    def _count_error(self, request: Request) -> None:
        kind = request.error_kind[:MAX_ERROR_TEXT]
        if kind not in self._errors and len(self._errors) >= MAX_ERROR_KINDS:
            kind = "Others"
        if kind not in self._errors:
            self._errors[kind] = ErrorKind(kind, request.error_message[:MAX_ERROR_TEXT])
        self._errors[kind].count += 1

    def _widen_slices(self) -> None:
        narrow, self._slices = self._slices, defaultdict(_Slice)
        self._slice_seconds *= 2
        for index, each in narrow.items():
            wide = self._slices[index // 2]
            wide.succeeded += each.succeeded
            wide.failed += each.failed
            for into, buckets in zip(wide.buckets, each.buckets, strict=True):
                into.update(buckets)

    def _timeline(self) -> Timeline:
        width = self._slice_seconds
        first, last = min(self._slices), max(self._slices)
        spans = [
            (max(index * width, self._start), min((index + 1) * width, self._end), self._slices[index])
            for index in range(first, last + 1)
        ]
        # A sliver at either end would show as a wild rate.
        spans = [span for span in spans if span[1] - span[0] >= width / 2 or span[2].failed] or spans
        lengths = [max(end - start, width / 2) for start, end, _ in spans]
        percentiles = {}
        for at, tag in enumerate(LATENCIES):
            if self._buckets[at]:
                found = [_quantiles(each.buckets[at], COARSE, (0.5, 0.99)) or [] for _, _, each in spans]
                percentiles[tag] = {
                    stat: [pair[place] if pair else None for pair in found]
                    for place, stat in enumerate(("p50", "p99"))
                }
        return Timeline(
            width,
            [((start + end) / 2 - self._start) for start, end, _ in spans],
            [span[2].succeeded / length for span, length in zip(spans, lengths, strict=True)],
            [span[2].failed / length for span, length in zip(spans, lengths, strict=True)],
            percentiles,
        )


async def bin_requests(chunks: AsyncIterator[bytes]) -> Requests:
    binner = Binner()
    async for chunk in chunks:
        await asyncio.to_thread(binner.feed, chunk)
    return await asyncio.to_thread(binner.finish)


def _quantiles(buckets: Counter[int], scale: int, shares: Sequence[float]) -> list[float]:
    """`shares` must ascend. Empty if the buckets are."""
    found: list[float] = []
    total, seen = buckets.total(), 0
    for bucket in sorted(buckets):
        seen += buckets[bucket]
        while len(found) < len(shares) and seen >= total * shares[len(found)]:
            found.append(math.exp(bucket / scale))
    return found


def _histogram(buckets: Counter[int]) -> Histogram:
    """Bars hold equal numbers of buckets; uneven ones would draw a comb that is not in the data."""
    tail = min(max(0.01, 2 / buckets.total()), 0.5)
    first, last = (math.log(each) * FINE for each in _quantiles(buckets, FINE, (tail, 1 - tail)))
    reach, total = math.log(FAR_FROM_THE_REST) * FINE, buckets.total()
    buckets = Counter({at: count for at, count in buckets.items() if first - reach <= at <= last + reach})
    low, high = min(buckets), max(buckets)
    bars = min(BARS, max(10, 2 * math.isqrt(buckets.total())))
    per_bar = math.ceil((high - low + 1) / bars)
    counts = [0] * ((high - low) // per_bar + 1)
    for bucket, count in buckets.items():
        counts[(bucket - low) // per_bar] += count
    edges = [math.exp((low + bar * per_bar - 0.5) / FINE) for bar in range(len(counts) + 1)]
    return Histogram(edges, counts, edges[-1] > 2 * edges[0], total - buckets.total())

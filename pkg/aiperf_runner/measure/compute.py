"""Works out the figures of some of a run's requests."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from aiperf_runner.measure.cost import COSTS, Price
from aiperf_runner.measure.figures import ALL_STATS, RANKS, USUAL_STATS, Figures, Metric, rounded
from aiperf_runner.measure.requests import (
    GOOD,
    INPUT_TOKENS,
    ITL,
    LATENCY,
    OUTPUT_TOKENS,
    TTFT,
    Ending,
    RequestTable,
)
from aiperf_runner.measure.unfinished import count_overdue, ordered_values

CACHE_SHARE = "overall_usage_prompt_cache_read_pct"
# Every run reports these, in this order.
HEADLINE = (
    *("request_throughput", "output_token_throughput", TTFT, ITL, LATENCY, INPUT_TOKENS, OUTPUT_TOKENS),
    *("output_token_throughput_per_user", "benchmark_duration", "request_count", "goodput"),
    *COSTS,  # if the server has a price
    CACHE_SHARE,
)
# Each rate's unit, and the metrics whose sum it counts. With none it counts requests.
RATES = {
    "request_throughput": ("requests/sec", ()),
    "output_token_throughput": ("tokens/sec", (OUTPUT_TOKENS,)),
    "input_token_throughput": ("tokens/sec", (INPUT_TOKENS,)),
    "total_token_throughput": ("tokens/sec", (INPUT_TOKENS, OUTPUT_TOKENS)),
    "goodput": ("requests/sec", (GOOD,)),
}
STRETCHES = 8
MIN_STRETCH_REQUESTS = 2


@dataclass(frozen=True)
class Span:
    """A part of one phase: the requests that were sent in it, and its bounds in time."""

    rows: Sequence[int]
    start: float
    end: float
    neighbours: Sequence[int]  # all that may have been in flight during it


def metrics_to_keep(wanted: Collection[str]) -> set[str]:
    """The per-request metrics that `measure` needs to report these."""
    return {*HEADLINE, GOOD, *wanted} - {*RATES, *COSTS, "benchmark_duration", "request_count", CACHE_SHARE}


def whole_spans(table: RequestTable, stride: int = 1) -> list[Span]:
    """One for each phase. As in the engine's summary, only finished work counts in their rates."""
    spans = []
    for rows in (phase[::stride] for phase in table.phases.values()):
        start, end = min(table.started[row] for row in rows), max(table.ended[row] for row in rows)
        spans.append(Span(rows, start, end, [row for row in rows if table.endings[row] != Ending.UNFINISHED]))
    return spans


def measure(
    table: RequestTable, spans: Sequence[Span], wanted: Collection[str] = (), price: Price | None = None
) -> Figures:
    """The `wanted` metrics come first, with every statistic. Those that need the engine are left out."""
    rows = [row for span in spans for row in span.rows]
    counts = count(Counter(table.endings[row] for row in rows))
    finished, still_open = (table.ending_as(each, rows) for each in (Ending.SUCCEEDED, Ending.UNFINISHED))
    metrics = {}
    for tag in dict.fromkeys([*wanted, *HEADLINE]):
        if tag in RATES:
            if (rate := _rate(table, spans, RATES[tag][1])) is not None:
                metrics[tag] = Metric(RATES[tag][0], {"avg": rounded(rate)})
        elif tag == "good_request_fraction" and (good := table.values(GOOD, finished)):
            metrics[tag] = Metric("ratio", {"avg": rounded(sum(good) / counts.counted)})
        elif tag != GOOD and (values := ordered_values(table, tag, finished, still_open)):
            metrics[tag] = _distribution(table.units.get(tag, ""), values, tag in wanted, counts.error_rate)
    if price:
        metrics |= price.costs(
            *(_rate(table, spans, tags) for tags in ((), (INPUT_TOKENS,), (OUTPUT_TOKENS,)))
        )
    return replace(counts, metrics=metrics, overdue=count_overdue(table, finished, still_open))


def count(endings: Counter[int]) -> Figures:
    return Figures(endings[Ending.SUCCEEDED], endings[Ending.FAILED], endings[Ending.CANCELLED])


def stretches(
    table: RequestTable, spans: Sequence[Span], wanted: Collection[str], price: Price | None = None
) -> list[Figures]:
    """The samples that one run gives a gate. Neighbouring requests are not independent; stretches nearly are.

    Each stretch takes its share of every phase, so what differs between phases does not pass for noise.
    """
    if sum(len(span.rows) for span in spans) < STRETCHES * MIN_STRETCH_REQUESTS:
        return []
    return [
        measure(table, parts, wanted, price)
        for parts in zip(*(_split(table, span) for span in spans), strict=True)
    ]


def quantile(ordered: Sequence[float], rank: float) -> float:
    """Interpolated as NumPy and the engine do."""
    below, share = divmod(rank * (len(ordered) - 1), 1)
    low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
    return low + (high - low) * share


def _distribution(unit: str, ordered: list[float], wanted: bool, error_rate: float) -> Metric:
    stats = {
        stat: rounded(math.fsum(ordered) / len(ordered) if stat == "avg" else quantile(ordered, RANKS[stat]))
        for stat in (ALL_STATS if wanted else USUAL_STATS)
    }
    if not (wanted and 0 < error_rate < 1):
        return Metric(unit, stats)
    # Where the judge will look: for a ceiling on a high percentile, and for a floor on a low one.
    shifted = [rank / (1 - error_rate) for rank in RANKS.values() if rank >= 0.5]
    shifted += [(rank - error_rate) / (1 - error_rate) for rank in RANKS.values() if rank <= 0.5]
    ranks = sorted(round(rank, 6) for rank in shifted if 0 < rank < 1)
    return Metric(unit, stats, tuple((rank, rounded(quantile(ordered, rank))) for rank in ranks))


def _rate(table: RequestTable, spans: Sequence[Span], tags: tuple[str, ...]) -> float | None:
    """Each request's work is spread over its length, as requests end in waves that a bound would cut."""
    columns = [table.column(tag) for tag in tags]
    work: list[float] = []
    for span in spans:
        finished = table.ending_as(Ending.SUCCEEDED, span.neighbours)
        amounts = {row: sum(column[row] for column in columns) if columns else 1 for row in finished}
        amounts = {row: amount for row, amount in amounts.items() if not math.isnan(amount)}
        work += (amount * _share_inside(table, row, span) for row, amount in amounts.items())
        if amounts and (still_open := table.ending_as(Ending.UNFINISHED, span.neighbours)):
            # Each is taken for a usual request, or for a longer one if it has already lasted longer.
            usual, length = statistics.fmean(amounts.values()), statistics.fmean(map(table.length, amounts))
            work += (usual * _share_inside(table, row, span, length) for row in still_open)
    seconds = sum(span.end - span.start for span in spans)
    return math.fsum(work) / seconds if work and seconds > 0 else None


def _share_inside(table: RequestTable, row: int, span: Span, least_length: float = 0) -> float:
    inside = min(table.ended[row], span.end) - max(table.started[row], span.start)
    length = max(table.length(row), least_length)
    return max(inside, 0) / length if length else float(inside == 0)


def _split(table: RequestTable, span: Span) -> Iterator[Span]:
    rows = sorted(span.rows, key=table.started.__getitem__)
    # Rates are taken under full load alone: from the first answer until the last request left.
    first = max(span.start, min((table.ended[row] for row in span.neighbours), default=span.start))
    last = max(first, min(span.end, max((table.started[row] for row in span.neighbours), default=first)))
    for low, high in itertools.pairwise(step / STRETCHES for step in range(STRETCHES + 1)):
        start, end = first + low * (last - first), first + high * (last - first)
        in_flight = [
            row for row in span.neighbours if table.started[row] <= end and table.ended[row] >= start
        ]
        yield Span(rows[int(low * len(rows)) : int(high * len(rows))], start, end, in_flight)

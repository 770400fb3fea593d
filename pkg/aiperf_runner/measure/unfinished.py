"""Requests that were still open when a duration ended. They tend to be the slowest, so none may vanish."""

import bisect
import math
import statistics
from collections.abc import Sequence

from aiperf_runner.measure.requests import ITL, LATENCY, TTFT, RequestTable

# A request has failed once it has waited this many times as long as any other did for its first token.
PATIENCE, LEAST_PATIENCE_SECONDS = 3, 1.0
# One that is streaming is overdue once it has been open this many times as long as the slowest took.
OVERDUE = 1.5
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly


def unanswered(table: RequestTable) -> list[int]:
    """The rows of those that got no answer at all, though they were not just sent."""
    rows = range(len(table))
    waits = (table.answered_at(row) - table.started[row] for row in rows if table.answered_at(row) < math.inf)
    patience = max(PATIENCE * max(waits, default=0), LEAST_PATIENCE_SECONDS)
    return [row for row in rows if table.answered_at(row) == math.inf and table.length(row) > patience]


def count_overdue(table: RequestTable, finished: Sequence[int], still_open: Sequence[int]) -> int:
    slowest = max(map(table.length, finished), default=0) if still_open else 0
    return sum(table.length(row) > OVERDUE * slowest for row in still_open)


def ordered_values(
    table: RequestTable, tag: str, finished: Sequence[int], still_open: Sequence[int]
) -> list[float]:
    """Those of the finished requests, and what is known of the open ones."""
    values = table.values(tag, finished)
    at_least: list[float] = []
    if values and still_open and tag == ITL:  # over a few tokens it would be mostly noise
        usual = statistics.median(map(table.length, finished))
        values += table.values(ITL, [row for row in still_open if table.length(row) >= usual])
    elif values and tag == TTFT:
        values += table.values(TTFT, still_open)
        at_least = [1000 * table.length(row) for row in still_open if table.answered_at(row) == math.inf]
    elif values and tag == LATENCY:
        at_least = [1000 * table.length(row) for row in still_open]
    values.sort()
    # As in Kaplan and Meier's estimate, each takes a value from among the requests that lasted longer.
    for number, bound in enumerate(sorted(at_least, reverse=True), 1):
        longer = bisect.bisect_left(values, bound)
        drawn = longer + int(number * _GOLDEN % 1 * (len(values) - longer))
        values.insert(drawn, values[drawn] if drawn < len(values) else bound)
    return values

"""Notices users who still move as one, long after they started together.

Answers of one length end in the order that they began, so the opening burst comes round again each turn,
and can take dozens of turns to dissolve. No window is free of it; only a ramp prevents it.
"""

import math
import statistics

from aiperf_runner.measure.compute import Span, quantile
from aiperf_runner.measure.requests import TTFT, Ending, RequestTable

# Arrivals at random that keep this many waiting would hardly ever leave the queue empty for this share.
MIN_WAITING, MIN_EMPTY_SHARE = 4, 0.15
# Moving as one does no harm unless it makes some wait this much longer than others.
MIN_SPREAD, MIN_SPREAD_MS = 2, 100


def convoy_period(table: RequestTable, span: Span) -> float:
    """The seconds between one wave and the next, or 0 if there are no waves or they hold nobody up."""
    rows = table.ending_as(Ending.SUCCEEDED, span.rows)  # in the order that they were sent
    waits = sorted(table.values(TTFT, rows))
    if not waits or quantile(waits, 0.95) < max(MIN_SPREAD * waits[0], waits[0] + MIN_SPREAD_MS):
        return 0
    occupied, until = 0.0, -math.inf
    for row in rows:
        answered = table.answered_at(row)
        occupied += max(answered - max(table.started[row], until), 0)
        until = max(until, answered)
    empty_share = 1 - occupied / (until - span.start)
    is_convoy = empty_share > MIN_EMPTY_SHARE and sum(waits) / 1000 / occupied > MIN_WAITING
    return statistics.median(map(table.length, rows)) if is_convoy else 0

"""Finds the steady window: the requests that met neither the load's start nor its drain.

All users start at one instant and queue behind each other's prompts, and at the end they leave one by one.
Both are the load's doing and not the server's. The window follows from when requests were sent, and never
from how good their figures are.
"""

import bisect
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from aiperf_runner.measure.compute import Span, quantile
from aiperf_runner.measure.figures import Metric, rounded
from aiperf_runner.measure.requests import Ending, RequestTable

TOP_RATE = "saturated_request_throughput"
# Under a rate the server starts empty. It fills in about this many times a request's length.
FILLING_TURNS = 2
# A backlog that only wanders stays within about this many times the root of the number of arrivals.
WANDERING = 2
# The burst echoes for some turns, so a run that can spare them gives up more than the first.
MOST_OPENING_TURNS, MOST_OPENING_SHARE, ENOUGH_REQUESTS = 10, 1 / 3, 100


class Pacing(StrEnum):
    USERS = "users"  # each sends again when its answer ends
    RATE = "rate"
    SCRIPTED = "scripted"  # a trace or a changing rate, which has no steady state: all of it counts


@dataclass(frozen=True)
class Load:
    """The shape of a phase."""

    pacing: Pacing = Pacing.SCRIPTED
    users: int = 1
    ramp_seconds: float = 0
    ends_by_sessions: bool = False


@dataclass(frozen=True)
class Window:
    span: Span | None  # None if the phase was too short to settle
    left_out: int  # requests of the start and the drain
    turn: int  # requests in flight at once; a window holds at least one such turn
    backlog: int = 0  # requests that waited at the end, if their queue never stopped growing
    top_rate: float = 0  # the requests a second that the server then took in
    has_users: bool = False


def find_window(table: RequestTable, phase: str, load: Load) -> Window:
    everything = table.phases[phase]
    rows = sorted(everything, key=table.started.__getitem__)
    if load.ends_by_sessions:  # the drain begins when the last one has begun
        del rows[max(at for at, row in enumerate(rows) if table.opens_session[row] or not at) + 1 :]
    starts = [table.started[row] for row in rows]
    turn, opening, closing, backlog = 1, 0, 0, 0
    ramp = bisect.bisect_left(starts, starts[0] + load.ramp_seconds)
    if load.pacing == Pacing.USERS and load.users > 1:
        turn, closing = load.users, load.users - 1
        opening = _after_the_burst(table, rows, starts, max(ramp, turn), turn)
        if not ramp:
            spare = min(
                int(MOST_OPENING_SHARE * len(rows)), len(rows) - closing - max(ENOUGH_REQUESTS, 2 * turn)
            )
            opening = max(opening, min(spare, MOST_OPENING_TURNS * turn))
    elif load.pacing == Pacing.RATE:
        in_flight = _mean_in_flight(table, rows[ramp:])
        turn, closing = max(round(in_flight), 1), round(in_flight)
        opening, backlog = ramp + round(FILLING_TURNS * in_flight), _growing_backlog(table, rows[ramp:])
    inside = rows[opening : max(len(rows) - closing, 0)]
    left_out = opening + closing + len(everything) - len(rows)
    if len(inside) < turn or backlog:
        return Window(None, left_out, turn, backlog, _top_rate(table, rows[ramp:]) if backlog else 0)
    end = starts[-closing] if closing else max(table.ended[row] for row in inside)
    return Window(
        Span(inside, starts[opening], end, everything), left_out, turn, has_users=load.pacing == Pacing.USERS
    )


def saturation(windows: Sequence[Window]) -> dict[str, Metric]:
    """A figure for the summary of a run under which the queue never stopped growing."""
    rates = [window.top_rate for window in windows if window.top_rate]
    return {TOP_RATE: Metric("requests/sec", {"avg": rounded(min(rates))})} if rates else {}


def _after_the_burst(
    table: RequestTable, rows: Sequence[int], starts: list[float], first: int, users: int
) -> int:
    """A user whose first answer was short sends again while the others' prompts are still in the queue."""
    burst = [row for row in rows[first - users : first] if table.endings[row] == Ending.SUCCEEDED]
    answered = sorted(table.answered_at(row) for row in burst)
    # Not the very last: one straggler must not take the whole run for its start.
    return max(first, bisect.bisect_left(starts, quantile(answered, 0.98))) if answered else first


def _mean_in_flight(table: RequestTable, rows: Sequence[int]) -> float:
    """By Little's law. With the median length: a few requests that hang are no part of the load's shape."""
    seconds = table.started[rows[-1]] - table.started[rows[0]] if rows else 0
    if seconds <= 0:
        return len(rows)
    return (
        (len(rows) - 1) / seconds * statistics.median(table.ended[row] - table.started[row] for row in rows)
    )


def _growing_backlog(table: RequestTable, rows: Sequence[int]) -> int:
    if len(rows) < 3:
        return 0
    thirds = [table.started[rows[len(rows) * third // 3 - 1]] for third in (1, 2, 3)]
    served = [row for row in rows if table.endings[row] in (Ending.SUCCEEDED, Ending.UNFINISHED)]
    early, middle, late = (
        sum(table.started[row] <= at < table.answered_at(row) for row in served) for at in thirds
    )
    # Until the first answers come the backlog grows under any rate.
    had_answers = any(table.answered_at(row) < thirds[0] for row in served)
    grew = late - early > WANDERING * math.sqrt(len(rows) * 2 / 3)
    kept_growing = middle > early and late - middle > max((middle - early) / 2 - math.sqrt(len(rows)), 0)
    return late if had_answers and grew and kept_growing else 0


def _top_rate(table: RequestTable, rows: Sequence[int]) -> float:
    """From when the queue had surely formed until it was empty, so neither the start nor the drain counts."""
    formed = table.started[rows[len(rows) * 2 // 3 - 1]]
    served = (row for row in rows if table.endings[row] in (Ending.SUCCEEDED, Ending.UNFINISHED))
    answers = [at for at in map(table.answered_at, served) if formed < at < math.inf]
    return len(answers) / (max(answers) - formed) if answers else 0

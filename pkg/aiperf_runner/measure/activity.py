"""What the server says that it did during the steady window, beside what we sent it."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from statistics import fmean
from typing import NamedTuple

from aiperf_runner.measure.figures import Json, rounded
from aiperf_runner.measure.pace import Pace, find_pace
from aiperf_runner.measure.requests import OUTPUT_TOKENS, Ending, RequestTable
from aiperf_runner.measure.window import Window

FEWEST_READINGS = 3
FULL_BATCH = 0.97  # of the largest: a gauge is set after a step, when those that ended have left
EDGE_SECONDS = 0.5  # a request that ends this near a reading may be on either side of it
MAX_NOTE = 200


class Reading(NamedTuple):
    """One scrape of one replica. None is what its engine does not tell."""

    at: float
    running: float | None = None
    waiting: float | None = None
    kv_cache: float | None = None  # from 0 to 1
    # Counters.
    preemptions: float | None = None
    cache_hits: float | None = None
    cache_queries: float | None = None
    ended: float | None = None
    ended_seconds: float | None = None  # the latencies of those requests together
    ended_tokens: float | None = None  # their output


@dataclass(frozen=True)
class Activity:
    """Means over the window and sums over the replicas. Without `readings`, `note` says why."""

    engine: str = ""
    note: str = ""
    gpu_note: str = ""
    keeps_connections: bool = False
    readings: float = 0  # of the replica that gave the fewest
    replicas: float = 0
    running: float = 0
    waiting: float = 0
    largest_batch: float = 0
    kv_cache: float | None = None
    preemptions: float = 0
    queued: float = 0  # share of the readings that had a queue
    queued_at_full_batch: float = 0  # share of those
    queued_kv_cache: float | None = None  # its use in those
    busiest: float = 0  # requests in one replica
    idlest: float = 0
    idlest_queued: float = 0
    least_served: float | None = None  # one replica's share of the requests that ended
    served: float | None = None  # requests that the server ended
    latency: float | None = None  # their mean, in seconds
    # Our own side.
    in_flight: float = 0
    fewest_ended: float = 0
    most_ended: float = 0
    our_latency: float = 0
    pace: Pace | None = None

    def to_json(self) -> Json:
        def short(data: Json) -> Json:
            return {name: rounded(v) if isinstance(v, float) else v for name, v in data.items()}

        data = short(asdict(self)) | {"pace": self.pace and short(asdict(self.pace))}
        return {each.name: data[each.name] for each in fields(self) if data[each.name] != each.default}

    @staticmethod
    def from_json(data: Json | None) -> "Activity | None":
        """Raises ValueError or TypeError for what `to_json` did not write."""
        if not data:
            return None
        known: Json = {}
        for name, default in asdict(Activity()).items():
            if name == "pace" and name in data:
                known[name] = Pace(*(_number(data[name][each.name]) for each in fields(Pace)))
            elif name in data:
                known[name] = str(data[name])[:MAX_NOTE] if default == "" else _number(data[name])
        known["keeps_connections"] = bool(known.get("keeps_connections"))
        found = Activity(**known)
        is_negative = any(isinstance(value, float) and value < 0 for value in known.values())
        if is_negative or (found.replicas < 1 and (found.readings or found.served)):
            raise ValueError("no server did this")
        return found


def _number(value: float) -> float:
    if not abs(value) < 1e15:  # NaN too, which no status may hold
        raise ValueError(value)
    return float(value) if abs(value) > 1e-15 else 0


def growth(readings: Sequence[Reading], counter: str) -> float | None:
    """None if it is not told, or fell. A counter with labels appears only with its first count."""
    values = [getattr(each, counter) for each in readings]
    if not values or values[-1] is None or any((a or 0) > (b or 0) for a, b in itertools.pairwise(values)):
        return None
    return float(values[-1] - (values[0] or 0))


def total_growth(replicas: Sequence[Sequence[Reading]], counter: str) -> float | None:
    told = [growth(each, counter) for each in replicas if each and getattr(each[-1], counter) is not None]
    return sum(filter(None, told)) if told and None not in told else None


def find_activity(
    table: RequestTable, windows: Sequence[Window], replicas: Sequence[Sequence[Reading]]
) -> Activity:
    """Of the phase with the most load."""
    rows, window = max(zip(table.phases.values(), windows, strict=True), key=lambda each: each[1].turn)
    starts = sorted(table.started[row] for row in rows)
    # A queue that never stops growing leaves no steady window, and has a cause all the same.
    start, end = (window.span.start, window.span.end) if window.span else (starts[len(rows) // 3], starts[-1])
    inside = [[each for each in replica if start <= each.at <= end] for replica in replicas]
    gauged = [[each for each in replica if None not in (each.running, each.waiting)] for replica in inside]
    if (readings := min(map(len, gauged))) < FEWEST_READINGS:
        if max(map(len, gauged)) >= FEWEST_READINGS:
            return Activity(note="some of the server's replicas gave no metrics")
        if max(map(len, inside)) >= FEWEST_READINGS:
            return Activity(
                note="the server's metrics show no queue; TensorRT-LLM needs enable_iter_perf_stats"
            )
        return Activity(
            note=f"the steady load gave fewer than {FEWEST_READINGS} readings of the server's metrics"
        )

    counter = "ended" if any(each[-1].ended is not None for each in inside) else "ended_tokens"
    ended = total_growth(inside, counter)
    if ended is None and any(getattr(each[-1], counter) is not None for each in inside):
        return Activity(
            note="the server's counters fell: it restarted, or several replicas share one address"
        )

    def ours_between(low: float, high: float) -> list[int]:
        return [row for row in rows if low <= table.ended[row] <= high]

    firsts, lasts = ([each[edge].at for each in inside] for edge in (0, -1))
    possibly = ours_between(min(firsts) - EDGE_SECONDS, max(lasts) + EDGE_SECONDS)
    surely = ours_between(max(firsts) + EDGE_SECONDS, min(lasts) - EDGE_SECONDS)
    ours = table.ending_as(Ending.SUCCEEDED, ours_between(fmean(firsts), fmean(lasts)))
    served, seconds = ended, total_growth(inside, "ended_seconds")
    if counter == "ended_tokens":  # in answers of our usual length
        lengths = table.values(OUTPUT_TOKENS, ours)
        served = ended / fmean(lengths) if ended is not None and any(lengths) else None

    largest = [max(each.running or 0 for each in replica if each.at <= end) for replica in replicas]
    queued = [
        (each, most)
        for replica, most in zip(gauged, largest, strict=True)
        for each in replica
        if each.waiting
    ]
    running = [fmean(each.running or 0 for each in replica) for replica in gauged]
    waiting = [fmean(each.waiting or 0 for each in replica) for replica in gauged]
    loads = [a + b for a, b in zip(running, waiting, strict=True)]
    open_seconds = (min(table.ended[row], end) - max(table.started[row], start) for row in rows)
    return Activity(
        readings=readings,
        replicas=len(replicas),
        running=sum(running),
        waiting=sum(waiting),
        largest_batch=max(largest),
        kv_cache=_mean([each.kv_cache for replica in gauged for each in replica]),
        preemptions=total_growth(inside, "preemptions") or 0,
        queued=len(queued) / sum(map(len, gauged)),
        queued_at_full_batch=_mean([(each.running or 0) >= FULL_BATCH * most for each, most in queued]) or 0,
        queued_kv_cache=_mean([each.kv_cache for each, _ in queued]),
        busiest=max(loads),
        idlest=min(loads),
        idlest_queued=fmean(bool(each.waiting) for each in gauged[loads.index(min(loads))]),
        least_served=min(growth(each, counter) or 0 for each in inside) / ended if ended else None,
        served=served,
        latency=seconds / served if seconds and served else None,
        in_flight=sum(each for each in open_seconds if each > 0) / (end - start),
        fewest_ended=len(table.ending_as(Ending.SUCCEEDED, surely)),
        most_ended=len(possibly),
        our_latency=_mean([table.length(row) for row in ours]) or 0,
        pace=find_pace(table, rows, start, end),
    )


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None

"""Follows the engine's records as they are written: for progress, and for the figures at the end."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from aiperf_runner.causes import Causes, explained
from aiperf_runner.engine.records import RecordReader
from aiperf_runner.measure.compute import RATES, count, measure, metrics_to_keep, whole_spans
from aiperf_runner.measure.figures import Figures, Metric, rounded
from aiperf_runner.measure.requests import Ending, Request, RequestTable
from aiperf_runner.measure.unfinished import unanswered

READ_BYTES = 2**20
MIN_HANG_SECONDS = 5
LIVE_SAMPLE = 1000  # requests; live figures must take no CPU from the load


@dataclass
class PhaseTally:
    sent: int = 0
    completed: int = 0
    errors: int = 0
    first_issued: float = math.inf
    last_issued: float = -math.inf
    last_ended: float = -math.inf
    slowest: float = 0.0

    def add(self, request: Request) -> None:
        self.errors += request.ending is Ending.FAILED
        self.first_issued = min(self.first_issued, request.issued)
        self.last_issued = max(self.last_issued, request.issued)
        self.sent += 1
        if request.ending is not Ending.UNFINISHED:
            self.completed += 1
            self.last_ended = max(self.last_ended, request.ended)
            self.slowest = max(self.slowest, request.ended - request.issued)

    def hang_before(self, end: float) -> float:
        """How long no request had ended by `end`, if neither slow answers nor sparse arrivals explain it."""
        silence, usual_gap = end - self.last_ended, (self.last_ended - self.first_issued) / self.completed
        return silence if silence > max(MIN_HANG_SECONDS, 3 * self.slowest, 20 * usual_gap) else 0


class Tally:
    def __init__(self, path: Path, wanted: Collection[str], slos: Mapping[str, float]) -> None:
        self.current_phase = ""
        self.phases: dict[str, PhaseTally] = defaultdict(PhaseTally)  # warm-ups too; the rest leaves them out
        self.table = RequestTable(metrics := metrics_to_keep(wanted))
        self.reader = RecordReader(metrics, slos)
        self.table.units = self.reader.units
        self.sessions = self.repeated_sessions = 0
        self.causes = Causes()
        self._path = path
        self._offset = 0
        self._endings: Counter[int] = Counter()
        self._errors: Counter[str] = Counter()
        self._error_examples: dict[str, str] = {}
        self._conversations: set[int] = set()

    def catch_up(self) -> bool:
        """Reads some of the records written since the last call. Returns whether there were any."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                chunk = file.read(READ_BYTES)
        except FileNotFoundError:
            return False
        self._offset += len(chunk)
        for request in self.reader.feed(chunk):
            self._add(request)
        return bool(chunk)

    def add_unfinished(self, records: bytes) -> None:
        """With a reader of their own, as the engine may have been killed in the middle of a line."""
        for request in RecordReader(()).feed(records):
            self._add(request)

    def fail_the_unanswered(self) -> None:
        """Once the load is over."""
        for row in unanswered(self.table):
            self.table.endings[row] = Ending.FAILED
            self._count_error(
                "NoAnswer", f"nothing had come after {self.table.length(row):.1f} s, when the duration ended"
            )

    def live_figures(self) -> Figures:
        """The counts are exact. The rest comes from an even sample."""
        stride = len(self.table) // LIVE_SAMPLE + 1
        metrics = dict(measure(self.table, whole_spans(self.table, stride)).metrics)
        for tag in RATES.keys() & metrics.keys():
            metrics[tag] = Metric(metrics[tag].unit, {"avg": rounded(stride * metrics[tag].stats["avg"])})
        return replace(count(self._endings), metrics=metrics)

    def hang(self, cut_off: dict[str, float]) -> str | None:
        """Without this, a run with a duration would pass on what it measured before the server hung."""
        for name, end in cut_off.items():
            if name in self.phases and self.phases[name].completed:
                if silence := self.phases[name].hang_before(end):
                    return (
                        f"no request ended in the last {silence:.0f} s of the phase {name}; check the server"
                    )
            elif self._endings[Ending.SUCCEEDED]:  # with none, the verdict is that nothing was measured
                return f"no request of the phase {name} ended; check the server, or give it a longer duration"
        return None

    def commonest_error(self) -> str:
        if not self._errors:
            return ""
        [(kind, count)] = self._errors.most_common(1)
        return f"{kind} ({count} times): {explained(self._error_examples[kind])}"

    def _count_error(self, kind: str, message: str) -> None:
        self._errors[kind] += 1
        self._error_examples.setdefault(kind, message)

    def _add(self, request: Request) -> None:
        self.current_phase = request.phase
        self.phases[request.phase].add(request)
        if request.ending is Ending.FAILED:
            self._count_error(request.error_kind, request.error_message)
        if request.conversation is not None:
            if request.measured:
                self.sessions += 1
                self.repeated_sessions += hash(request.conversation) in self._conversations
            self._conversations.add(hash(request.conversation))
        if request.measured:
            self.table.add(request)
            self.causes.add(request)
            self._endings[request.ending] += 1

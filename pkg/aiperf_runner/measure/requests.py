"""A request as it was measured, and a table that holds millions of them."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

TTFT, ITL, LATENCY = "time_to_first_token", "inter_token_latency", "request_latency"
INPUT_TOKENS, OUTPUT_TOKENS = "input_sequence_length", "output_sequence_length"
CHUNK_GAPS = "inter_chunk_latency"
GOOD = "good_request_count"
EDGE_GAPS = 12


class Ending(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    CANCELLED = 2  # on purpose
    UNFINISHED = 3  # open when a duration ended; its values are those so far


@dataclass(slots=True)
class Request:
    """Times are seconds since the epoch."""

    phase: str
    measured: bool  # not in a warm-up
    ending: Ending
    issued: float  # when it was due to leave
    started: float
    ended: float
    values: dict[str, float]  # by metric
    chunk_gaps: Sequence[float] = ()  # in ms
    conversation: str | None = None  # set on the first turn alone
    error_kind: str = ""
    error_message: str = ""
    # Seconds that its first and its last EDGE_GAPS gaps took. 0 if it had too few.
    head: float = 0
    tail: float = 0


class RequestTable:
    """The measured requests, by column. A row is a number, in the order that requests were added."""

    def __init__(self, metrics: Iterable[str]) -> None:
        self.phases: dict[str, array[int]] = defaultdict(lambda: array("I"))  # the rows of each
        self.started, self.ended, self.endings = array("d"), array("d"), array("b")
        self.opens_session = array("b")
        self.heads, self.tails = array("f"), array("f")
        self.units: dict[str, str] = {}
        tags = {TTFT, *metrics}
        self._columns = {tag: array("d") for tag in tags - {CHUNK_GAPS}}  # NaN where there is no value
        self._chunk_gaps: list[array[float]] | None = [] if CHUNK_GAPS in tags else None

    def __len__(self) -> int:
        return len(self.started)

    def add(self, request: Request) -> None:
        self.phases[request.phase].append(len(self))
        self.started.append(request.started)
        self.ended.append(request.ended)
        self.endings.append(request.ending)
        self.opens_session.append(request.conversation is not None)
        self.heads.append(request.head)
        self.tails.append(request.tail)
        for tag, column in self._columns.items():
            column.append(request.values.get(tag, math.nan))
        if self._chunk_gaps is not None:
            self._chunk_gaps.append(array("f", request.chunk_gaps))

    def length(self, row: int) -> float:
        return self.ended[row] - self.started[row]

    def answered_at(self, row: int) -> float:
        """When its first token came, or all of an unstreamed answer. Infinite if it is still waiting."""
        if not math.isnan(first := self._columns[TTFT][row]):
            return self.started[row] + first / 1000
        return math.inf if self.endings[row] == Ending.UNFINISHED else self.ended[row]

    def ending_as(self, ending: Ending, rows: Iterable[int]) -> list[int]:
        return [row for row in rows if self.endings[row] == ending]

    def has_values_of(self, tag: str) -> bool:
        """Whether the records had any, even if none was fit to keep."""
        return tag in self.units and tag in self._columns and tag != GOOD

    def column(self, tag: str) -> Sequence[float]:
        return self._columns[tag]

    def values(self, tag: str, rows: Iterable[int]) -> list[float]:
        """Of those rows that have one. Empty for a metric that is not kept."""
        if tag == CHUNK_GAPS and self._chunk_gaps is not None:
            return [gap for row in rows for gap in self._chunk_gaps[row]]
        column = self._columns.get(tag)
        return [column[row] for row in rows if not math.isnan(column[row])] if column else []

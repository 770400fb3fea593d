"""Checks all of a dataset's rows, and gives them in the one format of the engine's that holds them all."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiperf_runner.dataset.files import Rows, prompt_files, read_rows
from aiperf_runner.dataset.rows import MILLISECONDS, BadDataset, Json, Row, Shape, read_row

UNIT_KEY = "timestampUnit"  # ours, in a dataset; the engine never sees it
SINGLE_TURN, MULTI_TURN, TRACE = "single_turn", "multi_turn", "mooncake_trace"

_HOLDS = {
    SINGLE_TURN: {Shape.TEXT, Shape.MEDIA},
    MULTI_TURN: {Shape.TEXT, Shape.MEDIA, Shape.TURNS},
    TRACE: {Shape.TEXT, Shape.CHAT, Shape.TRACE},
}
_TAKE_MESSAGES = ("chat", "responses", "messages", "chat_embeddings", "raw", "template")
# By these the engine knows the first row of one of its other formats.
_OTHER_FORMATS = (
    {"chat_id", "input_length"},
    {"captureData"},
    {"round_index"},
    {"question_id", "category", "messages"},
    {"request_tokens"},
    {"requests"},
    {"data"},
)


@dataclass(frozen=True)
class Use:
    """How a benchmark uses its dataset."""

    format: str | None
    unit: str | None
    endpoint_type: str
    replays: bool

    @staticmethod
    def of(benchmark: Json) -> "Use":
        """Of one in its long form."""
        dataset = benchmark["datasets"][0]
        return Use(
            dataset.get("format") and str(dataset["format"]).lower().replace("-", "_"),
            dataset.get(UNIT_KEY),
            benchmark["endpoint"].get("type", "chat"),
            any(phase.get("type") == "fixed_schedule" for phase in benchmark["phases"]),
        )


class Dataset:
    """Making one reads every row, and raises BadDataset for the first that is wrong."""

    def __init__(self, rows: Callable[[], Rows], use: Use) -> None:
        self._rows, self._use = rows, use
        self.count = 0
        shapes: dict[Shape, str] = {}
        times = _Times()
        for place, row in self._read():
            self.count += 1
            shapes.setdefault(row.shape, place)
            stamp = next((turn["timestamp"] for turn in _turns(row) if "timestamp" in turn), None)
            if use.replays:
                times.add(place, row, stamp)
        if not self.count:
            raise BadDataset("it has no rows")
        self.format = _choose_format(shapes, use)
        if use.unit is None:
            times.require_a_plain_unit()

    def __iter__(self) -> Iterator[Json]:
        scale = MILLISECONDS[self._use.unit or "ms"]
        for _, row in self._read():
            for turn in _turns(row) if scale != 1 else ():
                for key in turn.keys() & ({"delay"} if row.has_unit else {"delay", "timestamp"}):
                    turn[key] = round(turn[key] * scale, 3)
            yield _in_format(row, self.format)

    def _read(self) -> Iterator[tuple[str, Row]]:
        for place, given in self._rows():
            try:
                yield place, read_row(given, as_turns=self._use.format == MULTI_TURN)
            except (ValueError, RecursionError) as error:
                raise BadDataset(f"{place} {error}") from None


def open_dataset(
    source: Path | list[Any], use: Use, check: Callable[[], None] = lambda: None
) -> Dataset | None:
    """None for a format that only the engine reads. `check` is called now and then, and may raise."""

    def rows() -> Rows:
        inline = isinstance(source, list)
        found = read_rows(source) if isinstance(source, Path) else _numbered(source)
        for number, row in enumerate(found):
            if not inline and number % 10_000 == 0:
                check()
            yield row

    if use.format in _HOLDS or (use.format is None and not _is_the_engines(source)):
        return Dataset(rows, use)
    if use.unit not in (None, "ms"):
        raise BadDataset(f"the engine reads its format itself, and knows its unit; remove {UNIT_KEY}")
    return None


def _numbered(records: list[Any]) -> Rows:
    return ((f"record {number}", record) for number, record in enumerate(records, 1))


def _is_the_engines(source: Path | list[Any]) -> bool:
    if isinstance(source, list):
        return False
    if source.is_dir():
        return not prompt_files(source)
    if source.suffix.lower() in (".parquet", ".arrow", ".ipc"):
        return True
    with closing(read_rows(source)) as rows:
        _, first = next(rows, ("", None))
    if not isinstance(first, dict):
        return False
    turns = first["turns"] if isinstance(first.get("turns"), list) else []
    branches = any(isinstance(turn, dict) and turn.keys() & {"messages", "forks", "spawns"} for turn in turns)
    return (
        branches or first.get("type") == "random_pool" or any(keys <= first.keys() for keys in _OTHER_FORMATS)
    )


def _turns(row: Row) -> list[Json]:
    turns: list[Json] = row.fields["turns"] if row.shape is Shape.TURNS else [row.fields]
    return turns


def _choose_format(shapes: dict[Shape, str], use: Use) -> str:
    if Shape.CHAT in shapes and use.endpoint_type not in _TAKE_MESSAGES:
        cause = f"an endpoint of type {use.endpoint_type} takes only a prompt"
        raise BadDataset(f"{shapes[Shape.CHAT]} has several messages, and {cause}; use the type chat")
    for name in (use.format or SINGLE_TURN, *_HOLDS):
        if shapes.keys() <= _HOLDS[name]:
            return name
    found = " and ".join(f"{at} has {shape.value}" for shape, at in shapes.items() if shape is not Shape.TEXT)
    raise BadDataset(f"{found}, which one run cannot mix; split the file")


def _in_format(row: Row, name: str) -> Json:
    fields = row.fields
    if name == TRACE and row.shape is Shape.TEXT:
        return {"text_input": fields.pop("text"), **fields}
    if name != MULTI_TURN:
        return fields
    session = {"session_id": fields.pop("session_id")} if "session_id" in fields else {}
    turns = _turns(row)
    # The engine looks for a schedule only at the top of the first row.
    start = next(({"timestamp": turn["timestamp"]} for turn in turns if "timestamp" in turn), {})
    return session | start | {"turns": turns}


class _Times:
    """The timestamps of a trace that is to be replayed, as far as their unit is not known."""

    def __init__(self) -> None:
        self._first, self._last, self._count = math.inf, -math.inf, 0
        self._sessions: set[str] = set()

    def add(self, place: str, row: Row, stamp: float | None) -> None:
        session = row.fields.get("session_id")
        if stamp is None and session not in self._sessions:  # a later turn may follow after a delay
            raise BadDataset(f"{place} has no timestamp, which a phase of type fixed_schedule needs")
        if session is not None:
            self._sessions.add(session)
        if stamp is not None and not row.has_unit:
            self._first, self._last, self._count = (
                min(self._first, stamp),
                max(self._last, stamp),
                self._count + 1,
            )

    def require_a_plain_unit(self) -> None:
        """The engine takes milliseconds. Seconds would replay a thousand times too fast, with no word."""
        span = self._last - self._first
        if self._count < 2 or not span or 1e12 <= self._first < 1e13:  # milliseconds since 1970
            return
        gap = span / (self._count - 1)
        if self._first >= 1e9:
            doubt = (
                f"they look like {'seconds' if self._first < 1e12 else 'micro- or nanoseconds'} since 1970"
            )
        elif span < 500 or gap < 1 or (gap < 20 and span < 100_000):
            doubt = (
                f"as milliseconds, its {self._count:,} requests would all leave within {span / 1000:.3g} s"
            )
        else:
            return
        fix = f"set the dataset's {UNIT_KEY} to s, ms, us or ns, or give --timestamp-unit"
        raise BadDataset(f"the unit of its timestamps is in doubt: {doubt}; {fix}")

"""The entries of a sweep's history. With the spec, they determine all that it does next."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, get_args

import orjson

from aiperf_operator.model.aggregate import outcome_json
from aiperf_operator.model.run import Run

# Each entry states its format, since a sweep may outlive a release. Those of format 1 state none.
FORMAT = 4


class LaterFormat(Exception):
    """A later release wrote the entry."""


@dataclass(frozen=True, slots=True)
class Hinted:
    """Where a search starts: an earlier answer to the same question. Without a load, none was found."""

    search: int
    load: float | None = None
    turn_seconds: float | None = None  # how long a request took there


@dataclass(frozen=True, slots=True)
class Size:
    """Of a probe. What is left unset stays as the spec has it."""

    requests: int | None = None
    ramp_seconds: float = 0


@dataclass(frozen=True, slots=True)
class Proposed:
    """A search picked the point of a new variation."""

    variation: int
    search: int
    values: dict[str, float]
    confirms: bool = False
    size: Size = Size()
    at: float | None = field(default=None, compare=False)  # not known before format 3

    @property
    def is_scout(self) -> bool:
        """Whether it only aims the search, and is as short as that allows."""
        return self.size.requests is not None and not self.confirms


@dataclass(frozen=True, slots=True)
class Chosen:
    """This run is next. Written before its child is created."""

    variation: int
    trial: int
    warmup: bool


@dataclass(frozen=True, slots=True)
class Created:
    """The run's child exists. From here on a missing child was deleted, and is not made again."""

    variation: int
    trial: int
    name: str
    uid: str
    epoch: int


@dataclass(frozen=True, slots=True)
class Finished:
    """How a run ended, with its figures, which thereby outlive the child."""

    variation: int
    trial: int
    at: float
    run: Run
    attempts: int = 1
    started_at: str | None = None
    completed_at: str | None = None


@dataclass(frozen=True, slots=True)
class Examined:
    """What the per-request values of a variation's first `trials` trials showed."""

    variation: int
    trials: int
    p_value: float | None = None
    pooled: dict[str, float] = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True, slots=True)
class CancelRequested:
    """From here on nothing new starts, even if `spec.cancel` is taken back."""


Setting = tuple[int, ...]  # of a tuned server: for each knob, the index of its value
AS_IT_IS = -1


@dataclass(frozen=True, slots=True)
class Surveyed:
    """The workloads to copy, as the sweep found them. No template is kept, as it could hold credentials."""

    digests: dict[str, str]
    present: Setting
    values: tuple[str | None, ...]  # that the knobs have now, where that is known
    gpus: int | None


@dataclass(frozen=True, slots=True)
class StudyBegun:
    """This setting is next. Written before its copy is created."""

    study: int
    at: float
    setting: Setting
    challenger: Setting | None = None  # if it is a fresh trial, of the challenger or against it


@dataclass(frozen=True, slots=True)
class CopyCreated:
    """The copy's Job exists. From here on a missing one was deleted, and is not made again."""

    study: int
    uid: str
    container: str
    port: int
    gpus: int | None
    patch: str | None  # that gives the original this setting; None if it is not fit to show


@dataclass(frozen=True, slots=True)
class CopyPlaced:
    """Its pod has a node, so the budget is being spent."""

    study: int
    at: float
    pod_uid: str


@dataclass(frozen=True, slots=True)
class CopyReady:
    study: int
    at: float
    address: str  # its pod's


class Measure(NamedTuple):
    """Of one copy: its capacity, or else its best value of the first objective."""

    value: float
    low: float
    high: float
    starts: tuple[tuple[float, float | None], ...] = ()  # of each search: the load, and a request's ms there
    best: tuple[int, ...] = ()  # the variations that gave the value, if it is no capacity
    bottleneck: str = ""
    in_flight: float = 0
    cost: float | None = None  # of a million output tokens


@dataclass(frozen=True, slots=True)
class StudyEnded:
    """From here on its copy is removed, and a run against it is called off."""

    study: int
    at: float
    fate: str
    message: str = ""
    measure: Measure | None = None


@dataclass(frozen=True, slots=True)
class TuningStopped:
    """No more copies can be made."""

    reason: str
    message: str


TuningEntry = Surveyed | StudyBegun | CopyCreated | CopyPlaced | CopyReady | StudyEnded | TuningStopped
Entry = Hinted | Proposed | Chosen | Created | Finished | Examined | CancelRequested | TuningEntry
_KINDS: dict[str, type[Entry]] = {kind.__name__: kind for kind in get_args(Entry)}


def encode(entry: Entry) -> str:
    data = {each.name: getattr(entry, each.name) for each in fields(entry)}
    if isinstance(entry, Finished):
        data["run"] = outcome_json(entry.run)
    elif isinstance(entry, StudyEnded) and entry.measure:
        data["measure"] = entry.measure._asdict()
    return orjson.dumps({"format": FORMAT, type(entry).__name__: data}).decode()


def decode(text: str) -> Entry:
    """Raises LaterFormat, or ValueError for text that no release wrote."""
    try:
        document = orjson.loads(text)
        if (version := document.pop("format", 1)) > FORMAT:
            raise LaterFormat(
                f"a later release wrote this sweep's ledger in format {version}, and this one reads up to "
                f"{FORMAT}; upgrade the operator again, or cancel the sweep"
            )
        ((kind, data),) = document.items()
        if kind == "Finished":
            if version == 1:
                data["run"] = {
                    key: data.pop(key) for key in ("phase", "reason", "error", "partial", "summary")
                }
                data["run"]["validity"] = [
                    {"reason": r, "message": m} for r, m in data.pop("validity").items()
                ]
            data["run"] = Run.from_status(data["run"])
        elif kind == "Proposed":
            data["size"] = Size(**data.get("size", {}))
        elif kind == "StudyEnded" and data["measure"]:
            data["measure"] = Measure(**_with_tuples(data["measure"]))
        return _KINDS[kind](**_with_tuples(data))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"not a ledger entry: {text[:80]!r}") from error


def _with_tuples(data: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in data.items()}

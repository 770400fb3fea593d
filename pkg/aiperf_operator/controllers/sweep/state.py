"""The states that a reconcile can leave a sweep in. `status.status_in` shows each of them."""

from dataclasses import dataclass, field

from aiperf_operator.api.sweep_status import Phase
from aiperf_operator.sweep.progress import Progress, RunKey
from controller_runtime.meta import Object


@dataclass(frozen=True)
class Ending:
    phase: Phase
    reason: str
    message: str
    at: float
    gate: Object | None = None  # status.gate

    @property
    def error(self) -> str:
        return self.message if self.phase in ("Failed", "PartiallyFailed") else ""


@dataclass(frozen=True, kw_only=True)
class State:
    wake_at: float | None = None  # unless a change or a background task wakes the sweep sooner
    blocked: str = ""  # why it cannot go on


class Waiting(State):
    """Nothing could be decided, so the status stays as it is."""


@dataclass(frozen=True)
class Running(State):
    progress: Progress
    children: dict[RunKey, Object] = field(default_factory=dict)


class Aggregating(Running):
    """No run is left. The gate or the final upload is under way."""


@dataclass(frozen=True)
class Ended(State):
    """Without `progress`, the status keeps the figures that it has."""

    ending: Ending
    progress: Progress | None = None
    stored: bool | None = None  # None without a results service
    store_error: str = ""


@dataclass(frozen=True)
class Abandoned(State):
    """It could not be planned or resumed, so it has no results."""

    ending: Ending

"""What tuning a server found: every setting that was tried, and the one to use."""

from enum import StrEnum
from typing import Literal

from aiperf_operator.model.document import Document
from aiperf_runner.measure.figures import Json


class Fate(StrEnum):
    """How one copy of the server ended."""

    RUNNING = "Running"
    MEASURED = "Measured"
    DROPPED = "Dropped"  # as soon as it was clear that it would not win
    NOTHING_PASSED = "NothingPassed"
    INCONCLUSIVE = "Inconclusive"  # its runs could not be judged, as with an overloaded load generator
    CRASHED = "Crashed"
    OUT_OF_MEMORY = "OutOfMemory"
    NEVER_READY = "NeverReady"
    REFUSED = "Refused"  # by the apiserver
    LOST = "Lost"  # to an eviction or the like, which says nothing of the setting
    CUT_SHORT = "CutShort"

    @property
    def is_failure(self) -> bool:
        return self in (Fate.CRASHED, Fate.OUT_OF_MEMORY, Fate.NEVER_READY, Fate.REFUSED)

    @property
    def says_nothing(self) -> bool:
        """Of the setting."""
        return self in (Fate.LOST, Fate.INCONCLUSIVE)


class Gain(Document):
    """Over the present settings, as shares: 0.25 is a quarter more for each GPU, or for the money."""

    mean: float
    ci_low: float
    ci_high: float


class Recommendation(Document):
    action: Literal["Change", "Keep"]
    message: str
    settings: Json  # the values to use, by the name of their entry
    workload: str  # such as deployment/vllm
    gain: Gain | None = None  # of the best other setting, if that had fresh trials
    patch: str = ""  # a strategic merge patch. It is text, as a status cannot hold the nulls in one
    trials: int = 0  # fresh ones, of each side
    settled: bool = True  # false if it says to keep the settings only for want of evidence


class SettingResult(Document):
    label: str
    settings: Json
    outcome: Fate
    is_present: bool = False
    message: str = ""  # why it failed or was dropped
    value: int | float | None = None  # of `Tuning.measure`, for one replica
    low: int | float | None = None
    high: int | float | None = None  # of a setting that was dropped, only this is known
    gain: float | None = None  # over the present settings. Only the recommendation's is confirmed
    gpus: int | None = None
    cost_per_hour: float | None = None
    cost_per_million_output_tokens: float | None = None  # near `value`
    bottleneck: str = ""
    copies: int = 0
    gpu_hours: float = 0


class Tuning(Document):
    measure: str  # the searched load, such as concurrency, or else the first objective
    ranked_by: Literal["replica", "gpu", "cost"]  # what `measure` is divided by
    currency: str = ""
    combinations: int  # that could be tried
    gpu_hours: float
    budget_gpu_hours: float
    settings: list[SettingResult]  # best first

"""What a planner makes of the probes so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aiperf_operator.api.sweep_block import AdaptiveSearch
from aiperf_operator.model.aggregate import Outcome
from aiperf_operator.model.limit import Limit
from aiperf_operator.sweep.ledger import Size
from aiperf_operator.sweep.variation import VariationState


class Guess(NamedTuple):
    """The capacity as all probes so far place it, confirmed or not: its 10th, 50th and 90th percentile."""

    low: float
    middle: float
    high: float


@dataclass(frozen=True, slots=True)
class Answer:
    """`passing` and `failing` each hold every probe of one point. A pass is listed only once confirmed."""

    outcome: Outcome
    stop_reason: str = ""
    tier: str = ""
    passing: Sequence[VariationState] = ()
    failing: Sequence[VariationState] = ()
    misses: Sequence[str] = ()
    non_monotonic: bool = False
    interval: tuple[float, float | None] | None = None  # that holds the capacity; it may be open above
    binding: Limit | None = None
    guess: Guess | None = None


@dataclass(frozen=True, slots=True)
class Advice:
    """`point` is the next to probe, or None when the search is over. `answers` are those so far."""

    answers: list[Answer]
    point: dict[str, float] | None = None
    confirms: bool = False
    size: Size = field(default_factory=Size)
    seconds_left: float | None = None  # an estimate, counted from the last probe's end


@dataclass(frozen=True, slots=True)
class Allowance:
    """What is left of `maxIterations` and of `budgetSeconds`."""

    probes: int
    seconds: float

    @staticmethod
    def after(search: AdaptiveSearch, probes: Sequence[VariationState]) -> "Allowance":
        spent = sum(probe.seconds for probe in probes)
        return Allowance(search.max_iterations - len(probes), (search.budget_seconds or math.inf) - spent)

    def covers(self, probes: int, seconds: float) -> bool:
        return probes <= self.probes and seconds <= self.seconds

    def shortage(self, probes: int) -> str:
        """Why it does not cover that many."""
        return f"{'maxIterations' if probes > self.probes else 'budgetSeconds'} was reached"


def point_of(probe: VariationState) -> dict[str, float]:
    assert probe.proposal is not None
    return probe.proposal.values


def by_point(probes: Sequence[VariationState]) -> dict[tuple[float, ...], list[VariationState]]:
    groups: dict[tuple[float, ...], list[VariationState]] = {}
    for probe in probes:
        groups.setdefault(tuple(point_of(probe).values()), []).append(probe)
    return groups

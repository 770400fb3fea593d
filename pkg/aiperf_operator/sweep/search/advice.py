"""What a planner makes of the probes so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiperf_operator.model.aggregate import Outcome
from aiperf_operator.sweep.variation import VariationState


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


@dataclass(frozen=True, slots=True)
class Advice:
    """`point` is the next to probe, or None when the search is over. `answers` are those so far."""

    answers: list[Answer]
    point: dict[str, float] | None = None
    confirms: bool = False


def point_of(probe: VariationState) -> dict[str, float]:
    assert probe.proposal is not None
    return probe.proposal.values


def by_point(probes: Sequence[VariationState]) -> dict[tuple[float, ...], list[VariationState]]:
    groups: dict[tuple[float, ...], list[VariationState]] = {}
    for probe in probes:
        groups.setdefault(tuple(point_of(probe).values()), []).append(probe)
    return groups

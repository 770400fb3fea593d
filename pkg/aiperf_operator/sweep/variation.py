"""A variation together with the runs that it has had."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from aiperf_operator.analysis.stats import mean
from aiperf_operator.api.sweep_block import Objective
from aiperf_operator.model.aggregate import VariationResult
from aiperf_operator.model.bottleneck import Bottleneck, Cause, commonest
from aiperf_operator.model.findings import Flaw
from aiperf_operator.model.run import Run
from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.front import Score
from aiperf_operator.sweep.ledger import Examined, Proposed


@dataclass(slots=True)
class VariationState:
    """Replaced rather than changed, so a list of them is a snapshot that another thread may read."""

    variation: Variation
    runs: tuple[Run, ...] = ()  # that have ended
    proposal: Proposed | None = None  # in a search
    examined: Examined | None = None
    converged: bool = False
    skipped: str = ""  # why it will never run
    # Remembered, as every status lists it again. `replace` does not carry it over.
    brief_result: VariationResult | None = field(default=None, init=False, compare=False, repr=False)
    seconds: float = 0  # that a search has spent on it, with pod starts and cooldowns
    study: int | None = None  # in a sweep that tunes a server

    @property
    def is_scout(self) -> bool:
        return self.proposal is not None and self.proposal.is_scout

    @property
    def successes(self) -> list[Run]:
        return [run for run in self.runs if run.passed]

    def values(self, metric: str, stat: str) -> list[float]:
        """One for each successful trial that reported it. As for the judge, one that measured the
        generator gives way to those that measured the server."""
        sound = [run for run in self.successes if not run.finding(Flaw.GENERATOR_OVERLOADED)]
        return [value for run in sound or self.successes if (value := run.value(metric, stat)) is not None]

    def value(self, metric: str, stat: str) -> float | None:
        """The percentile over the trials' pooled requests if there is one, or else the mean over trials."""
        if self.examined and (key := f"{metric}.{stat}") in self.examined.pooled:
            return self.examined.pooled[key]
        values = self.values(metric, stat)
        return mean(values) if values else None


def runs_of(states: Iterable[VariationState]) -> tuple[Run, ...]:
    return tuple(run for state in states for run in state.runs)


def bottleneck_at(*points: Sequence[VariationState]) -> Bottleneck | None:
    """Of the first point that has a known one."""
    found = filter(None, (commonest(run.bottleneck for run in runs_of(point)) for point in points))
    return min(found, key=lambda each: each.reason == Cause.UNKNOWN, default=None)


def score(states: Sequence[VariationState], objectives: list[Objective]) -> Score | None:
    """The objectives over variations of one configuration, signed so that higher is better."""
    signed = []
    for objective in objectives:
        found = (state.value(objective.metric, objective.stat) for state in states)
        if not (values := [value for value in found if value is not None]):
            return None
        signed.append(mean(values) if objective.direction == "maximize" else -mean(values))
    return tuple(signed)

"""A variation together with the runs that it has had."""

from dataclasses import dataclass

from aiperf_operator.analysis.stats import mean
from aiperf_operator.api.metrics import figure
from aiperf_operator.api.sweep_block import Objective
from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.front import Score
from aiperf_operator.sweep.ledger import Examined, Finished, Proposed


@dataclass(frozen=True, slots=True)
class Cell:
    """Replaced rather than changed, so a list of cells is a snapshot that another thread may read."""

    variation: Variation
    runs: tuple[Finished, ...] = ()
    proposal: Proposed | None = None  # in a search
    examined: Examined | None = None
    converged: bool = False
    skipped: str = ""  # why it will never run

    @property
    def successes(self) -> list[Finished]:
        return [run for run in self.runs if run.succeeded]

    def values(self, metric: str, stat: str) -> list[float]:
        """One for each successful trial that reported it."""
        figures = (figure(run.summary, metric, stat) for run in self.successes)
        return [value for value in figures if value is not None]

    def value(self, metric: str, stat: str) -> float | None:
        """The percentile over the trials' pooled requests if there is one, or else the mean over trials."""
        if self.examined and (key := f"{metric}.{stat}") in self.examined.pooled:
            return self.examined.pooled[key]
        values = self.values(metric, stat)
        return mean(values) if values else None


def score(cells: list[Cell], objectives: list[Objective]) -> Score | None:
    """The objectives over cells of one configuration, signed so that higher is better."""
    signed = []
    for objective in objectives:
        found = (cell.value(objective.metric, objective.stat) for cell in cells)
        if not (values := [value for value in found if value is not None]):
            return None
        signed.append(mean(values) if objective.direction == "maximize" else -mean(values))
    return tuple(signed)

"""One figure against the earlier runs of its series, which show what is normal and how much runs differ."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from aiperf_operator.analysis.gate.change import LEVEL, MAY_BE_NOISE, TOO_NOISY, WORST_NOISE, Change, Onset
from aiperf_operator.analysis.gate.levels import LEAST_NOISE, Past, read
from aiperf_operator.analysis.server_changes import server_changes
from aiperf_operator.analysis.stats import variation_coefficient
from aiperf_operator.api.baseline import MIN_CHANGE, MIN_CHANGE_IN_SERIES, GatedMetric, Measurement, PastRun
from aiperf_operator.model.server import Server

RUNS_TO_LEARN = 6


@dataclass(frozen=True)
class Series:
    past: Sequence[PastRun]  # oldest first
    current: Measurement
    joins: bool  # whether the current run is one of the series, or is only measured against it

    @property
    def runs_to_go(self) -> int:
        """Until the noise is known."""
        return _runs_to_go(self.past)

    def change(
        self, variation: str, metric: GatedMetric, stated_noise: float | None, alarm_rate: float
    ) -> Change | None:
        """None if the series cannot judge this figure: it has too few of them, or some are not positive."""
        kept = [at for at, run in enumerate(self.past) if metric.name in run.figures.get(variation, {})]
        runs, samples = [self.past[at] for at in kept], self.current.samples_of(variation, metric)
        learnt = not _runs_to_go(runs)
        if not runs or not samples or not (learnt or self.joins):
            return None
        values = [*(run.figures[variation][metric.name] for run in runs), statistics.fmean(samples)]
        if min(values) <= 0:
            return None

        sign = metric.worse_sign
        *figures, newest = (sign * math.log(value) for value in values)
        past = Past(
            figures,
            accepted=max((at for at, run in enumerate(runs) if run.accepted), default=0),
            vouched=max((at for at, run in enumerate(runs) if not run.gated), default=0),
            alarmed=runs[-1].alarmed,
            server_changed={at for at, run in enumerate([*kept, len(self.past)]) if run in self._new_servers},
            assumed_noise=None if learnt else _assumed_noise(stated_noise, samples),
        )
        min_change = metric.min_change or (MIN_CHANGE_IN_SERIES if learnt else MIN_CHANGE)
        reading = read(past, newest, alone=not self.joins, min_size=math.log1p(min_change))
        shift = reading.likeliest
        normal = math.exp(sign * shift.normal)
        spread = math.exp(shift.margin_of_one_run((1 + LEVEL) / 2))
        first = runs[shift.first] if shift.first < len(runs) else self.current
        change = Change(
            variation,
            metric,
            normal,
            values[-1],
            (values[-1] / normal / spread - 1, values[-1] / normal * spread - 1),
            reading.p_value,
            onset=Onset(first.name, runs[shift.first - 1].server, first.server),
        )
        if learnt:
            return replace(change, noise=shift.noise)
        if stated_noise is not None:
            return replace(change, doubt=TOO_NOISY if change.worsening >= min_change else "")
        sure = shift.margin_of_one_run(1 - alarm_rate / reading.separate_tests)
        doubt = MAY_BE_NOISE if change.worsening >= min_change else ""
        return replace(change, doubt=doubt, blind_below=abs(math.expm1(sign * sure)))

    @cached_property
    def _new_servers(self) -> set[int]:
        """The runs whose server differs from the one before."""
        servers: list[Server | None] = [*(run.server for run in self.past), self.current.server]
        return {at for at in range(1, len(servers)) if server_changes(servers[at - 1], servers[at])}


def _runs_to_go(runs: Sequence[PastRun]) -> int:
    """A run that raised an alarm may hold a step, which so short a series could not tell from noise."""
    return max(RUNS_TO_LEARN - sum(not run.alarmed for run in runs), 0)


def _assumed_noise(stated: float | None, samples: Sequence[float]) -> float:
    within = variation_coefficient(samples) / math.sqrt(len(samples)) if len(samples) > 1 else 0
    return max(math.hypot(WORST_NOISE if stated is None else stated, within), LEAST_NOISE)

"""One figure against one earlier run, by a one-sided Welch test on the samples of both."""

import math
from dataclasses import dataclass, replace

from aiperf_operator.analysis.gate.change import LEVEL, MAY_BE_NOISE, TOO_NOISY, WORST_NOISE, Change
from aiperf_operator.analysis.gate.refusals import ONE_SAMPLE
from aiperf_operator.analysis.means import welch
from aiperf_operator.analysis.stats import t_quantile, t_tail
from aiperf_operator.api.baseline import MIN_CHANGE, GatedMetric

# A pass rules out a worsening of this many times minChange.
RULED_OUT = 2


@dataclass(frozen=True)
class _Error:
    size: float  # the standard error of a change, as a share of the baseline
    freedom: float

    def with_noise(self, noise: float, ratio: float) -> "_Error":
        """Widened by the known deviation of each of the two runs, which a run's own samples all share.

        It is a share of each run's figure, and the later figure is `ratio` times the earlier.
        """
        size = math.hypot(self.size, noise, noise * ratio)
        return _Error(size, self.freedom / max(self.size / size, 0.01) ** 4) if noise else self

    def margin(self, probability: float) -> float:
        return t_quantile(probability, self.freedom) * self.size

    def p_value(self, worsening: float) -> float:
        return t_tail(worsening / self.size, self.freedom) if self.size else 0


def against_one_run(
    variation: str,
    metric: GatedMetric,
    before: list[float],
    after: list[float],
    *,
    noise: float | None,
    alarm_rate: float,
) -> Change:
    """`noise` is how much runs differ beyond what their samples show, or None if that is not known."""
    if not before or not after:
        return Change(variation, metric, doubt="was not measured in both runs")
    found = welch(before, after, LEVEL)
    change = Change(variation, metric, found.mean_a, found.mean_b)
    if change.relative is None:
        worse = metric.worse_sign * found.mean_b > 0
        return replace(change, doubt="was zero, so no relative change exists" if worse else "")
    if found.standard_error is None or found.degrees_of_freedom is None:
        return replace(change, doubt=f"has one sample, {ONE_SAMPLE}" if change.worsening > 0 else "")

    ratio = abs(found.mean_b / found.mean_a)
    sampled = _Error(found.standard_error / abs(found.mean_a), found.degrees_of_freedom)
    known = sampled.with_noise(noise or 0, ratio)
    widest = sampled.with_noise(WORST_NOISE, ratio) if noise is None else known
    min_change, margin = metric.min_change or MIN_CHANGE, widest.margin((1 + LEVEL) / 2)
    change = replace(
        change,
        interval=(change.relative - margin, change.relative + margin),
        blind_below=_least_sure(sampled, metric, alarm_rate) if noise is None else None,
    )
    if change.worsening >= min_change:
        doubt = MAY_BE_NOISE if noise is None else TOO_NOISY
        return replace(change, p_value=widest.p_value(change.worsening), doubt=doubt)
    if change.worsening > 0 and change.worsening + known.margin((1 + LEVEL) / 2) >= RULED_OUT * min_change:
        return replace(change, doubt=TOO_NOISY)
    return change


def _least_sure(sampled: _Error, metric: GatedMetric, alarm_rate: float) -> float:
    """The margin depends on the change that it is to bound, so it is found in a few rounds."""
    worsening = 0.0
    for _ in range(4):
        worsening = sampled.with_noise(WORST_NOISE, 1 + metric.worse_sign * worsening).margin(1 - alarm_rate)
    return worsening

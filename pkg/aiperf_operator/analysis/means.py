"""Welch's test: two sets of trials need not have the same size or the same spread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aiperf_operator.analysis.stats import mean, sample_std


@dataclass(frozen=True, slots=True)
class Welch:
    """B's mean less A's. With one trial on either side the noise is unknown, and the rest is None."""

    mean_a: float
    mean_b: float
    low: float | None = None
    high: float | None = None
    p_value: float | None = None  # two-sided
    standard_error: float | None = None
    degrees_of_freedom: float | None = None

    @property
    def difference(self) -> float:
        return self.mean_b - self.mean_a

    @property
    def can_tell(self) -> bool:
        return self.p_value is not None

    @property
    def significant(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


@dataclass(frozen=True, slots=True)
class Mean:
    value: float
    error: float  # the standard error
    freedom: float  # the degrees of freedom with which that is known


def mean_of(values: Sequence[float]) -> Mean:
    """Of two trials or more."""
    error = 0.0 if _is_constant(values) else sample_std(values) / math.sqrt(len(values))
    return Mean(_exact_mean(values), error, len(values) - 1)


def welch(a: Sequence[float], b: Sequence[float], level: float) -> Welch:
    """Each value is one trial's figure. `level` is the confidence of the interval, such as 0.95."""
    if not a or not b:
        raise ValueError("each side needs at least one trial")
    if not 0 < level < 1:
        raise ValueError("the confidence level must be between 0 and 1")
    if len(a) == 1 or len(b) == 1:
        return Welch(_exact_mean(a), _exact_mean(b))
    return welch_of_means(mean_of(a), mean_of(b), level)


def welch_of_means(a: Mean, b: Mean, level: float) -> Welch:
    mean_a, mean_b = a.value, b.value
    difference, error = mean_b - mean_a, math.hypot(a.error, b.error)
    if error == 0:  # such as a count that the spec fixes
        return Welch(mean_a, mean_b, difference, difference, float(difference == 0), 0, a.freedom + b.freedom)

    from scipy.special import stdtr, stdtrit

    freedom = 1 / ((a.error / error) ** 4 / a.freedom + (b.error / error) ** 4 / b.freedom)
    half_width = float(stdtrit(freedom, (1 + level) / 2)) * error
    p_value = 2 * float(stdtr(freedom, -abs(difference) / error))
    return Welch(mean_a, mean_b, difference - half_width, difference + half_width, p_value, error, freedom)


def _is_constant(values: Sequence[float]) -> bool:
    return min(values) == max(values)


def _exact_mean(values: Sequence[float]) -> float:
    """Rounding must not make three trials of 0.1 differ from two."""
    return values[0] if _is_constant(values) else mean(values)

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


def welch(a: Sequence[float], b: Sequence[float], level: float) -> Welch:
    """Each value is one trial's figure. `level` is the confidence of the interval, such as 0.95."""
    if not a or not b:
        raise ValueError("each side needs at least one trial")
    if not 0 < level < 1:
        raise ValueError("the confidence level must be between 0 and 1")
    mean_a, mean_b = _exact_mean(a), _exact_mean(b)
    if len(a) == 1 or len(b) == 1:
        return Welch(mean_a, mean_b)
    difference = mean_b - mean_a
    error_a, error_b = (0.0 if _is_constant(v) else sample_std(v) / math.sqrt(len(v)) for v in (a, b))
    error = math.hypot(error_a, error_b)
    if error == 0:  # such as a count that the spec fixes
        return Welch(mean_a, mean_b, difference, difference, float(difference == 0), 0, len(a) + len(b) - 2)

    from scipy.special import stdtr, stdtrit

    freedom = 1 / ((error_a / error) ** 4 / (len(a) - 1) + (error_b / error) ** 4 / (len(b) - 1))
    half_width = float(stdtrit(freedom, (1 + level) / 2)) * error
    p_value = 2 * float(stdtr(freedom, -abs(difference) / error))
    return Welch(mean_a, mean_b, difference - half_width, difference + half_width, p_value, error, freedom)


def _is_constant(values: Sequence[float]) -> bool:
    return min(values) == max(values)


def _exact_mean(values: Sequence[float]) -> float:
    """Rounding must not make three trials of 0.1 differ from two."""
    return values[0] if _is_constant(values) else mean(values)

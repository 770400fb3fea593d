"""Statistics over a variation's trials."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from aiperf_operator.analysis.import_lock import IMPORTING


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean over trials. One trial says nothing of the spread, which is then None and never zero."""

    n: int
    mean: float
    std: float | None = None
    half_width: float | None = None

    def as_json(self) -> dict[str, float]:
        figures = {"n": self.n, "mean": self.mean}
        if self.std is not None and self.half_width is not None:
            low, high = self.mean - self.half_width, self.mean + self.half_width
            figures |= {"std": self.std, "ciLow": low, "ciHigh": high}
        return figures


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def sample_std(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.hypot(*(value - centre for value in values)) / math.sqrt(len(values) - 1)


def variation_coefficient(values: Sequence[float]) -> float:
    centre = mean(values)
    return sample_std(values) / abs(centre) if centre else math.inf


def estimate(values: Sequence[float], level: float) -> Estimate:
    """The mean, the sample deviation and the Student-t interval at confidence `level`."""
    n = len(values)
    if n == 1:
        return Estimate(1, values[0])
    std = sample_std(values)
    return Estimate(n, mean(values), std, _t_quantile((1 + level) / 2, n - 1) * std / math.sqrt(n))


def prepare_intervals() -> None:
    """Pays for the import ahead of the first interval."""
    _t_quantile(0.975, 1)


def ks_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    with IMPORTING:
        from scipy.stats import ks_2samp

    return float(ks_2samp(first, second).pvalue)


def percentile(values: Sequence[float], rank: float) -> float:
    with IMPORTING:
        import numpy as np

    return float(np.percentile(values, rank))


@functools.lru_cache(maxsize=256)
def _t_quantile(probability: float, degrees_of_freedom: int) -> float:
    with IMPORTING:
        from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    return float(stdtrit(degrees_of_freedom, probability))

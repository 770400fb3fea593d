"""Statistics over a variation's trials."""

import functools
import math
from collections.abc import Sequence

from aiperf_operator.analysis.import_lock import IMPORTING
from aiperf_operator.model.aggregate import Estimate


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
        return Estimate(n=1, mean=values[0])
    centre, std = mean(values), sample_std(values)
    half_width = t_quantile((1 + level) / 2, n - 1) * std / math.sqrt(n)
    return Estimate(n=n, mean=centre, std=std, ci_low=centre - half_width, ci_high=centre + half_width)


def prepare_intervals() -> None:
    """Pays for the import ahead of the first interval."""
    t_quantile(0.975, 1)


def ks_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    with IMPORTING:
        from scipy.stats import ks_2samp

    return float(ks_2samp(first, second).pvalue)


def percentile(values: Sequence[float], rank: float) -> float:
    with IMPORTING:
        import numpy as np

    return float(np.percentile(values, rank))


@functools.lru_cache(maxsize=256)
def t_quantile(probability: float, degrees_of_freedom: float) -> float:
    with IMPORTING:
        from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    return float(stdtrit(degrees_of_freedom, probability))


def t_tail(statistic: float, degrees_of_freedom: float) -> float:
    """The chance that Student's t is at least this large."""
    with IMPORTING:
        from scipy.special import stdtr

    return float(stdtr(degrees_of_freedom, -statistic))

"""Whether one figure of a series of runs has moved for the worse, by the noise that the series has shown.

The figures are logarithms, signed so that more is worse. The past is cut into levels, so that an old step, a
regression that was fixed or one wild night counts neither as noise nor as normal. Then the last 1, 2, 4, ...
runs are each tested against the normal runs before them: short spans find a step, and long ones a drift.
"""

import itertools
import math
import statistics
from collections.abc import Container, Sequence
from dataclasses import dataclass

from aiperf_operator.analysis.stats import t_quantile, t_tail

LEAST_NOISE = 0.001  # figures are rounded, so equal ones do not show that there is none
SPANS = (1, 2, 4, 8, 16, 32)
# The spans overlap, so chance trips one of them about as often as one of this many separate tests.
SEPARATE_TESTS = 3
# A better level becomes the normal once it has lasted this many runs.
RUNS_TO_LAST = 4
SAME_LEVEL_DEVIATIONS = 1.5
FALSE_CUT_RATE = 0.001
# A worsening is this many times as likely to begin at a run whose server had changed as at another.
SERVER_CHANGE_ODDS = 20
_MEDIAN_STEP_IN_DEVIATIONS = 0.954  # between two draws of a normal distribution
_MEDIAN_EFFICIENCY = 0.4
_FREEDOM_OF_THE_KNOWN = 1000  # where Student's t is as good as normal


@dataclass(frozen=True)
class Past:
    figures: Sequence[float]  # oldest first
    accepted: int = 0  # the last run that was accepted as the new normal
    vouched: int = 0  # the last run that passed with no gate; what came before its level is not the normal
    alarmed: bool = False  # whether the last run raised an alarm
    server_changed: Container[int] = ()
    assumed_noise: float | None = None  # while the figures are too few to show it


@dataclass(frozen=True)
class Shift:
    normal: float
    size: float  # the mean of the runs from `first` on, less the normal
    standard_error: float
    error_of_one_run: float
    degrees_of_freedom: int
    noise: float
    first: int  # the index of the first bad run; the newest run comes after the past's last

    @property
    def p_value(self) -> float:
        return t_tail(self.size / self.standard_error, self.degrees_of_freedom)

    def margin_of_one_run(self, probability: float) -> float:
        return t_quantile(probability, self.degrees_of_freedom) * self.error_of_one_run


@dataclass(frozen=True)
class Reading:
    likeliest: Shift
    p_value: float  # the chance that noise would show so clear a worsening, over any span
    separate_tests: int


def read(past: Past, newest: float, *, alone: bool, min_size: float) -> Reading:
    """With `alone`, the newest run is no member of the series, and so is judged by itself."""

    def likelihood(shift: Shift) -> float:
        odds = SERVER_CHANGE_ODDS if shift.first in past.server_changed else 1
        return (shift.size / shift.standard_error) ** 2 / 2 + math.log(odds)

    series, last = _Series(past, newest), len(past.figures)
    starts = [last] if alone else range(series.normal[0] + 1, last + 1)
    shifts = list(map(series.shift, starts))
    standing = [each for each in shifts if each.size >= min_size and series.still_stands(each)]
    tests = min(len(starts), SEPARATE_TESTS)
    p_values = [each.p_value * tests for each in standing if last + 1 - each.first in SPANS]
    if past.alarmed:  # an alarm must not pause on the nights that its length is not one of the spans
        p_values += (each.p_value * len(starts) for each in standing)
    likeliest = max(standing, key=likelihood, default=shifts[-1])
    return Reading(likeliest, min([1, *p_values]), tests)


class _Series:
    def __init__(self, past: Past, newest: float) -> None:
        self._figures = [*past.figures, newest]
        self._squares = _Squares(self._figures)
        self._assumed_noise = past.assumed_noise
        cuts = sorted({*_cuts(past.figures, self._assumed_noise), past.accepted})
        self._levels = [range(a, b) for a, b in itertools.pairwise([*cuts, len(past.figures)])]
        self.normal = self._normal_runs(max(past.accepted, past.vouched))

    def shift(self, first: int) -> Shift:
        before = [self._figures[each] for each in self.normal if each < first]
        since = self._figures[first:]
        # Without the newest run: if it is far out, that must not pass for noise.
        parts = [part for level in self._levels for part in _cut_at(first, level)]
        noise, freedom = self._noise(parts)
        normal = statistics.fmean(before)
        error = noise * math.sqrt(1 / len(before) + 1 / len(since))
        of_one_run = noise * math.sqrt(1 / len(before) + 1)
        return Shift(normal, statistics.fmean(since) - normal, error, of_one_run, freedom, noise, first)

    def still_stands(self, shift: Shift) -> bool:
        """Not if the last few runs, or the very last, are back near the normal."""
        sums = itertools.accumulate(reversed(self._figures[shift.first :]))
        return all(total / count - shift.normal > shift.size / 3 for count, total in enumerate(sums, 1))

    def _normal_runs(self, anchor: int) -> list[int]:
        anchored, *later = (level for level in self._levels if level.stop > anchor)
        lasting = [level for level in (anchored, *later) if len(level) >= RUNS_TO_LAST]
        best = min(self._squares.mean(level) for level in (anchored, *lasting))
        margin = SAME_LEVEL_DEVIATIONS * self._noise(self._levels)[0]
        same = (level for level in (anchored, *later) if abs(self._squares.mean(level) - best) <= margin)
        return [run for level in same for run in level]

    def _noise(self, parts: Sequence[range]) -> tuple[float, int]:
        if self._assumed_noise:
            return self._assumed_noise, _FREEDOM_OF_THE_KNOWN
        freedom = max(sum(len(part) - 1 for part in parts), 1)
        return max(math.sqrt(sum(map(self._squares.around_mean, parts)) / freedom), LEAST_NOISE), freedom


def _cut_at(index: int, level: range) -> list[range]:
    return [range(level.start, index), range(index, level.stop)] if index in level[1:] else [level]


def _cuts(figures: Sequence[float], noise: float | None) -> list[int]:
    """Where each level starts: the partition with the least squared error, at a price for each cut."""
    freedom = _FREEDOM_OF_THE_KNOWN
    if noise is None:
        steps = [abs(b - a) for a, b in itertools.pairwise(figures)]
        noise = max(statistics.median(steps) / _MEDIAN_STEP_IN_DEVIATIONS, LEAST_NOISE)
        freedom = math.ceil(_MEDIAN_EFFICIENCY * len(steps))
    price = (t_quantile(1 - FALSE_CUT_RATE, freedom) * noise) ** 2
    squares = _Squares(figures)
    best: list[tuple[float, list[int]]] = [(0, [])]  # for each number of leading figures
    for stop in range(1, len(figures) + 1):
        cost, start = min((best[at][0] + squares.around_mean(range(at, stop)), at) for at in range(stop))
        best.append((cost + price, [*best[start][1], start]))
    return best[-1][1]


class _Squares:
    """The mean and the squared error of any stretch of figures, in constant time."""

    def __init__(self, figures: Sequence[float]) -> None:
        self._sums = [0, *itertools.accumulate(figures)]
        self._squares = [0, *itertools.accumulate(each * each for each in figures)]

    def mean(self, part: range) -> float:
        return (self._sums[part.stop] - self._sums[part.start]) / len(part)

    def around_mean(self, part: range) -> float:
        squares = self._squares[part.stop] - self._squares[part.start]
        return max(squares - len(part) * self.mean(part) ** 2, 0)

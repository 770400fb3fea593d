"""Finds the highest load within an SLA: `monotonic_sla`, `smooth_isotonic` and SLA tiers.

The search doubles until a probe misses, narrows the bracket with one probe a point, and only then repeats
its two ends until enough probes agree. An end that flips reopens the bracket. So a wrong first impression is
corrected where it matters, and no run is spent repeating points far from the limit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from aiperf_operator.analysis.import_lock import IMPORTING
from aiperf_operator.analysis.judge import Judgement, Verdict, judge_trials
from aiperf_operator.analysis.stats import mean
from aiperf_operator.api.sweep_block import AdaptiveSearch
from aiperf_operator.model.aggregate import Outcome
from aiperf_operator.model.limit import Limit
from aiperf_operator.sweep.paths import full_path
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search.advice import Advice, Answer, point_of
from aiperf_operator.sweep.variation import VariationState

PRECISION = 0.05  # the bracket is closed when it is narrower than this share of its upper end
MAX_UNMEASURED = 2  # probes of one point that may give no usable figures before the search stays below it


@dataclass
class _Point:
    load: float
    agreement: int
    probes: list[VariationState] = field(default_factory=list)
    judgements: list[Judgement] = field(default_factory=list)

    def count(self, verdict: Verdict) -> int:
        return sum(each.verdict is verdict for each in self.judgements)

    @property
    def unmeasurable(self) -> bool:
        return self.count(Verdict.CANNOT_TELL) >= MAX_UNMEASURED and self.missing > 0

    @property
    def passes(self) -> bool:
        return self.count(Verdict.MET) > self.count(Verdict.MISSED) and not self.unmeasurable

    @property
    def misses(self) -> bool:
        return self.count(Verdict.MISSED) > self.count(Verdict.MET) and not self.unmeasurable

    @property
    def missing(self) -> int:
        """How many more probes must agree before the verdict stands. A pass always takes a second run."""
        passes, misses = self.count(Verdict.MET), self.count(Verdict.MISSED)
        if passes == misses:
            return max(1, self.agreement - passes)
        return max(0, max(2, self.agreement) - passes if passes > misses else self.agreement - misses)


class _Bracket:
    """One tier's view of the probes, which all tiers share."""

    def __init__(
        self, search: AdaptiveSearch, tier: str, limits: tuple[Limit, ...], probes: Sequence[VariationState]
    ):
        self.tier = tier
        self._fits_curve = search.planner == "smooth_isotonic"
        dimension = search.search_space[0]
        self._integer = dimension.kind == "int"
        self._lo = math.ceil(dimension.lo) if self._integer else dimension.lo
        self._hi = math.floor(dimension.hi) if self._integer else dimension.hi
        points: dict[float, _Point] = {}
        self._latest: list[Verdict] = []
        for probe in probes:
            (load,) = point_of(probe).values()
            point = points.setdefault(load, _Point(load, search.agreeing_probes))
            point.probes.append(probe)
            point.judgements.append(judge_trials(limits, probe.runs))
            self._latest = [*self._latest[-2:], point.judgements[-1].verdict]
        self._points = [points[load] for load in sorted(points)]
        # The upper end is the lowest load that is not known to pass; the lower end is the one before it.
        stop = next((i for i, point in enumerate(self._points) if not point.passes), len(self._points))
        self._upper = self._points[stop] if stop < len(self._points) else None
        self._passing = self._points[:stop]
        self._lower = self._passing[-1] if self._passing else None

    def next_to_narrow(self) -> float | None:
        lower, upper = self._lower, self._upper
        if upper and not upper.misses and not upper.unmeasurable:
            return upper.load  # its probes disagree, or left no figures
        if lower is None:
            return None if upper else self._lo
        if upper is None:
            doubled = 2 * lower.load if lower.load > 0 else 1 if self._integer else self._hi / 64
            return min(doubled, self._hi) if lower.load < self._hi else None
        if self._is_closed(lower.load, upper.load):
            return None
        middle = (lower.load + upper.load) // 2 if self._integer else (lower.load + upper.load) / 2
        # Three probes on one side mean that the curve is a cliff, which halving finds sooner.
        creeping = len(set(self._latest)) == 1
        if self._fits_curve and not creeping and (root := self._root(lower, upper)) is not None:
            return self._near(root, lower.load, upper.load)
        return middle

    def passes_to_confirm(self) -> int:
        return self._lower.missing if self._lower else 0

    def next_to_confirm(self) -> float | None:
        ends = (end for end in (self._lower, self._upper) if end and end.missing and not end.unmeasurable)
        return next((end.load for end in ends), None)

    def answer(self) -> Answer:
        passing = next((point for point in reversed(self._passing) if not point.missing), None)
        failing = next((point for point in self._points if point.misses), None)
        outcome: Outcome = "Inconclusive"
        if self._upper and self._upper.unmeasurable:
            why = "; ".join(next(each.reasons for each in self._upper.judgements if not each.decided))
            stop_reason = f"the runs at {self._upper.load:g} gave no usable figures: {why}"
        elif self.next_to_narrow() is not None or self.next_to_confirm() is not None:
            stop_reason = "maxIterations was reached"
            if passing and failing:
                outcome = "Bracketed"
        elif passing and failing:
            outcome, stop_reason = "Bracketed", "the bracket is closed"
        elif passing:
            outcome, stop_reason = "LimitNotReached", "the highest load in the search space passed"
        else:
            outcome, stop_reason = "NothingPassed", "the lowest load in the search space missed"
        above = [point for point in self._points if failing and point.load > failing.load]
        return Answer(
            outcome,
            stop_reason,
            self.tier,
            passing.probes if passing else (),
            failing.probes if failing else (),
            next(each.reasons for each in failing.judgements if each.missed) if failing else (),
            non_monotonic=any(point.passes and not point.missing for point in above),
        )

    def _is_closed(self, lower: float, upper: float) -> bool:
        return upper - lower < PRECISION * abs(upper) or (self._integer and upper - lower <= 1)

    def _root(self, lower: _Point, upper: _Point) -> float | None:
        """Where a rising curve through all the probes' distances from the SLA crosses it."""
        with IMPORTING:
            from scipy.interpolate import PchipInterpolator
            from scipy.optimize import brentq, isotonic_regression

        measured = {
            point.load: excesses
            for point in self._points
            if (
                excesses := [
                    -each.margin for each in point.judgements if each.decided and math.isfinite(each.margin)
                ]
            )
        }
        if lower.load not in measured or upper.load not in measured:
            return None
        weights = [len(excesses) for excesses in measured.values()]
        rising = isotonic_regression([mean(excesses) for excesses in measured.values()], weights=weights).x
        curve = PchipInterpolator(list(measured), rising)
        if not curve(lower.load) < 0 < curve(upper.load):
            return None
        return float(brentq(lambda load: float(curve(load)), lower.load, upper.load))

    def _near(self, root: float, lower: float, upper: float) -> float:
        """Just under `root`, to pass near the limit; after that, as far above as closes the bracket."""
        under = root - 0.2 * PRECISION * abs(root)
        closing = lower + 0.9 * PRECISION * abs(lower)
        load = max(under, closing)
        return min(max(math.floor(load), lower + 1), upper - 1) if self._integer else load


def advise_boundary(plan: Plan, search: AdaptiveSearch, probes: Sequence[VariationState]) -> Advice:
    brackets = [_Bracket(search, tier, limits, probes) for tier, limits in plan.tiers.items()]
    answers = [bracket.answer() for bracket in brackets]
    left = search.max_iterations - len(probes)
    narrowing = [(load, False) for each in brackets if (load := each.next_to_narrow()) is not None]
    confirming = [(load, True) for each in brackets if (load := each.next_to_confirm()) is not None]
    # The last iterations go to confirming what has passed: an unconfirmed pass is no answer.
    unconfirmed = [each for each in brackets if each.passes_to_confirm()]
    if unconfirmed and left <= sum(each.passes_to_confirm() for each in unconfirmed):
        narrowing = []
        confirming = [(load, True) for each in unconfirmed if (load := each.next_to_confirm()) is not None]
    if left <= 0 or not (candidates := narrowing + confirming):
        return Advice(answers)
    load, confirms = candidates[0]
    return Advice(answers, {full_path(search.search_space[0].path): load}, confirms)

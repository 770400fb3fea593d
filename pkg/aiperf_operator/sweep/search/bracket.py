"""One SLA tier's view of a capacity search: what it wants probed next, and its answer so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from statistics import median

from aiperf_operator.model.aggregate import Outcome
from aiperf_operator.model.findings import Flaw
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search.advice import Answer, Guess, point_of
from aiperf_operator.sweep.search.axis import Axis
from aiperf_operator.sweep.search.belief import believe
from aiperf_operator.sweep.search.evidence import RATE_BLUR, Evidence, Place, Point
from aiperf_operator.sweep.variation import VariationState, runs_of

# Shares of the load. An answer is right if it is no further than this under the capacity, or over it.
UNDER, OVER = 0.045, 0.025
AIM_UNDER = 0.012  # a load at the very capacity would miss every other run
# A miss is seen this near above the answer. One run of random arrivals keeps its rate only to a few percent.
WIDTH, RATE_WIDTH = 0.05, 0.2
# A rate that is nearer the capacity takes longer to miss again than a higher one to miss twice.
CLEAR_MISS = 0.08
RUN_ERROR, ROUGH_ERROR = 0.018, 0.08  # what a confirming probe's sampling may add, and at most a rate scout's
SHORT_RUN_ERROR = 0.01  # common to all probes, so more of them do not lessen it

# The odds of a right answer at which scouting ends, and at which the search does.
WORTH_CONFIRMING, SURE = 0.5, 0.95
SURE_OF_THE_TOP = 0.85  # that the highest load of the range holds; only a long run could add to it
# On a server that is too noisy ever to be sure of, the search settles for what this many have shown.
MOST_PROBES, MOST_RATE_REQUESTS = 8, 6500

SCOUT_RANK = 0.4  # below the middle, as a load that is too high takes longer than one that is too low
STEP_UP, STEP_DOWN = math.log(6), math.log(3)

# What a load's odds of being right are worth beside its odds of passing, and beside a pass that it has.
PASSING_WEIGHT, SURE_MISS_WEIGHT = 0.1, 0.5
PASS_WEIGHT, LATE_PASS_WEIGHT = 0.03, 0.08


@dataclass(frozen=True)
class Wish:
    load: float
    confirms: bool
    error: float = math.inf  # that the probe's sampling may have, as a share of the load


class Bracket:
    """The belief says where to probe. Only the verdicts of confirming probes make a load an end."""

    def __init__(
        self, plan: Plan, search: int, tier: str, probes: Sequence[VariationState], first: float
    ) -> None:
        assert plan.search is not None
        self._tier, self._level = tier, plan.spec.multi_run.confidence_level
        self._first = first
        self._misses_needed = plan.search.agreeing_probes
        self._passes_needed = max(2, self._misses_needed)  # the best of many runs is likely a lucky one
        self._axis = axis = Axis.of(plan.search.search_space[0])
        self.evidence = seen = Evidence(axis, plan.loads[search], plan.tiers[tier], probes)
        self._span = axis.position(axis.lo), axis.position(axis.hi)
        self._belief = believe(seen, self._span)
        self._tried = [load for probe in probes for load in point_of(probe).values()]
        self._middle = self._belief.quantile(0.5)
        self._passing = max(filter(self._is_confirmed, seen.points.values()), key=self._merit, default=None)

    def wish(self) -> Wish | None:
        """None once the answer stands."""
        seen, axis = self.evidence, self._axis
        if not self._tried:
            return Wish(self._first, False)
        if seen.to_repeat:
            return Wish(self._tried[-1], not seen.to_repeat.is_scout)
        if axis.lo in seen.unmeasurable and not self._passing:
            return None
        if seen.unmeasurable and len(seen.unmeasurable) == len(set(self._tried)):
            return Wish(axis.lo, False)
        if self._middle < self._span[0] and not (self._passing or self._a_scout_passed(axis.lo)):
            return self._try_the_lowest()
        lower = self._candidate()
        is_vague = self._odds_right(lower.load) < WORTH_CONFIRMING or self._is_unexplored(lower)
        if is_vague and not (self._is_spent or self._scouts_are_stuck()):
            return self._scout()
        if not self._is_confirmed(lower):
            return self._confirm(lower.load)
        upper, is_enough = self._upper_end(lower.load), self._is_sure(lower.load) or self._is_spent
        if upper and not self._is_refuted(upper):
            return self._refute(upper, is_enough)
        if is_enough or (upper and upper.load in seen.unmeasurable):
            return None
        if seen.top_rate and not upper and self._belief.binding is None and self._top_rate_is_rough():
            return self._measure_top_rate(seen.top_rate)
        return self._confirm(min(lower, upper or lower, key=self._distance).load)

    def fallbacks(self) -> list[tuple[Wish, int]]:
        """For a search that must end: safe loads to confirm, best first, and the passes that each lacks."""
        safe = self._safe_load()
        begun = [each for each in self.evidence.points.values() if each.passes > each.misses]
        points = sorted(filter(self._is_credible, begun), key=lambda each: each.load, reverse=True)
        if not (points and points[0].load >= safe * (1 - UNDER)) and not self._is_refuted(self._point(safe)):
            points.insert(0, self._point(safe))
        unconfirmed = takewhile(lambda each: not self._is_confirmed(each), points)
        return [(self._confirm(each.load), max(self._passes_needed - each.passes, 1)) for each in unconfirmed]

    def samples_for(self, wish: Wish) -> float:
        """Going by the scatter of the binding figure in the probes nearest to the capacity."""
        if self.evidence.is_rate:
            return (RATE_BLUR / wish.error) ** 2
        if self._belief.binding is None:
            return 0
        readings = self.evidence.readings[self._belief.binding]
        nearest = sorted(readings, key=lambda each: abs(each.place.position - self._middle))[:3]
        return (median(each.scatter for each in nearest) / (wish.error * self._belief.steepness)) ** 2

    def probes_left(self) -> int:
        """A guess. Each scout is taken to narrow the doubt to a third."""
        lower = self._candidate()
        upper = self._upper_end(lower.load)
        scouts = (
            0 if self._odds_right(lower.load) >= WORTH_CONFIRMING else math.log(1 + self._doubt() / UNDER, 3)
        )
        lacking = max(self._passes_needed - lower.passes, 0)
        return max(round(scouts) + lacking + (max(self._misses_needed - upper.misses, 0) if upper else 0), 1)

    def answer(self, cut_short: str) -> Answer:
        """`cut_short` says why the search ends here, should its answer not stand yet."""
        seen, passing = self.evidence, self._passing
        everything = [*seen.points.values(), *seen.scouted.values()]
        missed = [each for each in everything if each.misses > each.passes]
        above = [each for each in missed if not passing or each.load > passing.load]
        failing = min(filter(self._is_refuted, above), key=lambda each: each.load, default=None)
        failing = failing or min(above, key=lambda each: each.load, default=None)
        outcome, stop_reason = self._outcome(failing, cut_short)
        is_measured = any(each.passes or each.misses for each in everything)
        contradictions = (
            (passing and self._is_refuted(each) and each.load < passing.load * (1 - UNDER))
            or (failing and self._is_confirmed(each) and each.load > failing.load)
            for each in seen.points.values()
        )
        return Answer(
            outcome,
            stop_reason,
            self._tier,
            passing.probes if passing else (),
            failing.probes if failing else (),
            next(each.reasons for each in failing.judgements if each.missed) if failing else (),
            non_monotonic=any(contradictions),
            interval=self._interval(failing) if is_measured and outcome != "NothingPassed" else None,
            binding=self._belief.binding if failing else None,
            guess=self._guess() if is_measured else None,
        )

    def _guess(self) -> Guess:
        return Guess(*(self._axis.below(self._belief.quantile(rank)) for rank in (0.1, 0.5, 0.9)))

    def _interval(self, failing: Point | None) -> tuple[float, float | None]:
        """Open above if the capacity may lie beyond what can be searched or measured."""
        axis, tail = self._axis, (1 - self._level) / 2
        lowest, highest = self._belief.quantile(tail), self._belief.quantile(1 - tail)
        low = axis.nearest(axis.position(axis.below(lowest)) - SHORT_RUN_ERROR)
        high = axis.nearest(axis.position(axis.below(highest)) + SHORT_RUN_ERROR)
        if self._ceiling() is not None:
            return low, None
        if highest < self._span[1]:
            return low, high
        return low, axis.hi if failing and self._is_refuted(failing) else None

    def _outcome(self, failing: Point | None, cut_short: str) -> tuple[Outcome, str]:
        passing = self._passing
        if (ceiling := self._ceiling()) is not None:
            why = "; ".join(self.evidence.unmeasurable[ceiling])
            return "Inconclusive", f"the runs at {ceiling:g} gave no usable figures: {why}"
        if self.wish():
            return "Bracketed" if passing and failing else "Inconclusive", cut_short
        if not passing:
            return "NothingPassed", "the lowest load in the search space missed"
        if passing.load == self._axis.hi:
            return "LimitNotReached", "the highest load in the search space passed"
        if not self._is_sure(passing.load):
            return "Bracketed", "the figures scatter too much for a few more probes to narrow the interval"
        return "Bracketed", "the bracket is closed"

    def _ceiling(self) -> float | None:
        """The load that could not be measured, if it is that which ends the search and not a limit."""
        lowest = min(self.evidence.unmeasurable, default=None)
        if lowest is None or (self._passing and lowest <= self._passing.load):
            return None
        is_limited = any(
            each.load < lowest and self._is_refuted(each) for each in self.evidence.points.values()
        )
        return None if is_limited else lowest

    def _scout(self) -> Wish:
        positions = [self._axis.position(load) for load in self._tried]
        lowest = min([*positions, *(each.position for each in self.evidence.places())])
        error = median([2 * RUN_ERROR, self._doubt() / 5, ROUGH_ERROR if self.evidence.is_rate else math.inf])
        # A short run stands for a lower rate than it is sent.
        aim = self._belief.quantile(SCOUT_RANK) + (error if self.evidence.is_rate else 0)
        position = median([lowest - STEP_DOWN, aim, max(positions) + STEP_UP])
        nearest = min(self._axis.below(position), self._axis.above(position), key=self._tried.count)
        return Wish(nearest, False, error)

    def _try_the_lowest(self) -> Wish | None:
        """A probe is slowest there, and the belief may rest on one swamped run, so a scout goes first."""
        lowest = self._point(self._axis.lo)
        if self._is_refuted(lowest):
            return None
        return (
            self._refute(lowest, is_enough=True) if lowest.load in self._tried else Wish(lowest.load, False)
        )

    def _a_scout_passed(self, load: float) -> bool:
        scouted = self.evidence.scouted.get(load)
        return bool(scouted and scouted.passes and not self._point(load).misses)

    def _confirm(self, load: float) -> Wish:
        if load == self._axis.hi and self._doubt() > 2 * RATE_WIDTH:  # no limit is in sight
            return Wish(load, True, ROUGH_ERROR)
        if self._is_spent:
            return Wish(load, True, 2 * RUN_ERROR)
        # Few users are far apart, so less is needed to tell one number from the next.
        return Wish(load, True, max(RUN_ERROR, 0.15 / max(load, 1)) if self._axis.is_whole else RUN_ERROR)

    def _top_rate_is_rough(self) -> bool:
        """Only scouts have overloaded the server."""
        return not any(
            run.finding(Flaw.QUEUE_GROWING)
            for each in self.evidence.points.values()
            for run in runs_of(each.probes)
        )

    def _measure_top_rate(self, known: Place) -> Wish:
        return Wish(self._axis.below(known.position + 2 * RATE_WIDTH), True, RUN_ERROR)

    def _refute(self, upper: Point, is_enough: bool) -> Wish:
        """If only a miss is wanted of the probe, it is as short as will surely give one."""
        # A rate's upper end is too far up to say where the capacity is.
        if upper.passes or not (is_enough or self.evidence.is_rate):
            return self._confirm(upper.load)
        return Wish(upper.load, True, max((self._position(upper) - self._middle) / 4, RUN_ERROR))

    def _candidate(self) -> Point:
        """The best load to give as the answer."""
        aim = min(
            self._middle - AIM_UNDER, self._axis.position(max(self._tried, default=self._first)) + STEP_UP
        )
        loads = {self._axis.below(aim), self._axis.above(aim), *self.evidence.points}
        points = [point for point in map(self._point, sorted(loads)) if not self._is_refuted(point)]
        if refuted := [load for load in loads if self._is_refuted(self._point(load))]:
            points.append(self._point(self._axis.below(self._axis.position(min(refuted)) - 2 * AIM_UNDER)))
        return max(points, key=self._merit)

    def _upper_end(self, lower: float) -> Point | None:
        """Where a miss closes the bracket: a load that has missed already, or else the furthest that would.

        None is needed at the top of the range, or just under a rate that the server was seen not to pass.
        """
        top_rate = self.evidence.top_rate
        if lower >= self._axis.hi or (top_rate and top_rate.position - self._axis.position(lower) < WIDTH):
            return None
        width = RATE_WIDTH if self.evidence.is_rate else WIDTH
        reach = self._axis.reach(lower, 0.98 * width)
        # A load at the very capacity would pass every other run.
        while reach < self._axis.hi and self._may_pass(self._point(reach)):
            reach = self._axis.reach(reach, width / 2)
        near = [point for point in map(self._point, {*self._tried}) if lower < point.load <= reach]
        missed = [point for point in near if point.misses > point.passes or self._is_refuted(point)]
        if self.evidence.is_rate:
            missed = [each for each in missed if self._is_refuted(each) or self._distance(each) > CLEAR_MISS]
        return max(missed, key=lambda each: (self._is_refuted(each), each.load), default=self._point(reach))

    def _may_pass(self, point: Point) -> bool:
        near = self._belief.quantile(0.9) + AIM_UNDER if point.passes else self._middle - AIM_UNDER / 2
        return point.passes >= point.misses and self._position(point) < near

    def _merit(self, point: Point) -> float:
        """A load that is likely to pass, or has passed, saves probes, which makes up for worse odds."""
        position, lead = self._position(point), min(point.passes, self._passes_needed) - point.misses
        return (
            self._odds_right(point.load)
            + (LATE_PASS_WEIGHT if self._is_spent else PASS_WEIGHT) * lead
            + PASSING_WEIGHT * self._belief.odds_between(position + AIM_UNDER / 2, math.inf)
            - SURE_MISS_WEIGHT * (position > self._belief.quantile(0.8))
            - abs(position + AIM_UNDER - self._middle)
        )

    def _is_sure(self, load: float) -> bool:
        return self._odds_right(load) >= (SURE_OF_THE_TOP if load == self._axis.hi else SURE)

    def _odds_right(self, load: float) -> float:
        axis, position = self._axis, self._axis.position(load)
        low, highest = axis.above(position - math.log(1 + OVER)), axis.below(position - math.log(1 - UNDER))
        if load == axis.hi:
            return self._belief.odds_between(axis.position(low), math.inf)
        return self._belief.odds_between(axis.position(low), axis.position(highest + axis.is_whole))

    def _is_unexplored(self, point: Point) -> bool:
        """A top rate says nothing of the limits below it, and a scout finds out for less."""
        positions = [each.place.position for each in self.evidence.sightings]
        is_near = any(abs(each - self._position(point)) < RATE_WIDTH for each in positions)
        return bool(self.evidence.top_rate) and not (is_near or point.load in self._tried)

    def _scouts_are_stuck(self) -> bool:
        """Several probes lie where the capacity may be, and still disagree: it is noise that is left."""
        low, high = self._belief.quantile(0.1), self._belief.quantile(0.9)
        inside = sum(low <= self._axis.position(load) <= high for load in self._tried)
        return inside >= 3 and high - low < 0.4

    @cached_property
    def _is_spent(self) -> bool:
        """Whether so much has been run near the capacity that more would add little."""
        near = [each for each in self.evidence.points.values() if self._distance(each) < 0.1 + self._doubt()]
        probes = [probe for each in near for probe in each.probes]
        requests = sum(run.steady.figures.total for run in runs_of(probes) if run.steady)
        is_long = self.evidence.is_rate and requests >= MOST_RATE_REQUESTS and len(probes) > 2
        return is_long or len(probes) >= MOST_PROBES + 2 * (self._misses_needed - 2)

    def _safe_load(self) -> float:
        """One that has passed with room to spare, or a little more if that is all but sure to pass too."""
        points = [*self.evidence.points.values(), *self.evidence.scouted.values()]
        likely, sure = (self._belief.quantile(rank) - OVER for rank in (0.25, 0.05))
        passed = [self._position(each) for each in points if each.passes and self._position(each) < likely]
        if not passed:
            return self._axis.below(sure) if points else self._axis.lo
        return self._axis.below(median([max(passed), sure, max(passed) + math.log(1.5)]))

    def _is_confirmed(self, point: Point) -> bool:
        return (
            point.passes >= self._passes_needed and point.passes > point.misses and self._is_credible(point)
        )

    def _is_credible(self, point: Point) -> bool:
        """Passes do not stand against the weight of the other probes."""
        return self._position(point) - OVER < self._belief.quantile(0.8)

    def _is_refuted(self, point: Point) -> bool:
        has_missed = point.misses >= self._misses_needed and point.misses > point.passes
        return has_missed or point.load in self.evidence.unmeasurable

    def _doubt(self) -> float:
        """About the width of an 80% interval, were it not for long thin tails."""
        return 2 * (self._belief.quantile(0.75) - self._belief.quantile(0.25))

    def _point(self, load: float) -> Point:
        return self.evidence.points.get(load) or Point(load)

    def _position(self, point: Point) -> float:
        return self._axis.position(point.load)

    def _distance(self, point: Point) -> float:
        return abs(self._position(point) - self._middle)

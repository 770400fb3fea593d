"""Finds the highest load within an SLA: `monotonic_sla`, `smooth_isotonic` and SLA tiers.

Short scouts close in on the capacity, each aimed by all the figures before it. Longer probes then confirm a
load just under it and one just over, and are repeated only while the pooled evidence leaves doubt.

evidence  what the probes say about one tier's limits
belief    where that puts the capacity
bracket   what the tier wants probed next, and its answer
sizing    how long that probe runs
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from aiperf_operator.sweep.ledger import Hinted, Size
from aiperf_operator.sweep.paths import full_path
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search.advice import Advice, Allowance
from aiperf_operator.sweep.search.axis import Axis
from aiperf_operator.sweep.search.bracket import Bracket, Wish
from aiperf_operator.sweep.search.sizing import Sizer
from aiperf_operator.sweep.variation import VariationState
from aiperf_runner.measure.window import Pacing

# Light enough to do a small server no harm, and quicker than the lowest load to give a percentile.
FIRST_LOAD = {Pacing.USERS: 8, Pacing.RATE: 4}


@dataclass(frozen=True)
class _Option:
    """A probe that could come next, and how many like it are expected."""

    wish: Wish
    size: Size
    probes: int
    seconds_each: float

    @property
    def seconds(self) -> float:
        return self.probes * self.seconds_each


def advise_boundary(plan: Plan, number: int, probes: Sequence[VariationState], hint: Hinted) -> Advice:
    assert plan.search is not None
    dimension, allowance = plan.search.search_space[0], Allowance.after(plan.search, probes)
    if not probes:  # there is no telling yet how long a probe takes
        allowance = replace(allowance, seconds=math.inf)
    first = _first_load(plan, number, hint)
    brackets = [Bracket(plan, number, tier, probes, first) for tier in plan.tiers]
    sizer = Sizer(plan, number, probes, hint.turn_seconds)

    def option(bracket: Bracket, wish: Wish, probes: int, samples: float = 0) -> _Option:
        size = sizer.size(
            wish.load, confirms=wish.confirms, samples=samples, too_short=bracket.evidence.too_short
        )
        return _Option(wish, size, probes, sizer.seconds(wish.load, size))

    def proposing(chosen: _Option, ahead: list[_Option]) -> Advice:
        answers = [each.answer(cut_short="") for each in brackets]
        point = {full_path(dimension.path): chosen.wish.load}
        seconds_left = min(sum(each.seconds for each in ahead), allowance.seconds) if probes else None
        return Advice(answers, point, chosen.wish.confirms, chosen.size, seconds_left)

    unfinished = [(each, wish) for each in brackets if (wish := each.wish())]
    wished = [option(each, wish, each.probes_left(), each.samples_for(wish)) for each, wish in unfinished]
    fallbacks = [[option(each, *found) for found in each.fallbacks()] for each, _ in unfinished]
    # Enough is kept back to confirm a safe load in each tier: an unconfirmed pass is no answer.
    kept = [options[0] for options in fallbacks if options]
    needed = 1 + sum(each.probes for each in kept)
    # Scouts come first, as every tier learns from them.
    chosen = min(wished, key=lambda each: each.wish.confirms, default=None)
    if chosen and allowance.covers(needed, chosen.seconds_each + sum(each.seconds for each in kept)):
        return proposing(chosen, wished)
    for each in chain.from_iterable(fallbacks):
        if allowance.covers(each.probes, each.seconds):
            return proposing(each, kept)
    return Advice([each.answer(allowance.shortage(needed)) for each in brackets])


def _first_load(plan: Plan, number: int, hint: Hinted) -> float:
    """A hint only says where to look first, so a wrong one cannot change the answer."""
    assert plan.search is not None
    axis, load = Axis.of(plan.search.search_space[0]), plan.loads[number]
    if load is None:
        return axis.lo
    return axis.below(math.log(hint.load or FIRST_LOAD[load.pacing]))

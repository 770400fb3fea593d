"""Adaptive search. A planner keeps no state: its advice follows from the probes so far and the seed."""

from collections.abc import Sequence

from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search.advice import Advice
from aiperf_operator.sweep.search.boundary import advise_boundary
from aiperf_operator.sweep.search.optimize import advise_optimum
from aiperf_operator.sweep.variation import VariationState


def advise(plan: Plan, probes: Sequence[VariationState]) -> Advice:
    """`probes` are the finished variations of one search, in the order that they ran."""
    assert plan.search is not None
    planner = advise_boundary if plan.search.finds_boundary else advise_optimum
    return planner(plan, plan.search, probes)

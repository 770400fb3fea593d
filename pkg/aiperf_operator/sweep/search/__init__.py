"""Adaptive search. A planner keeps no state: its advice follows from the probes so far and the seed."""

from collections.abc import Sequence

from aiperf_operator.analysis.import_lock import IMPORTING
from aiperf_operator.sweep.ledger import Hinted
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search.advice import Advice
from aiperf_operator.sweep.search.optimize import advise_optimum
from aiperf_operator.sweep.variation import VariationState


def advise(plan: Plan, number: int, probes: Sequence[VariationState], hint: Hinted) -> Advice:
    """`probes` are the finished variations of the search with this number, in the order that they ran."""
    assert plan.search is not None
    if not plan.search.finds_boundary:
        return advise_optimum(plan, plan.search, probes)
    with IMPORTING:  # NumPy comes with it
        from aiperf_operator.sweep.search.boundary import advise_boundary
    return advise_boundary(plan, number, probes, hint)

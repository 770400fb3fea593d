"""What can be said of a sweep before it runs."""

from collections.abc import Iterator

from aiperf_operator.api.sweep_block import LatinHypercubeSweep, SobolSweep
from aiperf_operator.api.tuning import as_text
from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.ledger import Hinted, Proposed
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search import advise


def known_variations(plan: Plan) -> list[Variation]:
    if not plan.search:
        return plan.variations
    first = advise(plan, 0, [], Hinted(0))
    assert first.point is not None
    return [plan.probe(Proposed(0, 0, first.point, first.confirms, first.size), 0)]


def caveats(plan: Plan) -> Iterator[str]:
    if space := plan.space:
        yield f"for each setting that is tried, these runs go to a copy of the {space.original}"
        yield from (f"{knob.name} may be {', '.join(map(as_text, knob.values))}" for knob in space.knobs)
        hours = space.spec.budget.gpu_hours
        yield f"the promising ones of {space.combinations:,} combinations are tried, in {hours:g} GPU hours"
        yield "whether the workload takes these settings is checked when the sweep starts, before any copy"
    if plan.search:
        yield "each later point of a search follows from the results before it"
    unseeded = "the points in a cluster will differ, as the sweep's UID seeds them; set sweep.{} to fix them"
    if plan.search and not plan.search.finds_boundary and plan.search.random_seed is None:
        yield unseeded.format("randomSeed")
    if isinstance(plan.sweep, SobolSweep | LatinHypercubeSweep) and plan.sweep.seed is None:
        yield unseeded.format("seed")
    if plan.spec.multi_run.vary_seed_per_trial:
        yield "the seeds shown are those of trial 0"
    yield from (note.message for note in plan.notes)

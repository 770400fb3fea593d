"""Recognises a search whose dimension is the load. Only then can the search size its own probes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from aiperf_operator.api.base import parse
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.metrics import is_one_figure, is_timed
from aiperf_operator.api.phases import Phase
from aiperf_operator.api.sweep_block import AdaptiveSearch
from aiperf_operator.sweep.expand import apply_values, point_at
from aiperf_operator.sweep.paths import Document, locate, template_text
from aiperf_runner.measure.figures import Figure
from aiperf_runner.measure.window import Pacing

_PACINGS = {
    ("concurrency", "concurrency"): Pacing.USERS,
    **{(arrivals, "rate"): Pacing.RATE for arrivals in ("poisson", "gamma", "constant")},
}


@dataclass(frozen=True)
class SearchedLoad:
    pacing: Pacing
    # What the spec asks for.
    requests: int | None
    seconds: float | None
    ramp_seconds: float
    is_capped: bool  # a rate that a cap on concurrency may hold back

    @property
    def is_sized(self) -> bool:
        return bool(self.requests or self.seconds)


def searched_load(search: AdaptiveSearch, base: Document, judged: Iterable[Figure]) -> SearchedLoad | None:
    """None also where a shorter probe would measure something else, and so each runs as the spec has it."""
    dimension = search.search_space[0]
    document = apply_values(base, {dimension.path: point_at(dimension, 0)})
    phases = document["benchmark"]["phases"]
    measured = [number for number, phase in enumerate(phases) if phase.get("kind") != "warmup"]
    *place, field = locate(document, dimension.path)
    if len(measured) != 1 or place != ["benchmark", "phases", measured[0]]:
        return None
    try:
        phase = parse(Phase, phases[measured[0]])
    except SpecError:  # it holds a template, as the spec is known to be valid
        return None
    pacing = _PACINGS.get((phase.type, str(field)))
    if not pacing or phase.sessions or phase.rate_series or any(map(_is_a_total, judged)):
        return None
    if re.search(r"\b(requests|duration|grace_?period)\b", template_text(document), re.IGNORECASE):
        return None
    requests = phase.requests or search.precision_requests
    is_capped = pacing is Pacing.RATE and bool(phase.concurrency or phase.prefill_concurrency)
    return SearchedLoad(pacing, requests, phase.duration, phase.ramp_seconds, is_capped)


def _is_a_total(figure: Figure) -> bool:
    metric = figure.metric
    return is_one_figure(metric) and not is_timed(metric) and not metric.endswith("error_rate")

"""Starts a capacity search from the last answer that was stored for the same server and workload."""

import hashlib

import orjson

from aiperf_operator.model.aggregate import Aggregate
from aiperf_operator.model.endpoint import endpoint_of
from aiperf_operator.sweep.ledger import Hinted
from aiperf_operator.sweep.plan import Plan
from aiperf_runner.measure.figures import Figure
from aiperf_runner.measure.requests import LATENCY


def subject_of(plan: Plan, search: int) -> str:
    """Names a search's server, workload and kind of load. Empty unless it sizes its own probes.

    The limits are no part of it: an answer under others is still a better start than none.
    """
    if plan.space or (load := plan.loads[search]) is None:
        return ""
    document = plan.variations[search].document
    servers = sorted(endpoint_of(url, plan.namespace).server for url in plan.endpoints[search])
    workload = [document["benchmark"].get(key) for key in ("models", "datasets")]
    text = orjson.dumps([servers, workload, document["variables"], load.pacing], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(text).hexdigest()[:16]


def hints_from(plan: Plan, earlier: Aggregate) -> dict[int, Hinted]:
    """By search. Of several tiers the lowest answer is taken, as too high a start costs more."""
    searches = {number: subject_of(plan, number) for number in range(len(plan.variations))}
    hints = {}
    for number, subject in searches.items():
        passed = [each.passing for each in earlier.searches or () if each.passing and each.subject == subject]
        if subject and passed:
            lowest = min(passed, key=lambda each: list(each.values.values()))
            (load,), latency = lowest.values.values(), lowest.estimate(Figure(LATENCY, "p50"))
            hints[number] = Hinted(number, load, latency.mean / 1000 if latency else None)
    return hints

"""The SLA that a spec sets, as the lines and the table that show it."""

from aiperf_operator.api.common_spec import SIGNS
from aiperf_operator.api.metrics import default_stat, figure
from aiperf_operator.compare.runs import Json, Run
from aiperf_operator.sweep.ledger import GENERATOR_OVERLOADED
from aiperf_operator.sweep.limits import Limit


def limits_of(spec: Json) -> list[Limit]:
    return [
        Limit(
            each["metricTag"],
            each.get("stat") or default_stat(each["metricTag"]),
            SIGNS[each["op"]],
            each["threshold"],
        )
        for each in (spec.get("thresholds") or {}).get("sla") or ()
    ]


def outcome(limit: Limit, run: Run) -> str:
    """As the job's verdict has it: few samples can show a miss, and an overloaded generator nothing."""
    if not run.whole or run.reason == "ErrorRateExceeded":
        return "not judged"
    doubts = {each["reason"] for each in run.validity}
    if GENERATOR_OVERLOADED in doubts:
        return "inconclusive"
    # The figure alone, since a job does not count its failed requests against a percentile.
    if limit.miss({limit.metric: {limit.stat: figure(run.summary, limit.metric, limit.stat)}}):
        return "missed"
    return "inconclusive" if "TooFewSamples" in doubts else "met"

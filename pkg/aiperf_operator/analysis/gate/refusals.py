"""Runs that a gate cannot judge, or cannot judge by."""

from collections.abc import Sequence

from aiperf_operator.analysis.judge import falsifies
from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api.baseline import Measurement
from aiperf_operator.api.cost import Cost, is_cost
from aiperf_runner.measure.figures import Figure, Json

# The other findings do no harm when both runs have them.
DISQUALIFYING = frozenset(
    {"GeneratorOverloaded", "SharedEndpoint", "Outage", "ServerRestarted", "ServerRolledOut"}
)
LENGTH_MISSED = "OutputLengthMissed"
ONE_SAMPLE = "which cannot tell a change from noise; use a sweep with trials"


def incomparable(baseline: Measurement, other: Measurement, gated: Sequence[Figure]) -> str | None:
    if refusal := disqualification(other, gated) or objection(baseline, other.spec, gated):
        return refusal
    if (LENGTH_MISSED in baseline.findings) != (LENGTH_MISSED in other.findings):
        return f"only one of {other.name} and {baseline.name} has {LENGTH_MISSED}, so they did different work"
    return None


def disqualification(run: Measurement, gated: Sequence[Figure]) -> str | None:
    """Besides the findings that spoil any comparison, those that the judge holds against a gated metric."""
    found = [
        reason
        for reason in sorted(run.findings)
        if reason in DISQUALIFYING or any(falsifies(reason, figure.metric) for figure in gated)
    ]
    return f"{run.name} is not valid ({', '.join(found)})" if found else None


def unfit_as_baseline(run: Measurement, gated: Sequence[Figure]) -> str | None:
    if invalid := disqualification(run, gated):
        return invalid
    for figure in gated:
        found = [samples[str(figure)] for samples in run.samples.values() if samples.get(str(figure))]
        if not found:
            return f"{run.name} has no {figure.metric} {figure.stat}, or too few requests to show it"
        if all(len(samples) == 1 and samples[0] for samples in found):
            return f"{run.name} has one sample of {figure.metric}, {ONE_SAMPLE}"
    return None


def objection(baseline: Measurement, spec: Json, gated: Sequence[Figure]) -> str | None:
    """Why a run of `spec` could not be judged against `baseline`, however it went."""
    if any(is_cost(each.metric) for each in gated) and _cost_units(baseline.spec) != _cost_units(spec):
        return f"the baseline {baseline.name} has another cost.currency or cost.outputTokenWeight"
    differences = workload_differences(baseline.spec, spec)
    if differing := [each.path for each in differences if each.changes_workload]:
        return f"the baseline {baseline.name} ran another workload: it differs in {', '.join(differing[:5])}"
    unfit = unfit_as_baseline(baseline, gated)
    return f"the baseline {unfit}" if unfit else None


def _cost_units(spec: Json) -> list[object]:
    given = spec.get("cost") or {}
    fields = (Cost.model_fields[name] for name in ("currency", "output_token_weight"))
    return [given.get(each.alias, each.default) for each in fields]

"""The regression gate: whether a run is worse than its baseline by more than noise, and by enough to matter.

Each metric gets a one-sided Welch test, and Holm's method keeps the chance of any false alarm under 5%.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from aiperf_operator.analysis.judge import falsifies
from aiperf_operator.analysis.means import Welch, welch
from aiperf_operator.analysis.server_changes import effect, server_changes, what_changed
from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api.baseline import Baseline, GatedMetric, Measurement
from aiperf_operator.api.cost import Cost, is_cost
from aiperf_operator.api.metrics import better

Json = dict[str, Any]

REGRESSION, INCONCLUSIVE, PASS = "Regression", "Inconclusive", "Pass"
FALSE_ALARM_RATE = 0.04  # with few trials Welch's test is approximate, and 5% is the promise
LEVEL = 0.9  # of the intervals; each end is a one-sided 95% bound
# A pass rules out a worsening of this many times minChange.
RULED_OUT = 2
# The other findings do no harm when both runs have them.
DISQUALIFYING = frozenset(
    {"GeneratorOverloaded", "SharedEndpoint", "Outage", "ServerRestarted", "ServerRolledOut"}
)
LENGTH_MISSED = "OutputLengthMissed"
MAX_CHANGES_LISTED = 64
_ONE_SAMPLE = "which cannot tell a change from noise; use a sweep with trials"


@dataclass(frozen=True)
class Judgement:
    verdict: str
    message: str
    changes: list[Json] = field(default_factory=list)
    what_changed: str = ""  # in the server


@dataclass
class _Test:
    row: Json
    metric: GatedMetric
    worsening: float = 0.0
    upper_bound: float = 0.0
    p_value: float = 1.0
    doubt: str = ""


def disqualification(run: Measurement, settings: Baseline) -> str | None:
    """Besides the findings that spoil any comparison, those that the judge holds against a gated metric."""
    found = [
        reason
        for reason in sorted(run.findings)
        if reason in DISQUALIFYING or any(falsifies(reason, metric.metric_tag) for metric in settings.metrics)
    ]
    return f"{run.name} is not valid ({', '.join(found)})" if found else None


def unfit_as_baseline(run: Measurement, settings: Baseline) -> str | None:
    if invalid := disqualification(run, settings):
        return invalid
    for metric in settings.metrics:
        found = [samples[metric.name] for samples in run.samples.values() if samples.get(metric.name)]
        if not found:
            return f"{run.name} has no {metric.metric_tag} {metric.stat}, or too few requests to show it"
        if all(len(samples) == 1 and samples[0] for samples in found):
            return f"{run.name} has one sample of {metric.metric_tag}, {_ONE_SAMPLE}"
    return None


def objection(baseline: Measurement, spec: Json, settings: Baseline) -> str | None:
    """Why a run of `spec` could not be judged against `baseline`, however it went."""
    differences = workload_differences(baseline.spec, spec)
    if any(is_cost(each.metric_tag) for each in settings.metrics) and _cost_units(
        baseline.spec
    ) != _cost_units(spec):
        return f"the baseline {baseline.name} has another cost.currency or cost.outputTokenWeight"
    if differing := [each.path for each in differences if each.changes_workload]:
        return f"the baseline {baseline.name} ran another workload: it differs in {', '.join(differing[:5])}"
    unfit = unfit_as_baseline(baseline, settings)
    return f"the baseline {unfit}" if unfit else None


def _cost_units(spec: Json) -> list[object]:
    given, fields = (
        spec.get("cost") or {},
        (Cost.model_fields[n] for n in ("currency", "output_token_weight")),
    )
    return [given.get(each.alias, each.default) for each in fields]


def judge(baseline: Measurement, current: Measurement, settings: Baseline) -> Judgement:
    if refusal := disqualification(current, settings) or objection(baseline, current.spec, settings):
        return Judgement(INCONCLUSIVE, refusal)
    if (LENGTH_MISSED in baseline.findings) != (LENGTH_MISSED in current.findings):
        cause = f"only one of this run and {baseline.name} has {LENGTH_MISSED}, so they did different work"
        return Judgement(INCONCLUSIVE, cause)
    return judge_samples(baseline, current, settings)


def judge_samples(baseline: Measurement, current: Measurement, settings: Baseline) -> Judgement:
    tests = [
        _test(
            variation,
            metric,
            *(run.samples.get(variation, {}).get(metric.name, []) for run in (baseline, current)),
            noise=settings.run_to_run_noise,
        )
        for variation in baseline.samples | current.samples
        for metric in settings.metrics
    ]
    tests.sort(key=lambda test: test.p_value)
    significant = True
    for rank, test in enumerate(tests):
        significant = significant and test.p_value <= FALSE_ALARM_RATE / (len(tests) - rank)
        matters = test.worsening >= test.metric.min_change
        if not test.doubt and not (significant and matters):
            too_noisy = matters or test.upper_bound >= RULED_OUT * test.metric.min_change
            test.doubt = "is too noisy to tell; run more trials or more requests" if too_noisy else ""
        test.row["verdict"] = INCONCLUSIVE if test.doubt else REGRESSION if matters else PASS

    order = (REGRESSION, INCONCLUSIVE, PASS)
    tests.sort(key=lambda test: (order.index(test.row["verdict"]), -test.worsening))
    verdict = tests[0].row["verdict"]
    details = [_describe(test) for test in tests if test.row["verdict"] == verdict != PASS]
    message = f"against {baseline.name}: {'; '.join(details[:5]) or 'nothing got worse by enough to matter'}"
    worst = tests[0]
    effects = (
        [effect(worst.metric.metric_tag, worst.metric.stat, worst.worsening)] if verdict == REGRESSION else []
    )
    if changed := what_changed(server_changes(baseline.server, current.server), effects):
        message += f". In the server, {changed}"
    return Judgement(verdict, message, [test.row for test in tests[:MAX_CHANGES_LISTED]], changed)


def _test(
    variation: str, metric: GatedMetric, before: list[float], after: list[float], *, noise: float
) -> _Test:
    """Only a sweep has variations, and its trials show their own `noise`."""
    row: Json = {"metricTag": metric.metric_tag, "stat": metric.stat} | (
        {"variation": variation[:256]} if variation else {}
    )
    if not before or not after:
        return _Test(row, metric, doubt="was not measured in both runs")
    found = welch(before, after, LEVEL)
    row |= {"baseline": round(found.mean_a, 6), "current": round(found.mean_b, 6)}
    if not found.mean_a:
        return _Test(row, metric, doubt="was zero, so no relative change exists" if found.mean_b else "")
    scale, sign = abs(found.mean_a), 1 if (metric.better or better(metric.metric_tag)) == "lower" else -1
    row["change"] = round(found.difference / scale, 4)
    test = _Test(row, metric, worsening=sign * found.difference / scale)
    if not variation:
        found = with_hidden_noise(found, noise * scale)
    if found.low is None or found.high is None or found.p_value is None:
        test.doubt = f"has one sample, {_ONE_SAMPLE}"
        return test
    row |= {"low": round(found.low / scale, 4), "high": round(found.high / scale, 4)}
    test.upper_bound = max(sign * found.low, sign * found.high) / scale
    test.p_value = found.p_value / 2 if test.worsening > 0 else 1.0
    return test


def with_hidden_noise(found: Welch, deviation: float) -> Welch:
    """Widens a comparison of two runs by a known `deviation` of each, which their own samples all share."""
    if found.standard_error is None or found.degrees_of_freedom is None or not deviation:
        return found

    from scipy.special import stdtr, stdtrit

    error = math.hypot(found.standard_error, deviation, deviation)
    freedom = found.degrees_of_freedom / max(found.standard_error / error, 0.01) ** 4
    half_width = float(stdtrit(freedom, (1 + LEVEL) / 2)) * error
    p_value = 2 * float(stdtr(freedom, -abs(found.difference) / error))
    return replace(
        found, low=found.difference - half_width, high=found.difference + half_width, p_value=p_value
    )


def _describe(test: _Test) -> str:
    row = test.row
    name = " ".join(filter(None, (row.get("variation"), row["metricTag"], row["stat"])))
    change = (
        f" went from {row['baseline']:.4g} to {row['current']:.4g} ({row['change']:+.1%})"
        if "change" in row
        else ""
    )
    return f"{name}{change}{' and' if change and test.doubt else ''} {test.doubt}".rstrip()

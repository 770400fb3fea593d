"""When a variation has had enough trials, and the per-request values that some answers need."""

from collections.abc import Mapping, Sequence

from aiperf_operator.analysis.stats import estimate, ks_p_value, percentile, variation_coefficient
from aiperf_operator.sweep.ledger import Examined
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.variation import VariationState

DEFAULT_THRESHOLDS = {"ci_width": 0.10, "cv": 0.05, "distribution": 0.05}


def has_converged(plan: Plan, state: VariationState) -> bool:
    rule = plan.spec.multi_run.convergence
    if rule is None:
        return False
    threshold = rule.threshold or DEFAULT_THRESHOLDS[rule.mode]
    if rule.mode == "distribution":
        p_value = state.examined.p_value if state.examined and not needs_examining(plan, state) else None
        return len(state.successes) >= rule.min_runs and p_value is not None and p_value > threshold
    values = state.values(rule.metric, rule.stat)
    if len(values) < rule.min_runs:
        return False
    if rule.mode == "cv":
        return variation_coefficient(values) < threshold
    found = estimate(values, plan.spec.multi_run.confidence_level)
    return found.half_width is not None and 2 * found.half_width < threshold * abs(found.mean)


def needs_examining(plan: Plan, state: VariationState) -> bool:
    """Whether the variation's latest trial has per-request values that are wanted and not yet looked at."""
    if not plan.per_request_metrics or len(state.successes) < 2 or not state.runs[-1].passed:
        return False
    return state.examined is None or state.examined.trials < len(state.runs)


def examine(plan: Plan, state: VariationState, samples: Mapping[str, Sequence[Sequence[float]]]) -> Examined:
    """`samples` holds, for each of the plan's per-request metrics, the values of each successful trial."""
    index, trials = state.variation.index, len(state.runs)
    for metric, by_trial in samples.items():
        if not all(by_trial):
            return Examined(index, trials, error=f"a trial has no per-request values of {metric}")
    p_value = None
    if (rule := plan.spec.multi_run.convergence) and rule.mode == "distribution":
        *earlier, latest = samples[rule.metric]
        p_value = ks_p_value(latest, _pool(earlier))
    pooled = {
        f"{objective.metric}.{objective.stat}": percentile(
            _pool(samples[objective.metric]), float(objective.stat.removeprefix("p"))
        )
        for objective in plan.pooled_objectives
    }
    return Examined(index, trials, p_value, pooled)


def _pool(by_trial: Sequence[Sequence[float]]) -> list[float]:
    return [value for trial in by_trial for value in trial]

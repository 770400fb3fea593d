"""The one judge of limits. Jobs, sweeps, searches, gates and pages all ask it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from aiperf_operator.api.cost import is_cost
from aiperf_operator.api.metrics import (
    is_between_tokens,
    is_one_figure,
    is_timed,
    needs_streaming,
    rests_on_engines_count,
    samples_needed,
)
from aiperf_operator.model.findings import Flaw
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.run import Run
from aiperf_runner.measure.figures import RANKS, Figure, Figures, Metric
from aiperf_runner.measure.requests import LATENCY


class Verdict(StrEnum):
    MET = "met"
    MISSED = "missed"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    reasons: tuple[str, ...] = ()  # why it was missed, or why nobody can tell
    # The room that is left, as the log of a ratio, so that all metrics share a scale. Negative is a miss.
    margin: float = -math.inf

    @property
    def met(self) -> bool:
        return self.verdict is Verdict.MET

    @property
    def missed(self) -> bool:
        return self.verdict is Verdict.MISSED

    @property
    def decided(self) -> bool:
        return self.verdict is not Verdict.CANNOT_TELL


@dataclass(frozen=True, slots=True)
class Doubt:
    """Why a figure passes no limit."""

    reason: str
    can_show_a_miss: bool  # the figure can only be too good


@dataclass(frozen=True, slots=True)
class _Effect:
    falsifies: Callable[[str], bool]  # given a metric
    only_flatters: bool


_EFFECTS = {
    Flaw.COST_UNKNOWN: _Effect(is_cost, only_flatters=False),
    Flaw.GENERATOR_OVERLOADED: _Effect(lambda _: True, only_flatters=False),
    Flaw.NOT_SETTLED: _Effect(is_timed, only_flatters=False),
    Flaw.NO_TOKEN_TIMINGS: _Effect(needs_streaming, only_flatters=False),
    Flaw.TOKENS_NOT_STREAMED: _Effect(is_between_tokens, only_flatters=True),
    Flaw.PROMPTS_TRUNCATED: _Effect(is_timed, only_flatters=True),
    Flaw.TOKENIZER_MISMATCH: _Effect(rests_on_engines_count, only_flatters=False),
}


def judge(limit: Limit, run: Run) -> Judgement:
    if not run.whole:
        return Judgement(Verdict.CANNOT_TELL, ("the run was not measured to its end",))
    # Whatever the figure is so far, it would not last. A floor on throughput asks only what got through,
    # and so does a cost.
    if (overload := run.finding(Flaw.QUEUE_GROWING)) and not (
        is_cost(limit.metric) or (is_one_figure(limit.metric) and not limit.is_ceiling)
    ):
        return Judgement(Verdict.MISSED, (overload.message,))
    figures = run.figures_of(limit.metric)
    name, wanted = f"{limit.metric} {limit.stat}", f"wanted {limit.op} {limit.threshold:g}"
    value, doubt = observed(limit, figures), doubt_about(limit.figure, run)
    if value is None:
        reason = doubt.reason if doubt else f"{name} was not measured, {wanted}; check the tag and the stat"
        return Judgement(Verdict.CANNOT_TELL, (reason,))
    margin = _margin(limit, value)
    if limit.allows(value):
        return (
            Judgement(Verdict.CANNOT_TELL, (doubt.reason,), margin)
            if doubt
            else Judgement(Verdict.MET, (), margin)
        )
    if math.isinf(value):
        miss = f"{name} fell on a failed request, as {figures.error_rate:.1%} of them failed, {wanted}"
    else:
        miss = f"{name} was {value:g} {figures.unit(limit.metric)}, {wanted}"
    if doubt and not doubt.can_show_a_miss:
        return Judgement(Verdict.CANNOT_TELL, (doubt.reason, miss), margin)
    if excuse := _in_step(limit, run, value):
        return Judgement(Verdict.CANNOT_TELL, (excuse, miss), margin)
    return Judgement(Verdict.MISSED, (miss,), margin)


def judge_run(limits: Sequence[Limit], run: Run) -> Judgement:
    """One miss is a miss, whatever is in doubt about the other limits."""
    found = [judge(limit, run) for limit in limits]
    for verdict in (Verdict.MISSED, Verdict.CANNOT_TELL):
        if these := [each for each in found if each.verdict is verdict]:
            return _together(verdict, these)
    return Judgement(Verdict.MET, (), min((each.margin for each in found), default=1.0))


def judge_trials(limits: Sequence[Limit], runs: Iterable[Run]) -> Judgement:
    """Met only if every trial that can tell keeps every limit, so one lucky trial passes nothing."""
    found = [_judge_trial(limits, run) for run in runs]
    for verdict in (Verdict.MISSED, Verdict.MET, Verdict.CANNOT_TELL):
        if these := [each for each in found if each.verdict is verdict]:
            worst = min(these, key=lambda each: each.margin)
            return worst if verdict is not Verdict.CANNOT_TELL else _together(verdict, these)
    return Judgement(Verdict.CANNOT_TELL)


def falsifies(finding: str, metric: str) -> bool:
    return any(flaw == finding and effect.falsifies(metric) for flaw, effect in _EFFECTS.items())


def doubt_about(figure: Figure, run: Run) -> Doubt | None:
    """The gravest one."""
    doubts = [
        Doubt(finding.message, effect.only_flatters)
        for flaw, effect in _EFFECTS.items()
        if (finding := run.finding(flaw)) and effect.falsifies(figure.metric)
    ]
    if shortage := too_few_samples(figure, run) or _overdue(figure, run):
        doubts.append(Doubt(shortage, can_show_a_miss=True))
    return min(doubts, key=lambda each: each.can_show_a_miss, default=None)


def too_few_samples(figure: Figure, run: Run) -> str | None:
    samples, needed = run.figures_of(figure.metric).counted, samples_needed(figure.stat)
    if not 0 < samples < needed or is_one_figure(figure.metric):
        return None
    if left_out := run.summary.counted - samples:
        return f"{samples} steady requests cannot show a {figure.stat}; send at least {needed + left_out}"
    return f"{samples} requests cannot show a {figure.stat}; send at least {needed}"


def _in_step(limit: Limit, run: Run, value: float) -> str | None:
    """Our own waves may be all that pushes the tail over the limit. A pass stands despite them."""
    waves, median = run.finding(Flaw.USERS_IN_STEP), run.value(limit.metric, "p50")
    is_the_tail = limit.is_ceiling and math.isfinite(value) and median is not None and limit.allows(median)
    return waves.message if waves and is_the_tail and limit.metric.startswith("time_to_first") else None


def _overdue(figure: Figure, run: Run) -> str | None:
    figures = run.figures_of(figure.metric)
    share = figures.overdue / max(figures.counted + figures.overdue, 1)
    depends_on_them = figure.metric == LATENCY or is_between_tokens(figure.metric)
    if not (share and depends_on_them and RANKS.get(figure.stat, 1) > 1 - share):
        return None
    return (
        f"{figures.overdue} requests were still open at the end, after far longer than any other took; "
        "give the phase a gracePeriod"
    )


def observed(limit: Limit, figures: Figures) -> float | None:
    """The limit's statistic over all requests, with the failed ones as the worst.

    A metric covers successes only, so a server that sheds its slowest requests would otherwise look fast.
    With 2% failed, the p95 of all is the p96.9 of the successes, and the p99 is a failed request.
    """
    metric, failed = figures.metric(limit.metric), figures.error_rate
    value = figures.value(limit.metric, limit.stat)
    if not failed or is_one_figure(limit.metric) or limit.op == "==":
        return value
    worst = math.inf if limit.is_ceiling else -math.inf
    if metric is None or value is None:
        return worst if failed == 1 else None
    if limit.stat == "avg":  # one infinity would be the whole mean, so each counts as the worst success
        return value + failed * (metric.stats.get("max" if limit.is_ceiling else "min", value) - value)
    rank = (RANKS[limit.stat] - (0 if limit.is_ceiling else failed)) / (1 - failed)
    at_rank = _at_rank(metric, round(rank, 6))
    return worst if at_rank is None else at_rank


def _at_rank(metric: Metric, rank: float) -> float | None:
    """Between the known quantiles on either side. None if there is none on one side."""
    named = [(RANKS[stat], value) for stat, value in metric.stats.items() if stat in RANKS]
    known = sorted([*named, *metric.quantiles])
    below = [point for point in known if point[0] <= rank]
    above = [point for point in known if point[0] >= rank]
    if not below or not above:
        return None
    (low_rank, low), (high_rank, high) = below[-1], above[0]
    return low + (high - low) * (rank - low_rank) / ((high_rank - low_rank) or 1.0)


def _margin(limit: Limit, value: float) -> float:
    if math.isinf(value):
        return -math.inf
    if value > 0 and limit.threshold > 0:
        above = math.log(value / limit.threshold)
    else:
        above = (value - limit.threshold) / (abs(limit.threshold) or 1.0)
    if limit.op == "==":
        return -abs(above)
    return -above if limit.is_ceiling else above


def _judge_trial(limits: Sequence[Limit], run: Run) -> Judgement:
    if run.missed_threshold:  # one of the job's own
        return Judgement(Verdict.MISSED, (run.message or run.reason,))
    if not run.passed:
        return Judgement(Verdict.CANNOT_TELL, (run.message or run.reason or run.phase,))
    return judge_run(limits, run)


def _together(verdict: Verdict, found: list[Judgement]) -> Judgement:
    reasons = dict.fromkeys(reason for each in found for reason in each.reasons)
    return Judgement(verdict, tuple(reasons), min(each.margin for each in found))

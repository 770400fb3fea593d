"""Looks at a finished run for the symptoms of a misleading measurement."""

import math
from collections import Counter

from aiperf_runner.engine.config import CORPUS_TOKENS
from aiperf_runner.engine.output import Summary
from aiperf_runner.engine.plugin.link import Notebook
from aiperf_runner.measure.compute import CACHE_SHARE
from aiperf_runner.measure.convoy import convoy_period
from aiperf_runner.measure.requests import Ending, RequestTable
from aiperf_runner.measure.symptoms import Symptoms
from aiperf_runner.measure.window import Window
from aiperf_runner.plan import Plan
from aiperf_runner.tally import Tally

MIN_PERIODS = 50  # five seconds; in a shorter run the tail of the start-up would weigh too much


class Throttling:
    """The share of scheduling periods during the load in which the worst-off pod hit its CPU limit."""

    def __init__(self) -> None:
        self.share = 0.0
        self._before: dict[int, tuple[int, int]] = {}

    def sample(self, periods_by_pod: dict[int, tuple[int, int]]) -> None:
        shares = []
        for pod, (throttled, periods) in periods_by_pod.items():
            throttled_before, periods_before = self._before.setdefault(pod, (throttled, periods))
            shares.append((throttled - throttled_before) / max(periods - periods_before, MIN_PERIODS))
        self.share = max(shares)


def find_symptoms(
    plan: Plan,
    tally: Tally,
    summary: Summary,
    windows: list[Window],
    notebook: Notebook,
    throttled_share: float,
    server_start: float,
) -> Symptoms:
    at, seconds, failures = longest_outage(tally.table)
    tokens, unsettled = tally.reader.disagreement, any(window.span is None for window in windows)
    answers, output = max(tokens.requests, 1), max(tokens.server_output + tokens.hidden_reasoning, 1)
    return Symptoms(
        repeated=_repeated_share(plan, tally),
        cache_hits=(summary.value(CACHE_SHARE) or 0) / 100,
        throttled=throttled_share,
        start_lag_ms=summary.value("credit_to_start_latency", "p50") or 0,
        worker_lag_ms=notebook.lag_ms,
        unchecked=bool(notebook.trouble and len(tally.table)),
        over_context=tally.causes.over_context,
        restarted_at=_restarted_at(tally, server_start),
        rate_shortfall=_rate_shortfall(plan, tally),
        length_missed=((tokens.too_short if plan.exact_lengths else 0) + tokens.too_long) / answers,
        too_long=tokens.too_long / answers,
        untimed=tokens.untimed / answers,
        input_ratio=tokens.server_input / max(tokens.our_input, 1),
        output_ratio=tokens.server_output / max(tokens.our_output, 1),
        truncated=tokens.truncated / answers,
        hidden_reasoning=tokens.hidden_reasoning / output,
        not_streamed=tokens.not_streamed / output,
        unsteady_requests=sum(window.left_out for window in windows) if unsettled else 0,
        turn_requests=sum(window.turn for window in windows) if unsettled else 0,
        convoy_seconds=max(
            (convoy_period(tally.table, each.span) for each in windows if each.span and each.has_users),
            default=0,
        ),
        backlog=max((window.backlog for window in windows), default=0),
        outage_at=at,
        outage_seconds=seconds,
        outage_failures=failures,
    )


def _restarted_at(tally: Tally, server_start: float) -> float:
    """Replicas behind one address differ in their start too, but they started before the load did."""
    origin = min(tally.table.started, default=math.inf)
    return min((at - origin for at in (tally.causes.went_away_at, server_start) if at > origin), default=0)


def _repeated_share(plan: Plan, tally: Tally) -> float:
    if plan.prompts_are_marked or not tally.sessions:
        return 0
    # Synthetic prompts start at random places in one corpus, so in a long run some coincide.
    draws = (tally.sessions - tally.repeated_sessions) / CORPUS_TOKENS
    by_chance = 1 + math.expm1(-draws) / draws if plan.fresh_seed and draws else 0
    return 1 - (1 - tally.repeated_sessions / tally.sessions) * (1 - by_chance)


def _rate_shortfall(plan: Plan, tally: Tally) -> float:
    """The share of the asked rate that was not sent, if random arrivals cannot explain it."""
    worst = 0.0
    for phase in plan.phases:
        seen = tally.phases.get(phase.name)
        if phase.measured and phase.steady_rate and seen and seen.last_issued > seen.first_issued:
            gaps = seen.sent - 1
            shortfall = 1 - gaps / (seen.last_issued - seen.first_issued) / phase.steady_rate
            if shortfall > 4 / math.sqrt(gaps):
                worst = max(worst, shortfall)
    return worst


def longest_outage(table: RequestTable) -> tuple[int, int, int]:
    """Its start, its length in seconds and its failures."""
    ended = Counter(map(int, table.ended))
    failed = Counter(
        int(at) for at, ending in zip(table.ended, table.endings, strict=True) if ending == Ending.FAILED
    )
    longest, start, failures, origin = (0, 0, 0), None, 0, min(ended, default=0)
    for second in sorted(ended):
        if failed[second] * 2 <= ended[second]:
            start, failures = None, 0
            continue
        start = second if start is None else start
        failures += failed[second]
        if second - start + 1 > longest[1]:
            longest = (start - origin, second - start + 1, failures)
    return longest

"""Measures what could make a run's figures mislead. The operator decides which of these matter."""

import math
from typing import Any

from aiperf_runner.engine.config import CORPUS_TOKENS
from aiperf_runner.engine.output import Summary
from aiperf_runner.engine.records import Tally
from aiperf_runner.plan import Plan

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


def measure_signs(plan: Plan, tally: Tally, summary: Summary, throttled_share: float) -> dict[str, Any]:
    signs = {
        "repeated": _repeated_share(plan, tally),
        "cacheHits": (summary.value("overall_usage_prompt_cache_read_pct") or 0) / 100,
        "throttled": throttled_share,
        "startLagMs": summary.value("credit_to_start_latency", "p50") or 0,
        "rateShortfall": _rate_shortfall(plan, tally),
        "lengthMissed": (summary.value("osl_mismatch_count") or 0) / max(tally.succeeded, 1),
    }
    return {name: round(value, 3) for name, value in signs.items() if value} | longest_outage(tally.by_second)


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
            gaps = seen.completed - 1
            shortfall = 1 - gaps / (seen.last_issued - seen.first_issued) / phase.steady_rate
            if shortfall > 4 / math.sqrt(gaps):
                worst = max(worst, shortfall)
    return worst


def longest_outage(by_second: dict[int, list[int]]) -> dict[str, int]:
    """The longest stretch in every second of which most of the requests that ended failed."""
    longest: dict[str, int] = {}
    start, failures, origin = None, 0, min(by_second, default=0)
    for second, (requests, failed) in sorted(by_second.items()):
        if failed * 2 <= requests:
            start, failures = None, 0
            continue
        start = second if start is None else start
        failures += failed
        if second - start + 1 > longest.get("outageSeconds", 0):
            longest = {
                "outageAt": start - origin,
                "outageSeconds": second - start + 1,
                "outageFailures": failures,
            }
    return longest

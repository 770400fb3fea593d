"""Findings about the load as the server met it: more than ours, spread unevenly, or served from a cache."""

import math
from collections.abc import Iterator

from aiperf_operator.analysis.bottleneck import CONNECTION_REUSE, foreign_share
from aiperf_operator.model.findings import Finding, Flaw
from aiperf_operator.model.run import CACHE_SHARE, Run
from aiperf_runner.measure.activity import Activity

MAX_FOREIGN = 0.10
MAX_CACHED_PERCENT = 50  # a chat template alone can be a third of a short prompt
LEAST_OF_AN_EVEN_SHARE = 0.6


def load_findings(run: Run, seen: Activity | None) -> Iterator[Finding]:
    messages = {
        Flaw.OTHER_LOAD: seen and _other_load(seen),
        Flaw.CONNECTIONS_PINNED: seen and _connections_pinned(seen),
        Flaw.PROMPTS_CACHED: _prompts_cached(run),
    }
    return (Finding(flaw.value, message) for flaw, message in messages.items() if message)


def _other_load(seen: Activity) -> str | None:
    if (share := foreign_share(seen)) <= MAX_FOREIGN:
        return None
    return (
        f"at least {share:.0%} of the requests that the server ended were not ours, so it looks slower than "
        "it is; measure a server that nobody else uses"
    )


def _connections_pinned(seen: Activity) -> str | None:
    if not seen.keeps_connections or seen.least_served is None or not seen.served:
        return None
    even = 1 / seen.replicas
    by_chance = 3 * math.sqrt(even * (1 - even) / seen.served)
    is_starved = seen.least_served < min(LEAST_OF_AN_EVEN_SHARE * even, even - by_chance)
    # A replica that is merely slow also ends few requests, but it holds its share of them.
    if not is_starved or seen.idlest > LEAST_OF_AN_EVEN_SHARE * seen.busiest:
        return None
    return (
        f"one of {seen.replicas:.0f} replicas served only {seen.least_served:.0%} of the requests; a Service "
        f"balances connections, and ours were kept alive; set {CONNECTION_REUSE} to never to spread the load"
    )


def _prompts_cached(run: Run) -> str | None:
    if (percent := run.summary.value(*CACHE_SHARE) or 0) <= MAX_CACHED_PERCENT:
        return None
    return (
        f"the server took {percent:.0f}% of the prompt tokens from its cache, which shortens the time to "
        "first token; unless your real prompts share as much, set cacheBust, or send longer prompts"
    )

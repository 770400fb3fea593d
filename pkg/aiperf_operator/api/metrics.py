"""What is known of the engine's metrics before a run."""

import math
import re
from collections.abc import Iterator
from typing import Literal

from aiperf_operator.api.cost import is_cost
from aiperf_operator.api.errors import Problem
from aiperf_operator.api.metric_tags import Need, needs_of

Direction = Literal["higher", "lower"]

# The engine's own flag cannot serve: it has goodput as better when lower, and input length when higher.
_HIGHER = re.compile(
    r"throughput|goodput|^good_request_|_per_watt$|_per_joule$|^rtfx$"
    r"|^spec_decode_.*(acceptance|accepted_per_verified)"
)
_LOWER = re.compile(
    r"latency$|time_to_|decode_duration$|^(request_)?error_rate$|^network_rtt$|^replay_sched_"
    r"|^(failed_requests|error_request_count|context_overflow_count|osl_mismatch_count)$"
    r"|^http_req_(blocked|connecting|dns_lookup|sending|waiting|receiving|duration|connection_overhead|total)$"
    r"|^video_(inference_time|peak_memory)$|_energy_|_gpu_(energy|power)$|^cost_per_"
)
_ONE_FIGURE = re.compile(
    r"(request|(in|out)put_token|total_token)_throughput|goodput|good_request_(count|fraction)"
    r"|(request_)?error_rate|(error_|completed_)?request_count|benchmark_duration|total_(isl|osl|output_tokens)"
    r"|(total|failed)_requests|cost_per_\w+"
)
_NOT_TIMED = re.compile(
    r"_count$|error_rate$|_requests$|^total_(isl|osl)$|_tokens$|_length$|^benchmark_duration$"
)
_BETWEEN_TOKENS = re.compile(r"inter_(token|chunk)_latency|output_token_throughput_per_user|decode_duration")
_BY_ENGINES_COUNT = re.compile(
    r"^(effective|active)_.*throughput|^tokens_in_flight$|_per_(\w+_)?token|tokens_per"
)


def is_timed(metric: str) -> bool:
    """Whether it depends on how fast the server was. A count or a length does not."""
    return is_cost(metric) or _NOT_TIMED.search(metric) is None


def is_between_tokens(metric: str) -> bool:
    return _BETWEEN_TOKENS.fullmatch(metric) is not None


def rests_on_engines_count(metric: str) -> bool:
    """Whether only the engine can work it out, which it does from its own tokenizer's counts."""
    return not is_cost(metric) and _BY_ENGINES_COUNT.search(metric) is not None


def is_one_figure(metric: str) -> bool:
    """Whether it describes the whole run, and so has an `avg` and no other statistic."""
    return _ONE_FIGURE.fullmatch(metric) is not None


def default_stat(metric: str) -> Literal["avg", "p95"]:
    """Of an SLA limit that names none."""
    return "avg" if is_one_figure(metric) else "p95"


def needs_streaming(metric: str) -> bool:
    return Need.STREAMING in (needs_of(metric) or ())


def stat_problems(metric: str, stat: str) -> Iterator[Problem]:
    if is_one_figure(metric) and stat != "avg":
        yield Problem("stat", f"{metric} is one figure for the whole run, and has no {stat}", "Use avg.")


def samples_needed(stat: str) -> int:
    """With fewer, none is expected beyond the percentile: a p99 of 50 requests is just their maximum."""
    percent = int(stat[1:]) if stat.startswith("p") else None
    return math.ceil(100 / min(percent, 100 - percent)) if percent else 1


def better(metric: str) -> Direction | None:
    """None for a metric that describes the run, such as a length or a count, and for an unknown one."""
    if _HIGHER.search(metric):
        return "higher"
    return "lower" if _LOWER.search(metric) else None

"""How figures, metrics and times are written."""

import math
from datetime import UTC, datetime
from typing import Any

import orjson
import yaml

from aiperf_operator.model.aggregate import Aggregate, SearchAnswer, VariationResult
from aiperf_operator.model.run import CACHE_SHARE, Run
from aiperf_runner.measure.cost import COSTS
from aiperf_runner.measure.figures import Steady

NONE = "\N{EN DASH}"
_TITLES = {
    "output_token_throughput": "Token throughput",
    "output_token_throughput_per_user": "Token throughput per user",
    "inter_token_latency": "Inter-token latency",
    "input_sequence_length": "Input length",
    "output_sequence_length": "Output length",
    "request_error_rate": "Error rate",
    CACHE_SHARE.metric: "Prompt tokens from a cache",
}
_UNITS = {"requests/sec": "req/s", "tokens/sec": "tok/s", "tokens/sec/user": "tok/s", "sec": "s"}


def title(metric: str) -> str:
    return _TITLES.get(metric) or metric.replace("_", " ").capitalize()


def figure_title(metric: str, stat: str) -> str:
    """A rate has only a mean, which goes without saying."""
    is_rate = stat == "avg" and metric.endswith(("throughput", "goodput", "_rate", "_pct", *COSTS))
    return title(metric) if is_rate else f"{title(metric)} {stat}"


def unit(text: object) -> str:
    return _UNITS.get(str(text), str(text or ""))


def number(value: object) -> str:
    """Three or four significant digits, and never an exponent."""
    if not isinstance(value, int | float):
        return NONE
    if math.isinf(value):  # as the judge counts one
        return "a failed request"
    size = abs(value)
    if size >= 1000 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.{1 if size >= 100 else 2 if size >= 1 else 3 if size >= 0.01 else 6}f}"


def signed(value: float | None, suffix: str = "%") -> str:
    if value is None:
        return NONE
    return f"{value:+,.{1 if abs(value) >= 1 else 2}f}{suffix}" if value else f"0{suffix}"


def moment(seconds: float | None) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S") if seconds else NONE


def size(count: float) -> str:
    for name in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {name}"
        count /= 1024
    return f"{count:.1f} GiB"


def setting(value: Any, most: int = 200) -> str:
    """One value of a spec, on one line. A long one loses its middle, since URLs tend to differ at the end."""
    if value is None:
        return "(not set)"
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= most else f"{text[: most // 2]}\N{HORIZONTAL ELLIPSIS}{text[-most // 2 :]}"


def parameter(path: str) -> str:
    return path.removesuffix(".mean").rpartition(".")[2]


def short_label(variation: VariationResult) -> str:
    """`concurrency=8` for `benchmark.phases.profiling.concurrency=8`, unless that would be ambiguous."""
    label = variation.title
    tails = {path: parameter(path) for path in variation.values}
    if len(set(tails.values())) == len(tails):
        for path, tail in tails.items():
            label = label.replace(f"{path}=", f"{tail}=")
    return label


def capacity(search: SearchAnswer) -> str:
    """Where the capacity lies, such as `176 to 181`."""
    if not (interval := search.interval):
        return ""
    if interval.high is None:
        return f"{interval.low:g} or more"
    return f"{interval.low:g}" if interval.low == interval.high else f"{interval.low:g} to {interval.high:g}"


def search_time(search: SearchAnswer) -> str:
    """Such as `4 min, about 2 min left`."""
    spent = _roughly(search.seconds) if search.seconds else ""
    left = "" if search.seconds_left is None else f"about {_roughly(search.seconds_left)} left"
    return ", ".join(filter(None, (spent, left)))


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def cache_share(run: Run) -> str:
    share = run.value(*CACHE_SHARE)
    return "not reported" if share is None else f"{number(share)}%"


def cache_share_of_sweep(aggregate: Aggregate) -> str:
    shares = [found.mean for each in aggregate.variations if (found := each.estimate(CACHE_SHARE))]
    ends = (f"{number(share)}%" for share in (min(shares), max(shares))) if shares else ["not reported"]
    return " to ".join(dict.fromkeys(ends))


def bounds(steady: Steady) -> str:
    return f"{steady.start:,.1f} s to {steady.end:,.1f} s"


def window(run: Run, metric: str) -> str:
    """The part of the run that its limits on `metric` are judged on."""
    return "whole run" if run.figures_of(metric) is run.summary else "steady window"


def judged_on(run: Run) -> str:
    if run.steady is None:
        return "This run has no steady window, so its figures are of the whole run."
    if run.steady.judged:
        return "Limits are judged on the steady window; totals are of the whole run."
    return "Limits are judged on the whole run, as thresholds.window asks."


def as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=110)

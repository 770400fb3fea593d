"""How figures, metrics and times are written."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import orjson
import yaml

from aiperf_operator.api.metrics import is_one_figure
from aiperf_operator.model.aggregate import Aggregate, Estimate, SearchAnswer, VariationResult
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.load import Load
from aiperf_operator.model.run import CACHE_SHARE, Run
from aiperf_runner.measure.cost import INPUT_COST, OUTPUT_COST, REQUEST_COST
from aiperf_runner.measure.figures import Steady

NONE = "\N{EN DASH}"
_TITLES = {
    "output_token_throughput": "Token throughput",
    "output_token_throughput_per_user": "Token throughput per user",
    "inter_token_latency": "Inter-token latency",
    "input_sequence_length": "Input length",
    "output_sequence_length": "Output length",
    "request_error_rate": "Error rate",
    "benchmark_duration": "Duration",
    "request_count": "Successful requests",
    INPUT_COST: "Cost of input",
    OUTPUT_COST: "Cost of output",
    REQUEST_COST: "Cost of requests",
    CACHE_SHARE.metric: "Prompt tokens from a cache",
}
_UNITS = {"requests/sec": "requests/s", "tokens/sec": "tokens/s", "tokens/sec/user": "tokens/s", "sec": "s"}
# For a limit on what a run did not report.
_USUAL_UNITS = {
    "latency$|^time_to_": "ms",
    "request_throughput$|^goodput$": "requests/sec",
    "token_throughput": "tokens/sec",
    "^request_error_rate$": "%",
}
_CURRENCY_SIGNS = {"USD": "$", "EUR": "\N{EURO SIGN}", "GBP": "\N{POUND SIGN}"}
_BOUNDS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least", "==": "exactly"}
# The names in status that do not read well even once they are split into words.
_PLAIN = {
    "Bracketed": "Capacity found",
    "LimitNotReached": "Holds all that was tried",
    "NothingPassed": "No load keeps the SLA",
    "PartiallyFailed": "Some runs failed",
    "Aggregating": "Finishing",
    "SLAViolated": "SLA missed",
    "ErrorRateExceeded": "Too many errors",
    "GeneratorOverloaded": "Load generator overloaded",
    "SharedEndpoint": "Server shared with another benchmark",
    "NotSettled": "Too short to settle",
    "TooFewSamples": "Too few requests",
    "KVCacheFull": "KV cache full",
    "OutsideServer": "Outside the server",
    "Unknown": "Not known",
    "RecordMissing": "A run's record is missing",
    "inFlight": "Requests in flight",
    "running": "Requests running",
    "waiting": "Requests waiting",
    "kvCacheShare": "KV cache in use",
    "outsideShare": "Time outside the server",
    "prefillShare": "Time on prompts",
    "decodeShare": "Time on decoding",
    "busiestReplica": "Requests on the busiest replica",
    "idlestReplica": "Requests on the idlest replica",
}
_METRIC_IN_TEXT = re.compile(
    r"\b(time_to_\w+_token|\w+_(?:latency|throughput(?:_per_user)?)|request_error_rate|cost_per_\w+)"
    r"[ .](avg|min|max|p\d\d?)\b"
)
_NUMBER, _SIGN = r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)", "([<>]=?|==)"
_MISS_IN_TEXT = re.compile(f" was {_NUMBER} ([^,]{{0,40}}), wanted {_SIGN} {_NUMBER}")


def title(metric: str) -> str:
    return _TITLES.get(metric) or metric.replace("_", " ").capitalize()


def figure_title(metric: str, stat: str) -> str:
    """A rate has only a mean, which goes without saying."""
    is_rate = stat == "avg" and (is_one_figure(metric) or metric.endswith(("throughput", "_rate", "_pct")))
    return title(metric) if is_rate else f"{title(metric)} {statistic(stat)}"


def statistic(stat: str) -> str:
    return "mean" if stat == "avg" else stat


def within_sentence(text: str) -> str:
    return text[:1].lower() + text[1:] if text[1:2].islower() else text


def sentence(text: str) -> str:
    """A first word that is a name, such as maxIterations, keeps its case."""
    first = text.partition(" ")[0]
    text = text[:1].upper() + text[1:] if first.isalpha() and first.islower() else text
    return text if text.endswith(".") or not text else f"{text}."


def plain(name: str) -> str:
    """A phase, a reason or an outcome, in words."""
    split = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).capitalize() if name.isidentifier() else name
    return _PLAIN.get(name, split)


def readable(message: str) -> str:
    """One of the judge's messages, which name metrics as a manifest does."""

    def was(found: re.Match[str]) -> str:
        measured, stated_unit, limit = float(found[1]), found[2], float(found[4])
        # Rounding must not make a miss look like a pass.
        shown = f"{found[1]} {unit(stated_unit)}" if number(measured) == number(limit) else ""
        shown = shown or quantity(measured, stated_unit)
        return f" was {shown}, and must be {_BOUNDS[found[3]]} {quantity(limit, stated_unit)}"

    message = _METRIC_IN_TEXT.sub(lambda found: within_sentence(figure_title(found[1], found[2])), message)
    message = _MISS_IN_TEXT.sub(was, message)
    return re.sub(f", wanted {_SIGN} ", lambda found: f", and must be {_BOUNDS[found[1]]} ", message)


def listed(names: Sequence[str], most: int = 4) -> str:
    """Such as `a, b and c`, or `a, b, c and 5 more`."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def counted(count: float, thing: str) -> str:
    return f"{number(count)} {thing}{'' if count == 1 else 's'}"


def unit(text: object) -> str:
    return _UNITS.get(str(text), str(text or ""))


def unit_of(metric: str, stated: str = "") -> str:
    usual = (each for pattern, each in _USUAL_UNITS.items() if re.search(pattern, metric))
    return unit(stated or next(usual, ""))


def quantity(value: float | None, stated_unit: str) -> str:
    if value is None or math.isinf(value):
        return number(value)
    currency, _, per = stated_unit.partition("/")
    if re.fullmatch("[A-Z]{3}", currency) and per:
        return f"{money(value, currency)} per {per}"
    return f"{number(value)}%" if stated_unit == "%" else f"{number(value)} {unit(stated_unit)}".rstrip()


def money(amount: float, currency: str) -> str:
    """To the cent, and with two significant digits at least."""
    digits = 0 if amount >= 1000 else 2 if amount <= 0 else max(2, 1 - math.floor(math.log10(amount)))
    sign = _CURRENCY_SIGNS.get(currency)
    return f"{sign}{amount:,.{digits}f}" if sign else f"{amount:,.{digits}f} {currency}"


def bound(limit: Limit, stated_unit: str = "") -> str:
    """Such as `under 500 ms`."""
    return f"{_BOUNDS[limit.op]} {quantity(limit.threshold, unit_of(limit.metric, stated_unit))}"


def limit_text(limit: Limit, stated_unit: str = "") -> str:
    return f"{figure_title(*limit.figure)} {bound(limit, stated_unit)}"


def load_text(load: Load) -> str:
    return counted(load.amount, "user") if load.is_users else f"{number(load.amount)} requests/s"


def number(value: object) -> str:
    """Three significant digits or the whole number, and never an exponent."""
    if not isinstance(value, int | float):
        return NONE
    if math.isinf(value):  # as the judge counts one
        return "a failed request"
    size = abs(value)
    if size >= 1000 or value == int(value):
        return f"{value:,.0f}"
    digits = 0 if size >= 100 else 1 if size >= 10 else 2 if size >= 1 else 3 if size >= 0.01 else 6
    text = f"{value:,.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text


def roughly(value: float) -> str:
    """Two significant digits."""
    return number(float(f"{value:.2g}"))


def estimate(found: Estimate) -> str:
    doubt = f" \N{PLUS-MINUS SIGN} {roughly(found.half_width)}" if found.half_width else ""
    return number(found.mean) + doubt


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


def without_paths(label: str) -> str:
    return re.sub(r"(^|, )(?:\w+\.)+(?!mean=)(\w+(?:\.mean)?=)", r"\1\2", label)


def capacity(search: SearchAnswer) -> str:
    """Where the capacity lies, such as `176 to 181`."""
    if not (interval := search.interval):
        return ""
    if interval.high is None:
        return f"{number(interval.low)} or more"
    return " to ".join(dict.fromkeys(map(number, (interval.low, interval.high))))


def search_time(search: SearchAnswer) -> str:
    """Such as `4 min, about 2 min left`."""
    spent = _duration(search.seconds) if search.seconds else ""
    left = "" if search.seconds_left is None else f"about {_duration(search.seconds_left)} left"
    return ", ".join(filter(None, (spent, left)))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def cache_share(run: Run) -> str:
    share = run.value(*CACHE_SHARE)
    return "not reported" if share is None else f"{number(share)}%"


def cache_share_of_sweep(aggregate: Aggregate) -> str:
    return shares([found.mean for each in aggregate.variations if (found := each.estimate(CACHE_SHARE))])


def shares(percents: Sequence[float]) -> str:
    ends = (f"{number(each)}%" for each in (min(percents), max(percents))) if percents else ["not reported"]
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

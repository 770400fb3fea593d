"""B against A, for one pair or for each variation that two sweeps share."""

from collections.abc import Iterator, Sequence

from aiperf_operator.analysis.stats import mean
from aiperf_operator.compare.comparison import Change, Comparison
from aiperf_operator.compare.sides import Side
from aiperf_operator.model.limit import limits_in
from aiperf_operator.report import words
from aiperf_operator.report.page import View
from aiperf_operator.report.plots import (
    GREEN,
    GREY,
    PERCENTILES,
    RED,
    Plot,
    axis,
    error_bars,
    percentile_plot,
    text,
)
from aiperf_operator.report.requests import LATENCIES

VERDICTS = {"one trial": "one trial cannot tell"}
_COLOURS = {"better": GREEN, "worse": RED}


def comparison_view(comparisons: Sequence[Comparison], left_over: Sequence[Side] = ()) -> View:
    first = comparisons[0]
    data = {
        "pairs": [(each, _intervals(each), list(_distributions(each))) for each in comparisons],
        "left_over": left_over,
        "change_text": change_text,
        "interval_text": interval_text,
        "verdicts": VERDICTS,
    }
    names = (
        side.name if len(comparisons) == 1 else side.name.partition(":")[0] for side in (first.b, first.a)
    )
    return View("comparison.html", " against ".join(dict.fromkeys(names)), data, first.a.runs[0].namespace)


def change_text(change: Change) -> str:
    return _relative(change, change.test.difference)


def interval_text(change: Change) -> str:
    low, high = change.test.low, change.test.high
    return (
        words.NONE
        if low is None or high is None or low == high
        else f"{_relative(change, low)} to {_relative(change, high)}"
    )


def _relative(change: Change, difference: float) -> str:
    """A change in a percentage is given in points, and so is one from zero in its own unit."""
    if change.unit == "%":
        return words.signed(difference, " pt")
    percent = change.percent(difference)
    return (
        words.signed(difference, f" {words.unit(change.unit)}") if percent is None else words.signed(percent)
    )


def _intervals(comparison: Comparison) -> Plot:
    rows = [each for each in comparison.changes if each.test.mean_a and each.unit != "%"]
    names = [words.figure_title(each.metric, each.stat) for each in rows]
    ticks = {"tickvals": list(range(len(rows))), "ticktext": [text(name) for name in names]}
    y = axis("", range=[len(rows) - 0.5, -0.5], zeroline=False, **ticks)
    plot = Plot("Change from A to B", axis("", "%"), y, height=90 + 29 * len(rows))
    for verdict in dict.fromkeys(each.verdict for each in rows):
        chosen = [(at, each) for at, each in enumerate(rows) if each.verdict == verdict]
        reach = [
            None if c.test.high is None else c.percent(c.test.high - c.test.difference) for _, c in chosen
        ]
        plot.add(
            VERDICTS.get(verdict, verdict),
            [each.percent(each.test.difference) for _, each in chosen],
            [at for at, _ in chosen],
            colour := _COLOURS.get(verdict, GREY),
            (f"{names[at]}\n{change_text(each)} ({interval_text(each)})" for at, each in chosen),
            mode="markers",
            marker={"size": 9},
            error_x=error_bars(reach, colour),
        )
    plot.rule("x", 0, "", GREY, "solid")
    return plot


def _distributions(comparison: Comparison) -> Iterator[Plot]:
    limits = list(dict.fromkeys(limit for spec in comparison.specs for limit in limits_in(spec)))
    for metric in LATENCIES:
        curves = [
            (name, {stat: mean(values) for stat in PERCENTILES if (values := side.values(metric, stat))})
            for name, side in (("A", comparison.a), ("B", comparison.b))
        ]
        if any(values for _, values in curves):
            yield percentile_plot(metric, "ms", curves, limits)

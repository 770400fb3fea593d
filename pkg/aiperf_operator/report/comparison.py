"""B against A, for one pair or for each variation that two sweeps share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aiperf_operator.analysis.stats import mean
from aiperf_operator.api.metrics import is_one_figure
from aiperf_operator.compare.comparison import Change, Comparison
from aiperf_operator.compare.sides import Side
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.limit import limits_in
from aiperf_operator.report import words
from aiperf_operator.report.answer import Answer, Tone, comparison_answer
from aiperf_operator.report.page import Lead, View
from aiperf_operator.report.plots import (
    GREEN,
    GREY,
    PERCENTILES,
    RED,
    Plot,
    axis,
    error_bars,
    from_zero,
    percentile_plot,
    text,
)
from aiperf_operator.report.requests import LATENCIES

VERDICTS = {"one trial": "one trial cannot tell"}
_COLOURS = {"better": GREEN, "worse": RED}


def comparison_view(comparisons: Sequence[Comparison], left_over: Sequence[Side] = ()) -> View:
    first, leads = comparisons[0], [_lead(each) for each in comparisons]
    data = {
        "pairs": [
            (each, lead, list(_distributions(each))) for each, lead in zip(comparisons, leads, strict=True)
        ],
        "change_text": change_text,
        "interval_text": interval_text,
        "verdicts": VERDICTS,
    }
    lead = leads[0] if len(leads) == 1 else Lead(_of_all(comparisons))
    if left_over:
        names_left = words.listed([side.name for side in left_over], 20)
        unpaired = Finding("NotCompared", f"These have no measured counterpart: {names_left}")
        lead = replace(lead, caveats=[*lead.caveats, unpaired])
    names = dict.fromkeys(
        side.name if len(comparisons) == 1 else side.name.partition(":")[0] for side in (first.b, first.a)
    )
    namespaces = {side.runs[0].namespace for side in (first.a, first.b)}
    namespace = namespaces.pop() if len(namespaces) == 1 else ""
    return View("comparison.html", " against ".join(names), data, namespace, 0, lead, "-vs-".join(names))


def _lead(comparison: Comparison) -> Lead:
    basis = f"{comparison.basis} {comparison.prompts}"
    return Lead(comparison_answer(comparison), _intervals(comparison), (), comparison.caveats, basis)


def _of_all(comparisons: Sequence[Comparison]) -> Answer:
    kinds = Counter(_kind(each) for each in comparisons)
    counts = words.listed([f"{kind} in {count}" for kind, count in kinds.most_common()], len(kinds))
    tone: Tone = "bad" if "worse" in kinds else "good" if kinds.keys() == {"better"} else ""
    return Answer(tone, f"Of {len(comparisons)} pairs, B is {counts}.")


def _kind(comparison: Comparison) -> str:
    if moved := sorted({each.verdict for each in comparison.sure_changes}):
        return "mixed" if moved[1:] else moved[0]
    return "tied" if any(each.test.can_tell for each in comparison.changes) else "short of trials"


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


def _intervals(comparison: Comparison) -> Plot | None:
    shown = [each for each in comparison.changes if each.test.mean_a and each.unit != "%"]
    rows = [e for e in shown if e.stat in ("p50", "p99") or is_one_figure(e.metric)]
    if not rows:
        return None
    names = [words.figure_title(each.metric, each.stat) for each in rows]
    ticks = {"tickvals": list(range(len(rows))), "ticktext": [text(name) for name in names]}
    y = axis("", range=[len(rows) - 0.5, -0.5], zeroline=False, **ticks)
    plot = Plot("Change from A to B", from_zero("", "%"), y, height=70 + 27 * len(rows))
    for verdict in dict.fromkeys(each.verdict for each in rows):
        chosen = [(at, each) for at, each in enumerate(rows) if each.verdict == verdict]
        reach = [
            None if c.test.high is None else c.percent(c.test.high - c.test.difference) for _, c in chosen
        ]
        plot.add(
            VERDICTS.get(verdict, verdict),
            percents := [each.percent(each.test.difference) or 0 for _, each in chosen],
            [at for at, _ in chosen],
            colour := _COLOURS.get(verdict, GREY),
            (f"{names[at]}\n{change_text(each)} ({interval_text(each)})" for at, each in chosen),
            mode="markers",
            marker={"size": 9},
            error_x=error_bars(percents, reach, colour, least=-100),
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

"""A sweep's variations as points with intervals."""

from collections.abc import Iterator
from typing import Any

from aiperf_operator.model.aggregate import Estimate, Sweep, VariationResult
from aiperf_operator.model.limit import limits_in
from aiperf_operator.report import words
from aiperf_operator.report.plots import (
    GREEN,
    GREY,
    PERCENTILES,
    RED,
    SERIES,
    Plot,
    axis,
    error_bars,
    percentile_plot,
)
from aiperf_operator.report.requests import LATENCIES
from aiperf_runner.measure.figures import Figure, Json


def deciding_estimate(variation: VariationResult, figure: Figure) -> Estimate | None:
    """What the sweep decided by: the figure of all the trials' requests together, if it worked that out."""
    pooled = variation.pooled.get(str(figure))
    return variation.estimate(figure) if pooled is None else Estimate(n=variation.trials, mean=pooled)


class Plotter:
    def __init__(self, sweep: Sweep) -> None:
        self.objectives = [Figure(each.metric, each.stat) for each in sweep.objectives]
        self.limits = list(dict.fromkeys([*sweep.limits, *limits_in(sweep.spec)]))
        self.units = {tag: found.unit for each in sweep.variations for tag, found in each.metrics.items()}
        self._measured = [each for each in sweep.variations if each.metrics]
        self._front = sweep.pareto
        self._best = sweep.best.index if sweep.best else None
        self._parameter = _main_parameter(self._measured)

    def pareto(self) -> Iterator[Plot]:
        if len(self.objectives) < 2 or not self._measured:
            return
        x, y = self.objectives[:2]
        note = "No other variation within the SLA beats these in every objective."
        plot = self._plot("Pareto front", x, y, note)
        by_index = {each.index: each for each in self._measured}
        front = [by_index.pop(index) for index in self._front if index in by_index]
        others = list(by_index.values())
        self._scatter(plot, "", others, x, y, GREY, joined=False)
        self._scatter(plot, "front", front, x, y, GREEN, joined=len(self.objectives) == 2)
        self._mark_outcomes(plot, x, y)
        yield plot

    def along_parameter(self) -> Iterator[Plot]:
        if self._parameter is None:
            return
        figures = dict.fromkeys(
            [*self.objectives[:1], *(each.figure for each in self.limits), *self.objectives]
        )
        room = (
            3 if len(self.objectives) < 2 else 2
        )  # in a row of three, with the Pareto front if there is one
        for y in list(figures)[:room]:
            yield from self._curves(self._parameter, y)

    def trade_offs(self) -> Iterator[Plot]:
        throughput = (
            "output_token_throughput" if "output_token_throughput" in self.units else "request_throughput"
        )
        for metric in LATENCIES:
            stats = [limit.stat for limit in self.limits if limit.metric == metric] or ["p50"]
            for stat in dict.fromkeys(stats):
                yield from self._curves(Figure(throughput), Figure(metric, stat))

    def distributions(self) -> Iterator[Plot]:
        """Of as many variations as there are colours, those on the front first."""
        on_front = set(self._front)
        chosen = sorted(self._measured, key=lambda each: each.index not in on_front)[: len(SERIES)]
        for metric in LATENCIES:
            curves = [
                (
                    words.short_label(each),
                    {s: p.mean for s in PERCENTILES if (p := deciding_estimate(each, Figure(metric, s)))},
                )
                for each in sorted(chosen, key=lambda each: each.index)
            ]
            if metric in self.units:
                yield percentile_plot(metric, self.units[metric], curves, self.limits)

    def _curves(self, x: Figure | str, y: Figure) -> Iterator[Plot]:
        """One line for each combination of the other parameters, if there are few enough."""
        if not any(_coordinate(each, x) and deciding_estimate(each, y) for each in self._measured):
            return
        plot = self._plot(words.figure_title(*y), x, y)
        groups: dict[str, list[VariationResult]] = {}
        for each in self._measured:
            rest = [
                f"{words.parameter(p)}={words.setting(v, 40)}"
                for p, v in each.values.items()
                if p != self._parameter
            ]
            name = ", ".join(filter(None, [each.scenario, *rest]))
            groups.setdefault(name if self._parameter else words.short_label(each), []).append(each)
        if len(groups) > len(SERIES):
            self._scatter(plot, "", self._measured, x, y, SERIES[0], joined=False)
        else:
            for (name, members), colour in zip(groups.items(), SERIES, strict=False):
                members.sort(key=lambda each: each.values.get(self._parameter or "", 0))
                self._scatter(
                    plot, words.setting(name, 40), members, x, y, colour, joined=bool(self._parameter)
                )
        self._mark_outcomes(plot, x, y)
        yield plot

    def _plot(self, title: str, x: Figure | str, y: Figure, note: str = "") -> Plot:
        def along(figure: Figure, name: str) -> Json:
            return axis(name, self.units.get(figure.metric, ""), rangemode="tozero")

        if isinstance(x, str):
            values = [each.values[x] for each in self._measured]
            wide = min(values) > 0 and max(values) >= 16 * min(values)
            ticks = {"tickvals": sorted(set(values))} if len(set(values)) <= 10 else {}
            across = axis(words.parameter(x), type="log" if wide else "linear", **ticks)
        else:
            across = along(x, words.figure_title(*x))
        y_name = words.figure_title(*y)
        plot = Plot(title, across, along(y, "" if y_name == title else y_name), note, height=290)
        if not isinstance(x, str):
            plot.sla("x", self.limits, *x)
        plot.sla("y", self.limits, *y)
        return plot

    def _scatter(
        self,
        plot: Plot,
        name: str,
        variations: list[VariationResult],
        x: Figure | str,
        y: Figure,
        colour: str,
        *,
        joined: bool,
        marker: Json | None = None,
    ) -> None:
        found = [
            (v, at, up) for v in variations if (at := _coordinate(v, x)) and (up := deciding_estimate(v, y))
        ]
        if not found:
            return
        bars = {
            "error_x": error_bars([at.half_width for _, at, _ in found], colour),
            "error_y": error_bars([up.half_width for _, _, up in found], colour),
        }
        plot.add(
            name,
            [at.mean for _, at, _ in found],
            [up.mean for _, _, up in found],
            colour,
            (_hover(*each) for each in found),
            mode="lines+markers" if joined else "markers",
            marker=marker or {"size": 8},
            **({} if marker else bars),
        )

    def _mark_outcomes(self, plot: Plot, x: Figure | str, y: Figure) -> None:
        missing = [each for each in self._measured if each.feasible is False]
        winner = [each for each in self._measured if each.index == self._best]
        for name, variations, colour, symbol, size in (
            ("misses the SLA", missing, RED, "x-thin-open", 11),
            ("winner", winner, GREEN, "circle-open", 17),
        ):
            marker = {"symbol": symbol, "size": size, "line": {"width": 2}}
            self._scatter(plot, name, variations, x, y, colour, joined=False, marker=marker)


def _coordinate(variation: VariationResult, x: Figure | str) -> Estimate | None:
    return Estimate(n=1, mean=variation.values[x]) if isinstance(x, str) else deciding_estimate(variation, x)


def _hover(variation: VariationResult, *points: Estimate) -> str:
    written = (
        words.number(p.mean) + (f" \N{PLUS-MINUS SIGN} {words.number(p.half_width)}" if p.half_width else "")
        for p in points
    )
    lines = [words.short_label(variation), ", ".join(written), *variation.validity]
    return "\n".join(lines)


def _main_parameter(variations: list[VariationResult]) -> str | None:
    """The numeric parameter that takes the most values."""
    if not variations:
        return None
    columns: dict[str, list[Any]] = {
        path: [each.values.get(path) for each in variations] for path in variations[0].values
    }
    spread = {
        path: len(set(values))
        for path, values in columns.items()
        if all(type(value) in (int, float) for value in values) and len(set(values)) > 1
    }
    return max(spread, key=spread.__getitem__, default=None)

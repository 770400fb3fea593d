"""A sweep's variations as points with intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aiperf_operator.compare.runs import Json, Sweep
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
from aiperf_operator.sweep.limits import Limit

Figure = tuple[str, str]  # a metric and a statistic


@dataclass(frozen=True, slots=True)
class Point:
    value: float
    half_width: float | None = None


def point(variation: Json, figure: Figure) -> Point | None:
    """The figure that the sweep decided by."""
    metric, stat = figure
    if (pooled := variation.get("pooled", {}).get(f"{metric}.{stat}")) is not None:
        return Point(pooled)
    found = variation["metrics"].get(metric, {}).get(stat)
    if not found:
        return None
    return Point(found["mean"], found["ciHigh"] - found["mean"] if "ciHigh" in found else None)


class Plotter:
    def __init__(
        self, sweep: Sweep, measured: list[Json], units: dict[str, str], limits: list[Limit]
    ) -> None:
        self._measured, self._units, self._limits = measured, units, limits
        self._by_index = {each["index"]: each for each in measured}
        self._front: list[int] = sweep.aggregate["pareto"]
        self._best = sweep.aggregate.get("best", {}).get("index")
        self._parameter = _main_parameter(measured)

    def pareto(self, objectives: list[Figure]) -> Iterator[Plot]:
        if len(objectives) < 2 or not self._measured:
            return
        x, y = objectives[:2]
        note = "No other variation within the SLA beats these in every objective."
        plot = self._plot("Pareto front", x, y, note)
        front = [self._by_index[index] for index in self._front if index in self._by_index]
        others = [self._by_index[index] for index in sorted(self._by_index.keys() - self._front)]
        self._scatter(plot, "", others, x, y, GREY, joined=False)
        self._scatter(plot, "front", front, x, y, GREEN, joined=len(objectives) == 2)
        self._mark_outcomes(plot, x, y)
        yield plot

    def along_parameter(self, objectives: list[Figure]) -> Iterator[Plot]:
        if self._parameter is None:
            return
        limited = [(limit.metric, limit.stat) for limit in self._limits]
        for y in list(dict.fromkeys([objectives[0], *limited, *objectives]))[: 2 + (len(objectives) < 2)]:
            yield from self._curves(words.figure_title(*y), self._parameter, y)

    def trade_offs(self) -> Iterator[Plot]:
        throughput = (
            "output_token_throughput" if "output_token_throughput" in self._units else "request_throughput"
        )
        for metric in LATENCIES:
            stats = [limit.stat for limit in self._limits if limit.metric == metric] or ["p50"]
            for stat in dict.fromkeys(stats):
                yield from self._curves(words.figure_title(metric, stat), (throughput, "avg"), (metric, stat))

    def distributions(self) -> Iterator[Plot]:
        """Of as many variations as there are colours, those on the front first."""
        on_front = set(self._front)
        chosen = sorted(self._measured, key=lambda each: each["index"] not in on_front)[: len(SERIES)]
        for metric in LATENCIES:
            curves = [
                (
                    words.short_label(each),
                    {s: p.value for s in PERCENTILES if (p := point(each, (metric, s)))},
                )
                for each in sorted(chosen, key=lambda each: each["index"])
            ]
            if metric in self._units:
                yield percentile_plot(metric, self._units[metric], curves, self._limits)

    def _curves(self, title: str, x: Figure | str, y: Figure) -> Iterator[Plot]:
        """One line for each combination of the other parameters, if there are few enough."""
        if not any(_coordinate(each, x) and point(each, y) for each in self._measured):
            return
        plot = self._plot(title, x, y)
        groups: dict[str, list[Json]] = {}
        for each in self._measured:
            rest = [
                f"{words.parameter(p)}={words.setting(v, 40)}"
                for p, v in each["values"].items()
                if p != self._parameter
            ]
            name = ", ".join(filter(None, [each.get("scenario"), *rest]))
            groups.setdefault(name if self._parameter else words.short_label(each), []).append(each)
        if len(groups) > len(SERIES):
            self._scatter(plot, "", self._measured, x, y, SERIES[0], joined=False)
        else:
            for (name, members), colour in zip(groups.items(), SERIES, strict=False):
                members.sort(key=lambda each: each["values"].get(self._parameter, 0))
                self._scatter(
                    plot, words.setting(name, 40), members, x, y, colour, joined=bool(self._parameter)
                )
        self._mark_outcomes(plot, x, y)
        yield plot

    def _plot(self, title: str, x: Figure | str, y: Figure, note: str = "") -> Plot:
        def along(figure: Figure, name: str) -> Json:
            return axis(name, self._units.get(figure[0], ""), rangemode="tozero")

        if isinstance(x, str):
            values = [each["values"][x] for each in self._measured]
            wide = min(values) > 0 and max(values) >= 16 * min(values)
            ticks = {"tickvals": sorted(set(values))} if len(set(values)) <= 10 else {}
            across = axis(words.parameter(x), type="log" if wide else "linear", **ticks)
        else:
            across = along(x, words.figure_title(*x))
        y_name = words.figure_title(*y)
        plot = Plot(title, across, along(y, "" if y_name == title else y_name), note, height=290)
        if not isinstance(x, str):
            plot.sla("x", self._limits, *x)
        plot.sla("y", self._limits, *y)
        return plot

    def _scatter(
        self,
        plot: Plot,
        name: str,
        variations: list[Json],
        x: Figure | str,
        y: Figure,
        colour: str,
        *,
        joined: bool,
        marker: Json | None = None,
    ) -> None:
        found = [(v, at, up) for v in variations if (at := _coordinate(v, x)) and (up := point(v, y))]
        if not found:
            return
        bars = {
            "error_x": error_bars([at.half_width for _, at, _ in found], colour),
            "error_y": error_bars([up.half_width for _, _, up in found], colour),
        }
        plot.add(
            name,
            [at.value for _, at, _ in found],
            [up.value for _, _, up in found],
            colour,
            (_hover(*each) for each in found),
            mode="lines+markers" if joined else "markers",
            marker=marker or {"size": 8},
            **({} if marker else bars),
        )

    def _mark_outcomes(self, plot: Plot, x: Figure | str, y: Figure) -> None:
        marks = (
            ("misses the SLA", RED, "x-thin-open", [v for v in self._measured if v.get("feasible") is False]),
            ("winner", GREEN, "circle-open", [v for v in self._measured if v["index"] == self._best]),
        )
        for name, colour, symbol, variations in marks:
            marker = {"symbol": symbol, "size": 17 if name == "winner" else 11, "line": {"width": 2}}
            self._scatter(plot, name, variations, x, y, colour, joined=False, marker=marker)


def _coordinate(variation: Json, x: Figure | str) -> Point | None:
    return Point(variation["values"][x]) if isinstance(x, str) else point(variation, x)


def _hover(variation: Json, *points: Point) -> str:
    written = (
        words.number(p.value) + (f" \N{PLUS-MINUS SIGN} {words.number(p.half_width)}" if p.half_width else "")
        for p in points
    )
    lines = [words.short_label(variation), ", ".join(written), *variation.get("validity", ())]
    return "\n".join(lines)


def _main_parameter(variations: list[Json]) -> str | None:
    """The numeric parameter that takes the most values."""
    if not variations:
        return None
    columns: dict[str, list[Any]] = {
        path: [each["values"].get(path) for each in variations] for path in variations[0]["values"]
    }
    spread = {
        path: len(set(values))
        for path, values in columns.items()
        if all(type(value) in (int, float) for value in values) and len(set(values)) > 1
    }
    return max(spread, key=spread.__getitem__, default=None)

"""Plotly figures as plain data. Only Plotly's script is used; its Python package is never imported."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiperf_operator.model.limit import Limit
from aiperf_operator.report import words
from aiperf_runner.measure.figures import Json

BLUE, AMBER, GREEN, RED, GREY = "#3b6fe0", "#e08a1e", "#1a9a6c", "#d94452", "#8b94a3"
SERIES = (BLUE, AMBER, "#8e5bd6", "#17a2b8", "#d6569b", "#7a8b2a", "#a0662f", "#5b6b8c")
PERCENTILES = ("min", "p50", "p90", "p95", "p99", "max")
MAIN_HEIGHT = 330
# A point this many times above the bulk would flatten it, and so would a line this many times above all.
FAR_POINT, FAR_LINE = 4, 12


class Key(NamedTuple):
    """An entry of the legend. The page lays that out, so it wraps and nothing covers it."""

    name: str
    colour: str
    shape: str  # a class in page.css


class Drawing(NamedTuple):
    figure: Json
    legend: list[Key]


def text(value: object) -> str:
    """Plotly reads tags and links in what it draws, so every name and label goes through here."""
    return html.escape(str(value), quote=False)


def axis(name: str, unit: object = "", **settings: Any) -> Json:
    label = f"{name} ({words.unit(unit)})" if name and unit else name or words.unit(unit)
    return {"title": {"text": text(label), "font": {"size": 12}, "standoff": 8}, **settings}


def from_zero(name: str, unit: object = "") -> Json:
    """Its range is fitted to the bulk of the points."""
    return axis(name, unit, rangemode="tozero")


@dataclass
class Plot:
    title: str
    x: Json
    y: Json
    note: str = ""
    height: int = 250
    traces: list[Json] = field(default_factory=list)
    shapes: list[Json] = field(default_factory=list)

    def add(
        self,
        name: str,
        x: Sequence[Any],
        y: Sequence[Any],
        colour: str,
        hover: Iterable[str] = (),
        **more: Any,
    ) -> None:
        """`hover` has one text for each point, in which a newline breaks the line."""
        trace: Json = {"type": "scatter", "mode": "lines", "name": text(name), "x": list(x), "y": list(y)}
        trace |= {"showlegend": bool(name), **more}
        trace["marker"] = {"color": colour, **more.get("marker", {})}
        if trace["type"] == "scatter":
            trace["line"] = {"color": colour, "width": 2, **more.get("line", {})}
        if texts := [text(each).replace("\n", "<br>") for each in hover]:
            trace |= {"hovertext": texts, "hoverinfo": "text"}
        self.traces.append(trace)

    def ring(self, name: str, x: Sequence[float], y: Sequence[float], colour: str) -> None:
        """Marks the answer, which is never left off the plot."""
        if x:
            marker = {"symbol": "circle-open", "size": 18, "line": {"width": 2.5}}
            self.add(name, x, y, colour, mode="markers", marker=marker, hoverinfo="skip", meta="answer")

    def cross(self, name: str, x: Sequence[Any], y: Sequence[float]) -> None:
        if x:
            marker = {"symbol": "x-thin-open", "size": 11, "line": {"width": 2}}
            self.add(
                name,
                x,
                y,
                RED,
                mode="markers",
                marker=marker,
                hoverinfo="skip",
                meta="mark",
                cliponaxis=any(y),
            )

    def rule(self, along: str, at: float | str, label: str, colour: str, dash: str = "dash") -> None:
        """A line across the plot, at a value of the axis `along`."""
        across = "y" if along == "x" else "x"
        self.shapes.append(
            {
                "type": "line",
                f"{along}ref": along,
                f"{along}0": at,
                f"{along}1": at,
                f"{across}ref": "paper",
                f"{across}0": 0,
                f"{across}1": 1,
                "line": {"color": colour, "width": 1.5, "dash": dash},
                "name": text(label),
                "showlegend": bool(label),
            }
        )

    def band(self, start: float, end: float, label: str) -> None:
        """Shades a span of the x axis."""
        place = {"xref": "x", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        look = {"fillcolor": GREEN, "opacity": 0.13, "line": {"width": 0, "color": GREEN}}
        self.shapes.append({"type": "rect", **place, **look, "name": text(label), "showlegend": True})

    def sla(self, along: str, limits: Iterable[Limit], metric: str, stat: str | None = None) -> None:
        """With no `stat`, the limits on any statistic of the metric."""
        for limit in limits:
            if limit.metric == metric and stat in (None, limit.stat):
                which = "" if stat or limit.stat == "avg" else f"{limit.stat} "
                self.rule(along, limit.threshold, f"SLA: {which}{words.bound(limit)}", RED)

    def drawing(self) -> Drawing:
        axes, traces, legend = {"x": self.x, "y": self.y}, list(self.traces), []
        ends = {along: self._end(along) for along, each in axes.items() if each.get("rangemode") == "tozero"}
        for along, end in ends.items():
            axes[along] = {"range": [self._start(along), end], **axes[along]}
        for each in (*self.traces, *self.shapes):
            if each["showlegend"]:
                is_off = each["type"] == "line" and any(self._is_beyond(each, *end) for end in ends.items())
                name = html.unescape(each["name"]) + (" (off the scale)" if is_off else "")
                legend.append(Key(name, (each.get("marker") or each["line"])["color"], _shape_of(each)))
        for along in ends:
            if pinned := self._pinned(along, ends):
                traces.append(pinned)
                farthest = max(value for trace in self.traces for value in _numbers(trace[along]))
                legend.append(Key(f"off the scale, up to {words.number(farthest)}", GREY, f"far-{along}"))
        layout = {"xaxis": axes["x"], "yaxis": axes["y"], "shapes": self.shapes, "height": self.height}
        return Drawing({"data": traces, "layout": layout}, list(dict.fromkeys(legend)))

    def _start(self, along: str) -> float:
        """Below zero only for a change."""
        lows = (
            value - (below or 0)
            for trace in self.traces
            for value, below in zip(trace[along], _bars_of(trace, along, "arrayminus"), strict=True)
            if value is not None
        )
        return 1.12 * float(min([0, *lows]))

    def _end(self, along: str) -> float:
        """Of an axis: beyond the bulk of the points, the answer and the limits, but short of an outlier."""
        if "range" in (given := self.x if along == "x" else self.y):
            return float(given["range"][1])
        series = [_numbers(trace[along]) for trace in self.traces if "meta" not in trace]
        values = [value for each in series for value in each]
        if (highest := max(values, default=0)) <= 0:
            return max(1, -self._start(along) / 4)
        lines = [each[f"{along}0"] for each in self.shapes if each[f"{along}ref"] == along]
        lines = [each for each in lines if each <= FAR_LINE * highest]
        answers = [v for trace in self.traces if trace.get("meta") == "answer" for v in trace[along]]
        # Each of several series has a bulk of its own, such as the medians and the p99s.
        bulks = [_bulk(values), *(_bulk(each) for each in series if len(each) > 3)]
        fence = FAR_POINT * max([*bulks, *lines, *answers, -min(values)])
        fence = fence if fence > 0 else highest
        start = self._start(along)
        reach = [
            # The interval of two trials can be many times the value.
            value + min(above or 0, max(value / 2, -start))
            for trace in self.traces
            for value, above in zip(trace[along], _bars_of(trace, along, "array"), strict=True)
            if value is not None and value <= fence
        ]
        return 1.12 * float(max([*reach, *lines, -start / 4])) or 1

    def _is_beyond(self, line: Json, along: str, end: float) -> bool:
        return bool(line[f"{along}ref"] == along and line[f"{along}0"] > end)

    def _pinned(self, along: str, ends: dict[str, float]) -> Json | None:
        """The points beyond an axis, as arrowheads at its end."""
        far = [
            (trace, at)
            for trace in self.traces
            if "meta" not in trace
            for at, value in enumerate(trace[along])
            if value is not None and value > ends[along]
        ]
        if not far:
            return None
        place = {
            each: [min(t[each][at], 0.985 * ends[each]) if each in ends else t[each][at] for t, at in far]
            for each in "xy"
        }
        colours = [trace["marker"]["color"] for trace, _ in far]
        marker = {"symbol": "triangle-up" if along == "y" else "triangle-right", "size": 11, "color": colours}
        hover = [t["hovertext"][at] if "hovertext" in t else words.number(t[along][at]) for t, at in far]
        look = {"mode": "markers", "marker": marker, "cliponaxis": False, "showlegend": False}
        return {
            "type": "scatter",
            "name": "off the scale",
            **place,
            **look,
            "hovertext": hover,
            "hoverinfo": "text",
        }


def error_bars(
    values: Sequence[float], half_widths: Sequence[float | None], colour: str, least: float = 0
) -> Json:
    """No bar reaches below `least`, since no time, rate or price does."""
    below = [w and min(w, max(value - least, 0)) for value, w in zip(values, half_widths, strict=True)]
    look = {"color": colour, "thickness": 1.2, "width": 3}
    return {"type": "data", "symmetric": False, "array": list(half_widths), "arrayminus": below, **look}


def percentile_plot(
    metric: str, unit: str, curves: Sequence[tuple[str, dict[str, float]]], limits: Iterable[Limit]
) -> Plot:
    """Each curve has a name, and the metric's value at each percentile."""
    order = {"type": "category", "categoryorder": "array", "categoryarray": PERCENTILES}
    plot = Plot(words.title(metric), axis("", **order), from_zero("", unit))
    for index, (name, values) in enumerate(curves):
        stats = [stat for stat in PERCENTILES if stat in values]
        hover = (f"{name}\n{stat}: {words.quantity(values[stat], unit)}" for stat in stats)
        points = [values[stat] for stat in stats]
        plot.add(
            words.setting(name, 40), stats, points, SERIES[index % len(SERIES)], hover, mode="lines+markers"
        )
    plot.sla("y", limits, metric)
    return plot


def _numbers(values: Iterable[float | None]) -> list[float]:
    return [each for each in values if each is not None]


def _bulk(values: list[float]) -> float:
    """The upper quartile. Of one or two values, none is an outlier."""
    return sorted(values)[3 * (len(values) - 1) // 4] if len(values) > 2 else max(values)


def _bars_of(trace: Json, along: str, side: str) -> list[float | None]:
    return list(trace.get(f"error_{along}", {}).get(side) or [None] * len(trace[along]))


def _shape_of(drawn: Json) -> str:
    if drawn["type"] in ("line", "rect"):
        return "rule" if drawn["type"] == "line" else "band"
    symbol = drawn["marker"].get("symbol")
    return {"circle-open": "ring", "x-thin-open": "cross"}.get(symbol, "dot")

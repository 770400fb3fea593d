"""Plotly figures as plain data. Only Plotly's script is used; its Python package is never imported."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiperf_operator.model.limit import Limit
from aiperf_operator.report import words
from aiperf_runner.measure.figures import Json

BLUE, AMBER, GREEN, RED, GREY = "#3b6fe0", "#e08a1e", "#1a9a6c", "#d94452", "#8b94a3"
SERIES = (BLUE, AMBER, "#8e5bd6", "#17a2b8", "#d6569b", "#7a8b2a", "#a0662f", "#5b6b8c")
LEGEND_ROW_LETTERS, LEGEND_ROW_PIXELS = 56, 19
PERCENTILES = ("min", "p50", "p90", "p95", "p99", "max")


def text(value: object) -> str:
    """Plotly reads tags and links in what it draws, so every name and label goes through here."""
    return html.escape(str(value), quote=False)


def axis(name: str, unit: object = "", **settings: Any) -> Json:
    label = f"{name} ({words.unit(unit)})" if name and unit else name or words.unit(unit)
    return {"title": {"text": text(label), "font": {"size": 12}, "standoff": 8}, **settings}


@dataclass
class Plot:
    title: str
    x: Json
    y: Json
    note: str = ""
    height: int = 280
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
        look = {"fillcolor": GREEN, "opacity": 0.13, "line": {"width": 0}}
        self.shapes.append({"type": "rect", **place, **look, "name": text(label), "showlegend": True})

    def sla(self, along: str, limits: Iterable[Limit], metric: str, stat: str | None = None) -> None:
        """With no `stat`, the limits on any statistic of the metric."""
        for limit in limits:
            if limit.metric == metric and stat in (None, limit.stat):
                label = f"SLA {limit.stat} {limit.op} {words.number(limit.threshold)}"
                self.rule(along, limit.threshold, label, RED)

    @property
    def full_height(self) -> int:
        """With room for a legend of several rows, which would otherwise squeeze the plot."""
        lengths = [len(each["name"]) for each in (*self.traces, *self.shapes) if each["showlegend"]]
        a_row = max(1, LEGEND_ROW_LETTERS // (max(lengths, default=0) + 7))
        return self.height + LEGEND_ROW_PIXELS * (max(len(lengths) - 1, 0) // a_row)

    def figure(self) -> Json:
        layout = {"xaxis": self.x, "yaxis": self.y, "shapes": self.shapes, "height": self.full_height}
        return {"data": self.traces, "layout": layout}


def error_bars(above: Sequence[float | None], colour: str) -> Json:
    return {"type": "data", "array": list(above), "color": colour, "thickness": 1.2, "width": 3}


def percentile_plot(
    metric: str, unit: str, curves: Sequence[tuple[str, dict[str, float]]], limits: Iterable[Limit]
) -> Plot:
    """Each curve has a name, and the metric's value at each percentile."""
    order = {"type": "category", "categoryorder": "array", "categoryarray": PERCENTILES}
    plot = Plot(words.title(metric), axis("", **order), axis("", unit, rangemode="tozero"), height=270)
    for index, (name, values) in enumerate(curves):
        stats = [stat for stat in PERCENTILES if stat in values]
        hover = (f"{name}\n{stat}: {words.number(values[stat])} {words.unit(unit)}" for stat in stats)
        points = [values[stat] for stat in stats]
        plot.add(
            words.setting(name, 40), stats, points, SERIES[index % len(SERIES)], hover, mode="lines+markers"
        )
    plot.sla("y", limits, metric)
    return plot

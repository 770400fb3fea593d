"""The plots of a sweep."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aiperf_operator.compare.contenders import THROUGHPUTS
from aiperf_operator.model.aggregate import Sweep, VariationResult
from aiperf_operator.model.limit import limits_in
from aiperf_operator.model.load import load_among
from aiperf_operator.report import words
from aiperf_operator.report.plots import (
    GREEN,
    GREY,
    MAIN_HEIGHT,
    PERCENTILES,
    SERIES,
    Plot,
    axis,
    from_zero,
    percentile_plot,
)
from aiperf_operator.report.points import coordinates, deciding_estimate, mark_misses, places_of, scatter
from aiperf_operator.report.requests import LATENCIES
from aiperf_runner.measure.figures import Figure, Json


class Chosen(NamedTuple):
    """The variations that the answer names, and how they are marked."""

    variations: Sequence[VariationResult]
    word: str
    is_settled: bool


class Plotter:
    def __init__(self, sweep: Sweep, variations: Sequence[VariationResult], chosen: Chosen) -> None:
        self.objectives = [Figure(each.metric, each.stat) for each in sweep.objectives]
        self.limits = list(dict.fromkeys([*sweep.limits, *limits_in(sweep.spec)]))
        self.units = {
            tag: words.unit_of(tag, found.unit) for each in variations for tag, found in each.metrics.items()
        }
        self._measured = [each for each in variations if each.metrics]
        self._front, self._searches, self._chosen = sweep.pareto, sweep.searches or [], chosen
        self._parameter = _main_parameter(self._measured)
        self._throughput = next((each for each in THROUGHPUTS if each.metric in self.units), THROUGHPUTS[-1])

    def main(self) -> Plot | None:
        """A search shows its binding limit as the load rises, and any other sweep its trade-off."""
        binding = [each.binding for each in self._searches]
        limited = [each.figure for each in sorted(self.limits, key=lambda limit: str(limit) not in binding)]
        candidates: list[tuple[Figure | str, Figure]] = []
        if self._searches and self._parameter:
            candidates += ((self._parameter, y) for y in (*limited, *self.objectives))
        latencies = [each for each in (*limited, *self.objectives) if each.metric in LATENCIES]
        candidates += ((self._throughput, y) for y in (*latencies, *(Figure(m, "p95") for m in LATENCIES)))
        for x, y in candidates:
            for plot in self._curves(x, y):
                across = self._parameter_name(x) if isinstance(x, str) else words.figure_title(*x)
                plot.title = f"{plot.title} against {words.within_sentence(across)}"
                plot.height = MAIN_HEIGHT
                if isinstance(x, str):
                    self._shade_capacity(plot)
                return plot
        return None

    def pareto(self) -> Iterator[Plot]:
        if len(self.objectives) < 2 or not self._measured:
            return
        x, y = self.objectives[:2]
        note = "No other setting within the SLA beats these in every objective."
        plot, on_front = self._plot("Pareto front", x, y, note), set(self._front)
        others = [each for each in self._measured if each.index not in on_front]
        scatter(plot, "", places_of(others, x, y), GREY, joined=False)
        by_index = {each.index: each for each in self._measured}
        fronts: dict[str, list[VariationResult]] = {}  # each scenario of a search has its own
        for each in filter(None, map(by_index.get, self._front)):
            fronts.setdefault(each.scenario, []).append(each)
        for front in fronts.values():
            scatter(plot, "front", places_of(front, x, y), SERIES[0], joined=len(self.objectives) == 2)
        self._mark_outcomes(plot, x, y)
        yield plot

    def along_parameter(self) -> Iterator[Plot]:
        if self._parameter is None:
            return
        figures = dict.fromkeys(
            [*self.objectives[:1], *(each.figure for each in self.limits), *self.objectives]
        )
        # In a row of three, with the Pareto front if there is one.
        for y in list(figures)[: 3 if len(self.objectives) < 2 else 2]:
            yield from self._curves(self._parameter, y)

    def trade_offs(self) -> Iterator[Plot]:
        for metric in LATENCIES:
            stats = [limit.stat for limit in self.limits if limit.metric == metric] or ["p50"]
            for stat in dict.fromkeys(stats):
                yield from self._curves(self._throughput, Figure(metric, stat))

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
        if not (places := places_of(self._measured, x, y)):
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
            scatter(plot, "", places, SERIES[0], joined=False)
        else:
            for (name, members), colour in zip(groups.items(), SERIES, strict=False):
                members.sort(key=lambda each: each.values.get(self._parameter or "", 0))
                scatter(plot, name, places_of(members, x, y), colour, joined=bool(self._parameter))
        self._mark_outcomes(plot, x, y)
        yield plot

    def _plot(self, title: str, x: Figure | str, y: Figure, note: str = "") -> Plot:
        y_name = words.figure_title(*y)
        upward = from_zero("" if y_name == title else y_name, self.units.get(y.metric, ""))
        plot = Plot(title, self._across(x), upward, note)
        if not isinstance(x, str):
            plot.sla("x", self.limits, *x)
        plot.sla("y", self.limits, *y)
        return plot

    def _across(self, x: Figure | str) -> Json:
        if not isinstance(x, str):
            return from_zero(words.figure_title(*x), self.units.get(x.metric, ""))
        if self._searches:  # its probes crowd round the answer
            return from_zero(self._parameter_name(x))
        values = [each.values[x] for each in self._measured]
        wide = min(values) > 0 and max(values) >= 16 * min(values)
        ticks = {"tickvals": sorted(set(values))} if len(set(values)) <= 10 else {}
        return axis(self._parameter_name(x), type="log" if wide else "linear", **ticks)

    def _parameter_name(self, path: str) -> str:
        load = load_among({path: 1})
        return (
            words.parameter(path) if load is None else "Users" if load.is_users else "Requests sent a second"
        )

    def _shade_capacity(self, plot: Plot) -> None:
        for interval in (each.interval for each in self._searches[: len(SERIES)]):
            if interval and interval.high is not None and interval.high > interval.low:
                plot.band(interval.low, interval.high, "where the capacity lies")

    def _mark_outcomes(self, plot: Plot, x: Figure | str, y: Figure) -> None:
        mark_misses(plot, places_of(self._measured, x, y))
        variations, word, is_settled = self._chosen
        plot.ring(word, *coordinates(places_of(variations, x, y)), GREEN if is_settled else GREY)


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

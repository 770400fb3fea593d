"""Lists of runs: all that a user may see, and the history of one benchmark."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from aiperf_operator.analysis.server_changes import effect, server_changes, what_changed
from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.metrics import better
from aiperf_operator.compare.sides import read_whole, windows_differ
from aiperf_operator.model.limit import limits_in
from aiperf_operator.model.run import Run
from aiperf_operator.report import words
from aiperf_operator.report.job import LIVE_SECONDS
from aiperf_operator.report.page import View
from aiperf_operator.report.plots import AMBER, BLUE, GREY, RED, Plot, axis
from aiperf_runner.measure.cost import OUTPUT_COST

HISTORY_PLOTS = (
    ("output_token_throughput", ("avg",)),
    ("request_throughput", ("avg",)),
    ("time_to_first_token", ("p50", "p99")),
    ("inter_token_latency", ("p50", "p99")),
    ("request_latency", ("p50", "p99")),
    ("request_error_rate", ("avg",)),
    (OUTPUT_COST, ("avg",)),
)


@dataclass(frozen=True, slots=True)
class Row:
    kind: str  # job or sweep
    run: Run  # with no run_id if nothing is stored
    progress: tuple[int, int | None] | None = None  # requests or runs: done, and asked for
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Paging:
    number: int  # from 1
    size: int
    total: int

    @classmethod
    def of(cls, wanted: int, size: int, total: int) -> "Paging":
        return cls(max(1, min(wanted, -(-total // size))), size, total)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * self.size, min(self.number * self.size, self.total))


def overview(
    live: Sequence[Row],
    live_total: int,
    past: Sequence[Row],
    paging: Paging,
    namespaces: list[str],
    chosen: str,
) -> View:
    data = {"live": live, "live_total": live_total, "past": past, "paging": paging, "namespaces": namespaces}
    return View("overview.html", "Benchmarks", data, chosen, LIVE_SECONDS if live else 5 * LIVE_SECONDS)


def history_view(namespace: str, subject: str, runs: Sequence[Run], paging: Paging) -> View:
    """`runs` are newest first, and have their specs."""
    if mixed := windows_differ(run for run in runs if run.whole):
        runs = read_whole(runs)
    changed = {new.run_id: _changes(old, new) for new, old in itertools.pairwise(runs)}
    served = [run for run in runs if run.server]  # a run that recorded none must not hide a change
    servers = {new.run_id: _server_change(old, new) for new, old in itertools.pairwise(served)}
    rows = [Row("job", run, detail=_detail(changed.get(run.run_id), servers.get(run.run_id))) for run in runs]
    breaks = {
        "workload changed": [run for run in runs if changed.get(run.run_id)],
        "server changed": [run for run in runs if servers.get(run.run_id)],
    }
    plots = [plot for each in HISTORY_PLOTS if (plot := _over_time(runs[::-1], breaks, *each)).traces]
    data = {"subject": subject, "rows": rows, "plots": plots, "paging": paging, "windows_differ": mixed}
    return View("history.html", f"History of {subject}", data, namespace)


def notice(title: str, message: str, namespace: str = "", *, refresh: bool = False) -> View:
    return View("notice.html", title, {"message": message}, namespace, LIVE_SECONDS if refresh else 0)


def _detail(workload_paths: str | None, server_change: str | None) -> str:
    return "; ".join(filter(None, (workload_paths and f"workload changed: {workload_paths}", server_change)))


def _server_change(old: Run, new: Run) -> str:
    """With the plotted figure that moved most, if the two runs can be set against each other."""
    if not (changes := server_changes(old.server, new.server)):
        return ""
    moved = [
        (metric, stat, (after / before - 1) * (-1 if better(metric) == "higher" else 1))
        for metric, stats in HISTORY_PLOTS
        for stat in stats
        if (before := old.value(metric, stat)) and (after := new.value(metric, stat)) and after != before
    ]
    if not (moved and old.whole and new.whole) or _changes(old, new):
        return what_changed(changes)
    return what_changed(changes, [effect(*max(moved, key=lambda each: abs(each[2])))])


def _changes(old: Run, new: Run) -> str:
    if old.spec == new.spec:
        return ""
    try:
        found = workload_differences(old.spec, new.spec)
    except SpecError:
        return "spec"
    return ", ".join([each.path.removeprefix("benchmark.") for each in found if each.changes_workload][:3])


def _over_time(
    runs: Sequence[Run], breaks: dict[str, list[Run]], metric: str, stats: tuple[str, ...]
) -> Plot:
    """Partial and doubtful runs stand apart from the line, so that they cannot pass for a trend."""
    unit = next(filter(None, (run.summary.unit(metric) for run in runs)), "")
    plot = Plot(words.title(metric), axis("", type="date"), axis("", unit, rangemode="tozero"), height=230)
    for stat, colour in zip(stats, (BLUE, AMBER), strict=False):
        measured = [(run, value) for run in runs if (value := run.value(metric, stat)) is not None]
        sound = [(run, value) for run, value in measured if run.whole and not run.findings]
        apart = [(run, value) for run, value in measured if not run.whole or run.findings]
        line = {"mode": "lines+markers", "marker": {"size": 6}}
        rings = {"mode": "markers", "marker": {"size": 8, "symbol": "circle-open"}}
        for points, name, shade, style in (
            (sound, stat if len(stats) > 1 else "", colour, line),
            (apart, "partial or doubtful" if stat == stats[0] else "", RED, rings),
        ):
            if points:
                times = [words.moment(run.started_at) for run, _ in points]
                hover = (f"{run.name}\n{stat}: {words.number(v)} {words.unit(unit)}" for run, v in points)
                plot.add(name, times, [value for _, value in points], shade, hover, **style)
    plot.sla("y", limits_in(runs[-1].spec), metric)
    for label, marked in breaks.items():
        for run in marked:
            plot.rule("x", words.moment(run.started_at), label if run is marked[0] else "", GREY)
    return plot

"""Lists of runs: all that a user may see, and the history of one benchmark."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aiperf_operator.analysis.server_changes import effect, server_changes, what_changed
from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.api.metrics import better
from aiperf_operator.compare.sides import read_whole, windows_differ
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.limit import limits_in
from aiperf_operator.model.run import Run
from aiperf_operator.report import words
from aiperf_operator.report.answer import Answer, job_answer, moved
from aiperf_operator.report.job import KEY_FIGURES, LIVE_SECONDS
from aiperf_operator.report.page import Lead, View
from aiperf_operator.report.plots import AMBER, BLUE, GREY, MAIN_HEIGHT, RED, Plot, axis, from_zero
from aiperf_runner.measure.cost import OUTPUT_COST
from aiperf_runner.measure.figures import Figure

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
    answer: str = ""  # of a sweep

    @property
    def in_place_of_figures(self) -> str:
        """Why it has none."""
        if self.kind == "sweep":
            return words.setting(self.answer, 240) or "Open it for its answer."
        return words.setting(str(job_answer(self.run)), 240)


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
    lead, refresh = Lead(_overview_answer(live_total, past, paging)), LIVE_SECONDS * (1 if live else 5)
    return View("overview.html", "Benchmarks", data | {"columns": KEY_FIGURES}, chosen, refresh, lead)


def history_view(
    namespace: str, subject: str, runs: Sequence[Run], paging: Paging, accepted: Mapping[str, str] = {}
) -> View:
    """`runs` are newest first, and have their specs. `accepted` has each new normal's note, by its id."""
    latest = job_answer(runs[0]) if runs else Answer("", f"No run of {subject} is stored.")
    caveats = []
    if windows_differ(run for run in runs if run.whole):
        runs = read_whole(runs)
        said = "Only some of these runs have a steady window, so all are shown whole."
        caveats.append(Finding("WindowsDiffer", said))
    changed = {new.run_id: _changes(old, new) for new, old in itertools.pairwise(runs)}
    served = [run for run in runs if run.server]  # a run that recorded none must not hide a change
    servers = {new.run_id: _server_change(old, new) for new, old in itertools.pairwise(served)}
    details = (_detail(changed.get(r.run_id), servers.get(r.run_id), accepted.get(r.run_id)) for r in runs)
    rows = [Row("job", run, detail=detail) for run, detail in zip(runs, details, strict=True)]
    breaks = {
        "workload changed": [run for run in runs if changed.get(run.run_id)],
        "server changed": [run for run in runs if servers.get(run.run_id)],
        "accepted as normal": [run for run in runs if run.run_id in accepted],
    }
    if breaks["workload changed"]:
        said = "The workload changed on the way, so the runs before and after did different work."
        caveats.append(Finding("WorkloadDiffers", said))
    if doubtful := sum(not _is_sound(run) for run in runs):
        said = f"{doubtful} of {len(runs)} runs are partial or doubtful, and stand apart from the line."
        caveats.append(Finding("DoubtfulRuns", said))
    plots = {each[0]: plot for each in HISTORY_PLOTS if (plot := _over_time(runs[::-1], breaks, *each))}
    trend, moved_most = _trend(runs, changed)
    if main := plots.pop(moved_most or next(iter(plots), ""), None):
        main.height = MAIN_HEIGHT
    which = "Latest run" if paging.number == 1 else "Latest run on this page"
    answer = Answer(latest.tone, f"{which}: {latest.headline}", trend or latest.detail) if runs else latest
    data = {"rows": rows, "plots": list(plots.values()), "paging": paging, "columns": KEY_FIGURES}
    refresh = LIVE_SECONDS if any(run.phase not in TERMINAL_PHASES for run in runs) else 0
    return View(
        "history.html", f"History of {subject}", data, namespace, refresh, Lead(answer, main, (), caveats)
    )


def notice(title: str, message: str, namespace: str = "", *, refresh: bool = False) -> View:
    return View("notice.html", title, {"message": message}, namespace, LIVE_SECONDS if refresh else 0)


def _overview_answer(live: int, past: Sequence[Row], paging: Paging) -> Answer:
    running = f"{words.counted(live, 'benchmark')} {'is' if live == 1 else 'are'} under way." if live else ""
    if not past:
        advice = "Start one with aiperf-operator run FILE, or widen the search."
        return Answer("busy", running) if live else Answer("", "No benchmark to show.", advice)
    failed = [row.run.name for row in past if row.run.phase in ("Failed", "PartiallyFailed")]
    these = f"{'the latest' if paging.number == 1 else 'these'} {words.counted(len(past), 'benchmark')}"
    ended = f"{len(failed)} of {these} failed." if failed else f"None of {these} failed."
    detail = f"Failed: {words.listed(failed)}." if failed else ""
    return Answer("bad" if failed else "busy" if live else "", f"{running} {ended}".strip(), detail)


def _is_sound(run: Run) -> bool:
    return run.whole and not run.findings


def _trend(runs: Sequence[Run], changed: dict[str, str]) -> tuple[str, str]:
    """How the latest run stands among the earlier ones of its workload, and the metric that moved most."""
    same_work = itertools.takewhile(lambda pair: not changed[pair[0].run_id], itertools.pairwise(runs))
    earlier = [old for _, old in same_work if _is_sound(old)]
    if not (earlier and runs[0].whole):
        return "", ""
    moves = [
        (abs(math.log(now / usual)), Figure(metric, stats[0]), usual, now, min(before) <= now <= max(before))
        for metric, stats in HISTORY_PLOTS
        if (now := runs[0].value(metric, stats[0]))
        and (before := [value for run in earlier if (value := run.value(metric, stats[0]))])
        and (usual := statistics.median(before))
    ]
    those = words.counted(len(earlier), "earlier run")
    if not (outside := [each for each in moves if not each[-1]]):
        return f"Its medians and throughputs are within the range of {those}.", ""
    _, figure, usual, now, _ = max(outside)
    return f"Against the median of {those}, {moved(figure, usual, now)}.", figure.metric


def _detail(workload_paths: str | None, server_change: str | None, acceptance: str | None) -> str:
    normal = (
        None if acceptance is None else ": ".join(filter(None, ("accepted as the new normal", acceptance)))
    )
    workload = workload_paths and f"workload changed: {workload_paths}"
    return "; ".join(filter(None, (workload, server_change, normal)))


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
) -> Plot | None:
    """Partial and doubtful runs stand apart from the line, so that they cannot pass for a trend."""
    unit = words.unit_of(metric, next(filter(None, (run.summary.unit(metric) for run in runs)), ""))
    plot = Plot(words.title(metric), axis("", type="date"), from_zero("", unit), height=210)
    for stat, colour in zip(stats, (BLUE, AMBER), strict=False):
        measured = [(run, value) for run in runs if (value := run.value(metric, stat)) is not None]
        sound = [(run, value) for run, value in measured if _is_sound(run)]
        apart = [(run, value) for run, value in measured if not _is_sound(run)]
        line = {"mode": "lines+markers", "marker": {"size": 6}}
        rings = {"mode": "markers", "marker": {"size": 8, "symbol": "circle-open"}}
        for points, name, shade, style in (
            (sound, stat if len(stats) > 1 else "", colour, line),
            (apart, "partial or doubtful" if stat == stats[0] else "", RED, rings),
        ):
            if points:
                times = [words.moment(run.started_at) for run, _ in points]
                hover = (
                    f"{run.name}\n{words.statistic(stat)}: {words.quantity(v, unit)}" for run, v in points
                )
                plot.add(name, times, [value for _, value in points], shade, hover, **style)
    if not plot.traces:
        return None
    gaps = [words.moment(run.started_at) for run in runs if not run.summary and run.phase in TERMINAL_PHASES]
    plot.cross("measured nothing", gaps, [0] * len(gaps))
    plot.sla("y", limits_in(runs[-1].spec), metric)
    for label, marked in breaks.items():
        for run in marked:
            plot.rule("x", words.moment(run.started_at), label if run is marked[0] else "", GREY)
    return plot

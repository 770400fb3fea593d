"""One run of a job."""

import itertools
from collections.abc import Sequence

from aiperf_operator.analysis.judge import judge, observed
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.model.limit import Limit, limits_in
from aiperf_operator.model.run import Run
from aiperf_operator.report import words
from aiperf_operator.report.page import View
from aiperf_operator.report.plots import AMBER, BLUE, GREY, RED, SERIES, Plot, axis
from aiperf_operator.report.requests import Histogram, Requests, Timeline
from aiperf_operator.report.series import ReplicaSeries, extremes
from aiperf_operator.report.server import server_facts
from aiperf_runner.measure.cost import COSTS
from aiperf_runner.measure.figures import USUAL_STATS, Steady

LIVE_SECONDS = 3


def job_view(
    run: Run,
    requests: Requests | None,
    *,
    series: Sequence[ReplicaSeries] = (),
    waiting: str = "",
    progress: tuple[int, int | None] | None = None,
    files: Sequence[tuple[str, int]] = (),
    files_path: str = "",
) -> View:
    """`waiting` says why `requests` is None for now. `progress` is the requests done and asked for."""
    limits = list(limits_in(run.spec))
    live = run.phase not in TERMINAL_PHASES
    histograms = requests.histograms if requests else {}
    timelines = _timelines(requests.timeline, limits, run.steady) if requests and requests.timeline else []
    data = {
        "run": run,
        "live": live,
        "requests": requests,
        "waiting": waiting,
        "progress": progress,
        "files": files,
        "files_path": files_path,
        "stats": USUAL_STATS,
        "costs": [(metric, "avg") for metric in COSTS],
        "server": list(server_facts(run.server)),
        "sla": [
            (limit, observed(limit, run.figures_of(limit.metric)), judge(limit, run)) for limit in limits
        ],
        "distributions": [_distribution(metric, each, limits) for metric, each in histograms.items()],
        "timelines": _on_one_axis([*timelines, *_server_timelines(series, run.steady)]),
    }
    return View("job.html", run.name, data, run.namespace, LIVE_SECONDS if live or waiting else 0)


def _distribution(metric: str, histogram: Histogram, limits: list[Limit]) -> Plot:
    scale = {"type": "log"} if histogram.logarithmic else {}
    plot = Plot(words.title(metric), axis("", "ms", **scale), axis("requests"), height=260)
    bars = list(itertools.pairwise(histogram.edges))
    plot.add(
        "",
        [low for low, _ in bars],
        histogram.counts,
        BLUE,
        (
            f"{words.number(low)} to {words.number(high)} ms\n{count:,} requests"
            for (low, high), count in zip(bars, histogram.counts, strict=True)
        ),
        type="bar",
        mode=None,
        offset=0,
        width=[0.92 * (high - low) for low, high in bars],
    )
    plot.rule("x", histogram.median, "p50", GREY, "dot")
    plot.rule("x", histogram.p99, "p99", AMBER, "dot")
    plot.sla("x", limits, metric)
    return plot


def _timelines(timeline: Timeline, limits: list[Limit], steady: Steady | None) -> list[Plot]:
    mode = "lines+markers" if len(timeline.seconds) < 30 else "lines"
    rate = _over_time("Requests ended", "requests/sec", steady)
    rate.add("succeeded", timeline.seconds, timeline.succeeded, BLUE, mode=mode)
    if any(timeline.failed):
        rate.add("failed", timeline.seconds, timeline.failed, RED, mode=mode)
    rate.sla("y", limits, "request_throughput")
    plots = [rate]
    for metric, percentiles in timeline.percentiles.items():
        plots.append(plot := _over_time(words.title(metric), "ms", steady))
        for (stat, values), colour in zip(percentiles.items(), (BLUE, AMBER), strict=True):
            # With markers, so that a slice between two empty ones shows.
            size = 6 if "markers" in mode else 2
            plot.add(stat, timeline.seconds, values, colour, mode="lines+markers", marker={"size": size})
        plot.sla("y", limits, metric)
    return plots


def _server_timelines(series: Sequence[ReplicaSeries], steady: Steady | None) -> list[Plot]:
    shown = extremes(series)
    percents = [[share and 100 * share for share in each.kv_cache] for each in shown]
    plots = []
    for title, unit, lines in (
        ("Server's queue", "requests", [each.waiting for each in shown]),
        ("Server's batch", "requests", [each.running for each in shown]),
        ("KV cache in use", "%", percents),
    ):
        if any(value is not None for line in lines for value in line):
            plots.append(plot := _over_time(title, unit, steady))
            if len(shown) < len(series):
                plot.note = f"the idlest and the busiest of {len(series)} replicas"
            for replica, line, colour in zip(shown, lines, SERIES, strict=False):
                plot.add(replica.name if len(shown) > 1 else "", replica.seconds, line, colour)
    return plots


def _over_time(title: str, unit: str, steady: Steady | None) -> Plot:
    plot = Plot(title, axis("seconds", rangemode="tozero"), axis("", unit, rangemode="tozero"), height=240)
    if steady:
        plot.band(steady.start, steady.end, "steady window")
    return plot


def _on_one_axis(plots: list[Plot]) -> list[Plot]:
    end = max((at for plot in plots for trace in plot.traces for at in trace["x"]), default=0)
    for plot in plots:
        plot.x["range"] = [0, 1.03 * end]
    return plots

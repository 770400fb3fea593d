"""One run of a job."""

import itertools
from collections.abc import Iterator, Sequence

from aiperf_operator.analysis.judge import judge, observed
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.api.metrics import is_one_figure
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.limit import Limit, limits_in
from aiperf_operator.model.run import ERROR_RATE_EXCEEDED, Run
from aiperf_operator.report import words
from aiperf_operator.report.answer import job_answer, tightest
from aiperf_operator.report.page import Lead, Tile, View
from aiperf_operator.report.plots import (
    AMBER,
    BLUE,
    GREY,
    MAIN_HEIGHT,
    PERCENTILES,
    RED,
    SERIES,
    Plot,
    axis,
    from_zero,
    percentile_plot,
)
from aiperf_operator.report.requests import LATENCIES, Histogram, Requests, Timeline
from aiperf_operator.report.series import ReplicaSeries, extremes
from aiperf_operator.report.server import evidence_facts, server_facts
from aiperf_runner.measure.cost import OUTPUT_COST
from aiperf_runner.measure.figures import USUAL_STATS, Figure, Steady
from aiperf_runner.measure.requests import ITL, LATENCY, TTFT

LIVE_SECONDS = 3
NOT_CHECKED = "AIPerf ran without the operator, so its answers and its load were not checked."
KEY_FIGURES = (
    Figure("output_token_throughput"),
    Figure("request_throughput"),
    Figure(TTFT, "p50"),
    Figure(ITL, "p50"),
    Figure(LATENCY, "p99"),
    Figure("request_error_rate"),
)


def job_view(
    run: Run,
    requests: Requests | None,
    *,
    series: Sequence[ReplicaSeries] = (),
    waiting: str = "",
    progress: tuple[int, int | None] | None = None,
    files: Sequence[tuple[str, int]] = (),
    files_path: str = "",
    sweep_has_page: bool = False,
) -> View:
    """`waiting` says why `requests` is None for now. `progress` is the requests done and asked for."""
    limits = list(limits_in(run.spec))
    live = run.phase not in TERMINAL_PHASES
    histograms = requests.histograms if requests else {}
    timelines = _timelines(requests.timeline, limits, run.steady) if requests and requests.timeline else []
    _on_one_axis(timelines := [*timelines, *_server_timelines(series, run.steady)])
    shows_failures = requests and requests.timeline and run.reason == ERROR_RATE_EXCEEDED
    if main := timelines.pop(0) if shows_failures else _percentiles(run, limits):
        main.height = MAIN_HEIGHT
    caveats = list(_caveats(run, requests, live=live))
    lead = Lead(job_answer(run), main, list(_tiles(run)), caveats, _basis(run, live=live))
    data = {
        "run": run,
        "live": live,
        "requests": requests,
        "waiting": waiting,
        "progress": progress,
        "files": files,
        "files_path": files_path,
        "sweep_has_page": sweep_has_page,
        "stats": USUAL_STATS,
        "server": list(server_facts(run.server)),
        "evidence": list(evidence_facts(run.bottleneck)) if run.bottleneck else [],
        "sla": [(each, *_limit_and_measured(each, run), judge(each, run)) for each in limits],
        "distributions": [_distribution(metric, each, run, limits) for metric, each in histograms.items()],
        "timelines": timelines,
    }
    refresh = LIVE_SECONDS if live or waiting else 0
    return View("job.html", run.name, data, run.namespace, refresh, lead, f"{run.name}-{run.run_id[:8]}")


def _limit_and_measured(limit: Limit, run: Run) -> tuple[str, str]:
    figures = run.figures_of(limit.metric)
    unit = words.unit_of(limit.metric, figures.unit(limit.metric))
    return words.bound(limit, unit), words.quantity(observed(limit, figures), unit)


def _tiles(run: Run) -> Iterator[Tile]:
    figures = list(KEY_FIGURES)
    if run.value(OUTPUT_COST) is not None:
        figures[1] = Figure(OUTPUT_COST)
    for figure in figures:
        if (value := run.value(*figure)) is not None:
            unit, whole = run.summary.unit(figure.metric), run.summary.value(*figure)
            is_steady = run.figures_of(figure.metric) is not run.summary
            yield Tile.of(figure, value, unit, f"whole run: {words.number(whole)}" if is_steady else "")


def _caveats(run: Run, requests: Requests | None, *, live: bool) -> Iterator[Finding]:
    if live and run.summary:
        yield Finding("NotFinished", "These figures cover only the requests so far.")
    elif run.partial and run.summary:
        advice = "Do not set them against those of a whole run."
        yield Finding("PartialRun", f"These figures cover only a part of the asked load. {advice}")
    yield from run.findings
    if not run.by_operator:
        yield Finding("NotChecked", NOT_CHECKED)
    if run.summary.failed and run.summary.succeeded:
        failed = f"{run.summary.failed:,} of {run.summary.counted:,} requests failed"
        yield Finding(
            "FailedRequests", f"{failed}. Latencies are of the rest, but a limit counts them as slowest."
        )
    if requests and requests.unreadable and not live:
        lines = words.counted(requests.unreadable, "line")
        yield Finding(
            "DamagedRecords", f"The plots lack {lines} of the per-request records that cannot be read."
        )


def _basis(run: Run, *, live: bool) -> str:
    if not run.summary:
        return ""
    said = [words.judged_on(run)] if run.whole and not live else []
    if steady := run.steady:
        holds = f"{steady.figures.total:,} of {run.summary.total:,} requests"
        said.insert(0, f"The steady window is from {words.bounds(steady)}, and holds {holds}.")
    return " ".join([*said, f"Prompt tokens from a cache: {words.cache_share(run)}."])


def _percentiles(run: Run, limits: list[Limit]) -> Plot | None:
    """Of the latency that is nearest to its limit, from the very figures that the tables have."""
    spread = [
        each for each in limits if not is_one_figure(each.metric) and each.metric in run.summary.metrics
    ]
    wanted = [tightest(spread, run).metric] if spread else LATENCIES
    if not (metric := next((each for each in wanted if each in run.summary.metrics), "")):
        return None
    curve = {stat: value for stat in PERCENTILES if (value := run.value(metric, stat)) is not None}
    unit = words.unit_of(metric, run.summary.unit(metric))
    plot = percentile_plot(metric, unit, [(words.window(run, metric), curve)], limits)
    plot.title += ", from the fastest request to the slowest"
    return plot


def _distribution(metric: str, histogram: Histogram, run: Run, limits: list[Limit]) -> Plot:
    scale = {"type": "log", "dtick": "D2"} if histogram.logarithmic else {}
    plot = Plot(words.title(metric), axis("", "ms", **scale), axis("requests"), height=220)
    if histogram.left_out:
        plot.note = f"without {words.counted(histogram.left_out, 'request')} far from the rest"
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
    for stat, colour in (("p50", GREY), ("p99", AMBER)):
        if value := run.summary.value(metric, stat):
            plot.rule("x", value, f"{stat}: {words.quantity(value, 'ms')}", colour, "dot")
    # A line far from the bars would squeeze them.
    low, high = histogram.edges[0] / 2, histogram.edges[-1] * 2
    plot.sla("x", [each for each in limits if low < each.threshold < high], metric)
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
            name = f"{stat} of each slice"
            plot.add(name, timeline.seconds, values, colour, mode="lines+markers", marker={"size": size})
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
    plot = Plot(title, axis("seconds"), from_zero("", unit), height=210)
    if steady:
        plot.band(steady.start, steady.end, "steady window")
    return plot


def _on_one_axis(plots: list[Plot]) -> None:
    end = max((at for plot in plots for trace in plot.traces for at in trace["x"]), default=0)
    for plot in plots:
        plot.x["range"] = [0, 1.03 * end]

"""A sweep: its winner, its trade-offs, and every variation and run."""

from aiperf_operator.compare.comparison import messages_by_reason
from aiperf_operator.model.aggregate import HEADLINE, Sweep, VariationResult
from aiperf_operator.model.run import Run
from aiperf_operator.report import words
from aiperf_operator.report.job import LIVE_SECONDS
from aiperf_operator.report.page import View
from aiperf_operator.report.server import facts_of_servers, provision_text
from aiperf_operator.report.sweep_plots import Plotter, deciding_estimate
from aiperf_runner.measure.figures import Figure

UNDER_WAY = ("Pending", "Running", "Aggregating")
MAX_RUNS_LISTED = 500


def sweep_view(sweep: Sweep, *, progress: tuple[int, int | None] | None = None) -> View:
    plotter, live = Plotter(sweep), sweep.phase in UNDER_WAY
    watched = dict.fromkeys([*plotter.objectives, *(limit.figure for limit in plotter.limits), *HEADLINE])
    runs = [(index, run) for index, trials in sweep.trials.items() for run in trials]
    runs.sort(key=lambda each: each[1].phase == "Completed" and not each[1].findings)
    data = {
        "sweep": sweep,
        "live": live,
        "progress": progress,
        "limits": plotter.limits,
        "units": plotter.units,
        "columns": [f for f in watched if any(deciding_estimate(each, f) for each in sweep.variations)][:8],
        "deciding_estimate": deciding_estimate,
        "front": set(sweep.pareto),
        "rival": _rival(sweep, plotter.objectives[0]) if sweep.best and sweep.searches is None else None,
        "findings": messages_by_reason(each for _, run in runs for each in run.findings),
        "runs": runs[:MAX_RUNS_LISTED],
        "window": _window([run for _, run in runs if run.whole]),
        "cache_share": words.cache_share_of_sweep(sweep),
        "server": list(facts_of_servers([each.run.server for each in sweep.runs if each.run.server])),
        "provision_text": provision_text,
        "run_count": len(runs),
        "partial_runs": sum(1 for _, run in runs if run.partial),
        "failed_runs": sum(1 for _, run in runs if run.phase == "Failed"),
        "overview": [*plotter.pareto(), *plotter.along_parameter()],
        "trade_offs": list(plotter.trade_offs()),
        "distributions": list(plotter.distributions()),
    }
    return View("sweep.html", sweep.name, data, sweep.namespace, LIVE_SECONDS if live else 0)


def _window(runs: list[Run]) -> str:
    steady = sum(1 for run in runs if run.steady and run.steady.judged)
    if 0 < steady < len(runs):
        return f"the steady window in {steady} of {len(runs)} runs, and the whole of the rest"
    return "steady windows" if steady else "whole runs"


def _rival(sweep: Sweep, objective: Figure) -> VariationResult | None:
    """A variation that the winner's interval does not set it apart from."""
    best = sweep.best
    if not best or not (ours := deciding_estimate(best, objective)) or ours.half_width is None:
        return None
    for other in sweep.variations:
        theirs = deciding_estimate(other, objective) if other.feasible and other.index != best.index else None
        if theirs and abs(theirs.mean - ours.mean) <= ours.half_width + (theirs.half_width or 0):
            return other
    return None

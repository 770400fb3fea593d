"""A sweep: its winner, its trade-offs, and every variation and run."""

from aiperf_operator.compare.runs import Json, Sweep
from aiperf_operator.report.job import LIVE_SECONDS
from aiperf_operator.report.limits import limits_of
from aiperf_operator.report.page import View
from aiperf_operator.report.sweep_plots import Figure, Plotter, point
from aiperf_operator.sweep.aggregate import HEADLINE
from aiperf_operator.sweep.limits import Limit

UNDER_WAY = ("Pending", "Running", "Aggregating")
MAX_RUNS_LISTED = 500


def sweep_view(sweep: Sweep, *, progress: tuple[int, int | None] | None = None) -> View:
    aggregate = sweep.aggregate
    stated = [Limit(s["metric"], s["stat"], s["op"], s["threshold"]) for s in aggregate["sla"]]
    limits = list(dict.fromkeys([*stated, *limits_of(sweep.spec)]))
    objectives = [(each["metric"], each["stat"]) for each in aggregate["objectives"]]
    measured = [each for each in sweep.variations if each["metrics"]]
    units = {metric: found.get("unit", "") for v in measured for metric, found in v["metrics"].items()}
    watched = [*objectives, *((limit.metric, limit.stat) for limit in limits), *HEADLINE]
    columns = [f for f in dict.fromkeys(watched) if any(point(each, f) for each in measured)][:8]
    runs = [(index, run) for index, trials in sweep.trials.items() for run in trials]
    runs.sort(key=lambda each: each[1].phase == "Completed" and not each[1].validity)
    plotter = Plotter(sweep, measured, units, limits)
    data = {
        "sweep": sweep,
        "aggregate": aggregate,
        "live": sweep.phase in UNDER_WAY,
        "progress": progress,
        "limits": limits,
        "units": units,
        "columns": columns,
        "point": point,
        "front": set(aggregate["pareto"]),
        "rival": _rival(aggregate.get("best"), measured, objectives) if "searches" not in aggregate else None,
        "findings": _findings(sweep),
        "runs": runs[:MAX_RUNS_LISTED],
        "run_count": len(runs),
        "partial_runs": sum(run.partial for _, run in runs),
        "failed_runs": sum(run.phase == "Failed" for _, run in runs),
        "overview": [*plotter.pareto(objectives), *plotter.along_parameter(objectives)],
        "trade_offs": list(plotter.trade_offs()),
        "distributions": list(plotter.distributions()),
    }
    return View("sweep.html", sweep.name, data, sweep.namespace, LIVE_SECONDS * bool(data["live"]))


def _rival(best: Json | None, measured: list[Json], objectives: list[Figure]) -> Json | None:
    """A variation that the winner's interval does not set it apart from."""
    if not best or not (ours := point(best, objectives[0])) or ours.half_width is None:
        return None
    for other in measured:
        theirs = point(other, objectives[0]) if other["index"] != best["index"] else None
        reach = ours.half_width + (theirs.half_width or 0) if theirs else 0
        if theirs and other.get("feasible") and abs(theirs.value - ours.value) <= reach:
            return other
    return None


def _findings(sweep: Sweep) -> list[tuple[str, str, int]]:
    """Each reason, with one of its messages and the number of runs that have it."""
    messages: dict[str, list[str]] = {}
    for trials in sweep.trials.values():
        for finding in (each for run in trials for each in run.validity):
            messages.setdefault(finding["reason"], []).append(finding["message"])
    return [(reason, found[0], len(found)) for reason, found in messages.items()]

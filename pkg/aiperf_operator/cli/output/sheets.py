"""The result of a job or a sweep, as tables and notes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from aiperf_operator.api.baseline import GateChange, GateStatus
from aiperf_operator.api.metrics import is_one_figure
from aiperf_operator.cli.output.display import Sheet, Table, cell_text
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.model.aggregate import HEADLINE, Aggregate, Estimate, Sweep
from aiperf_operator.model.run import CACHE_SHARE, Run
from aiperf_operator.report import words
from aiperf_operator.report.answer import job_answer, sweep_answer, sweep_answer_in_status
from aiperf_operator.report.page import View
from aiperf_operator.report.server import bottleneck_text, provision_text, server_facts
from aiperf_operator.report.tuning import patch_command, settings_table
from aiperf_operator.sweep.export import variation_rows
from aiperf_runner.measure.cost import INPUT_COST, OUTPUT_COST, REQUEST_COST
from aiperf_runner.measure.figures import USUAL_STATS, Figure, Figures
from controller_runtime import Kind, Object

_STYLES = {"Completed": "green", "Succeeded": "green", "Failed": "red"}
_SHORT_NAMES = {
    "request_throughput": "Requests/s",
    "output_token_throughput": "Tokens/s",
    "time_to_first_token": "TTFT",
    "inter_token_latency": "ITL",
    "request_latency": "Latency",
    CACHE_SHARE.metric: "Cached %",
    INPUT_COST: "Cost/1M in",
    OUTPUT_COST: "Cost/1M out",
    REQUEST_COST: "Cost/1k requests",
}


def resource_sheet(kind: Kind, name: str, status: Object, spec: Object, namespace: str = "") -> Sheet:
    run = replace(Run.from_status(status, name), spec=spec, namespace=namespace)
    gate = gate_of(status.get("gate"))
    if kind == AIPERF_JOB:
        return job_sheet(run, gate)
    nothing = Aggregate(confidence_level=0, pareto=[], variations=[])
    aggregate = Aggregate.from_status(status) or nothing
    partial = [each.get("childName", "") for each in status.get("runs", ()) if each.get("partial")]
    sheet = _sweep_sheet(run, gate, aggregate, _figures(aggregate), status.get("completedRuns", 0), partial)
    return replace(sheet, answer=str(sweep_answer_in_status(spec, status)))


def stored_sweep_sheet(sweep: Sweep, reason: str, gate: GateStatus) -> Sheet:
    """With the figures that the sweep's status would show."""
    ending = Run(sweep.name, sweep.phase, namespace=sweep.namespace, reason=reason, message=sweep.error)
    watched = {*HEADLINE, *((each.metric, each.stat) for each in sweep.objectives)}
    watched |= {limit.figure for limit in sweep.limits}
    shown = [each for each in _figures(sweep) if each in watched]
    partial = [each.run.name for each in sweep.runs if each.run.partial]
    sheet = _sweep_sheet(ending, gate, sweep, shown, sweep.completed_runs or 0, partial)
    return replace(sheet, answer=str(sweep_answer(sweep, sweep.objectives[0], sweep.phase, sweep.error)))


def lead_sheet(view: View) -> Sheet:
    """The top of a page, without its plot."""
    assert view.lead is not None
    lead, tiles = view.lead, view.lead.tiles
    rows = [
        [tile.title, f"{tile.value} {tile.unit}", *([tile.note] if any(t.note for t in tiles) else [])]
        for tile in tiles
    ]
    tables = [Table(["Figure", "Value", ""][: len(rows[0])], rows)] if rows else []
    tables += [Table(lead.standings.columns, lead.standings.rows)] if lead.standings else []
    notes = [f"{words.plain(each.reason)}: {words.readable(each.message)}" for each in lead.caveats]
    notes += filter(None, [lead.basis])
    return Sheet(view.title, "", tables, notes, answer=str(lead.answer), command=lead.command)


def gate_of(stated: Object | None) -> GateStatus:
    return GateStatus.model_validate(stated or {}, extra="ignore")  # the operator may be a later release


def job_sheet(run: Run, gate: GateStatus) -> Sheet:
    summary, figures = run.summary, _figures_table(run.summary)
    headline, notes = _headline("Job", run), list(_ending_notes(run, gate))
    if summary:
        headline += f", {summary.total} requests, {summary.failed} failed"
    if run.partial:
        headline += " (partial)"
        notes.append("Partial: these figures cover only part of the load that was asked for")
    notes += (f"Validity, {each.reason}: {each.message}" for each in run.findings)
    tables = [figures, _changes(gate)]
    if run.steady:
        title = f"Steady window, {words.bounds(run.steady)}, {run.steady.figures.total} requests"
        tables[:1] = [
            replace(_figures_table(run.steady.figures), title=title),
            replace(figures, title="Whole run"),
        ]
        notes.append(words.judged_on(run))
    if summary:
        notes.append(f"Prompt tokens served from a cache: {words.cache_share(run)}")
    if run.bottleneck:
        notes.append(bottleneck_text(run.bottleneck))
    notes += (f"{name}: {text}" for name, text in server_facts(run.server))
    style = _STYLES.get(run.phase, "yellow")
    return Sheet(headline, style, tables, notes, _flat_job(run, figures), str(job_answer(run)))


def _figures_table(figures: Figures) -> Table:
    reported = {stat for metric in figures.metrics.values() for stat in metric.stats}
    stats = [stat for stat in USUAL_STATS if stat in reported] + sorted(reported.difference(USUAL_STATS))
    rows = [
        [tag, metric.unit, *(figures.value(tag, stat) for stat in stats)]
        for tag, metric in figures.metrics.items()
    ]
    return Table(["Metric", "Unit", *stats], rows)


def _flat_job(run: Run, figures: Table) -> Table:
    """Each row says how the run ended, since a CSV file has no other place for that."""
    ending = {
        "name": run.name,
        "phase": run.phase,
        "reason": run.reason,
        "partial": run.partial,
        "validity": "; ".join(each.reason for each in run.findings),
        "requests": run.summary.total,
        "failed": run.summary.failed,
    }
    columns = [*ending, *map(str.lower, figures.columns)]
    rows = [[*ending.values(), *row] for row in figures.rows or [[None] * len(figures.columns)]]
    if steady := run.steady:
        stats = figures.columns[2:]
        columns += ["steady_start_seconds", "steady_end_seconds", *(f"steady_{stat}" for stat in stats)]
        for row, tag in zip(rows, run.summary.metrics, strict=False):
            row += [steady.start, steady.end, *(steady.figures.value(tag, stat) for stat in stats)]
    return Table(columns, rows)


def _sweep_sheet(
    ending: Run,
    gate: GateStatus,
    aggregate: Aggregate,
    shown: list[Figure],
    completed: int,
    partial: list[str],
) -> Sheet:
    units = {tag: found.unit for each in aggregate.variations for tag, found in each.metrics.items()}
    titles = [
        _SHORT_NAMES.get(tag, tag)
        + ("" if is_one_figure(tag) else f" {stat}")
        + (" ms" if units[tag] == "ms" else "")
        for tag, stat in shown
    ]
    means = Table(
        ["Variation", "Trials", "Failed", *titles, "Passed"],
        [
            [v.title, v.trials, v.failed_trials, *(_interval(v.estimate(f)) for f in shown), v.feasible]
            for v in aggregate.variations
        ],
        f"Means over trials, ± their {aggregate.confidence_level:.0%} interval",
    )
    searches = Table(
        ["Search", "Outcome", "Passing", "Failing", "Probes", "Capacity", "Binding", "Time"],
        [
            [
                f"{each.scenario} {each.tier}".strip() or ending.name,
                each.outcome,
                *(side and words.short_label(side) for side in (each.passing, each.failing)),
                each.probes,
                words.capacity(each),
                each.binding,
                words.search_time(each),
            ]
            for each in aggregate.searches or ()
        ],
    )
    columns, *rows = variation_rows(aggregate.variations)
    if aggregate.tuning:  # its loads are only the way to these
        settings = settings_table(aggregate.tuning, aggregate.recommendation)
        means = Table(settings.columns, settings.rows, "One replica with each setting")
    return Sheet(
        f"{_headline('Sweep', ending)}, {completed} runs completed",
        _STYLES.get(ending.phase, "yellow"),
        [means, searches, _changes(gate)],
        [*_ending_notes(ending, gate), *_sweep_notes(ending, aggregate, partial)],
        Table(["phase", *columns], [[ending.phase, *row] for row in rows]),
        command=patch_command(advice, ending.namespace) if (advice := aggregate.recommendation) else "",
    )


def _sweep_notes(ending: Run, aggregate: Aggregate, partial: list[str]) -> Iterator[str]:
    for search in aggregate.searches or ():
        which = ", ".join(filter(None, (search.scenario, search.tier)))
        if search.failing:
            yield from (f"Missed, {search.failing.title}: {miss}" for miss in search.failing.misses)
        if search.bottleneck:
            yield bottleneck_text(search.bottleneck) + (f" ({which})" if which else "")
        if search.demand and which:  # the answer has that of a lone search
            yield f"{provision_text(search.demand)} ({which})"
    if ending.phase == "Cancelled" or ending.reason == "FailurePolicy":
        yield "Partial: the sweep ended before all its runs were made"
    if partial:
        yield f"Partial runs, left out of the means: {', '.join(partial)}"
    doubted: dict[str, list[str]] = {}
    for each in aggregate.variations:
        for reason in each.validity:
            doubted.setdefault(reason, []).append(each.title)
    for each in aggregate.variations if aggregate.searches is None else ():  # a search misses on purpose
        yield from (f"Missed, {each.title}: {miss}" for miss in each.misses)
        yield from (f"Cannot tell, {each.title}: {reason}" for reason in each.undecided)
        if each.skipped:
            yield f"Skipped, {each.title}: {each.skipped}"
    for reason, labels in doubted.items():
        is_all = 1 < len(labels) == len(aggregate.variations)
        yield f"Validity, {reason}: {'every variation' if is_all else '; '.join(dict.fromkeys(labels))}"
    if CACHE_SHARE in _figures(aggregate):
        yield f"Prompt tokens served from a cache: {words.cache_share_of_sweep(aggregate)}"
    if aggregate.truncated and not aggregate.tuning:
        yield f"Only the latest variations are shown; `results sweep/{ending.name}` has them all"


def _figures(aggregate: Aggregate) -> list[Figure]:
    metrics = (pair for each in aggregate.variations for pair in each.metrics.items())
    return sorted({Figure(tag, stat) for tag, found in metrics for stat in found.stats})


def _interval(estimate: Estimate | None) -> str:
    if estimate is None or estimate.half_width is None:
        return cell_text(estimate and estimate.mean)
    return f"{cell_text(estimate.mean)} ±{cell_text(estimate.half_width)}"


def _headline(kind: str, run: Run) -> str:
    return f"{kind} {run.name}: {run.phase}" + ("" if run.reason in ("", run.phase) else f" ({run.reason})")


def _ending_notes(run: Run, gate: GateStatus) -> Iterator[str]:
    if run.message and run.phase != "Cancelled":
        yield f"Cause: {run.message}"
    if gate.what_changed and gate.what_changed not in run.message:
        yield f"In the server, {gate.what_changed}"
    if gate.changes == [] and not gate.baseline:
        yield "There was no baseline to compare with, so this run starts the series"


def _changes(gate: GateStatus) -> Table:
    return Table(
        ["Metric", "Baseline", "Current", "Change", "Interval", "Verdict"],
        [_change_row(change) for change in gate.changes or ()],
        f"Against the baseline {gate.baseline}",
    )


def _change_row(row: GateChange) -> list[Any]:
    name = " ".join(filter(None, (row.variation, row.metric_tag, row.stat)))
    change = "" if row.change is None else f"{row.change:+.1%}"
    interval = "" if row.low is None or row.high is None else f"{row.low:+.1%} to {row.high:+.1%}"
    return [name, row.baseline, row.current, change, interval, row.verdict]

"""The result of a job or a sweep, as tables and notes."""

from collections.abc import Iterator
from typing import Any

from aiperf_operator.cli.output.display import Sheet, Table, cell_text
from aiperf_operator.sweep.aggregate import HEADLINE
from controller_runtime import Object

_STATS = ("avg", "min", "p50", "p90", "p95", "p99", "max")
_CHANGE_FIELDS = ("baseline", "current", "change", "low", "high", "verdict")
_STYLES = {"Completed": "green", "Succeeded": "green", "Failed": "red"}
_SHORT_NAMES = {
    "request_throughput": "QPS",
    "output_token_throughput": "TPS",
    "time_to_first_token": "TTFT",
    "inter_token_latency": "ITL",
    "request_latency": "E2E",
}


def job_sheet(name: str, status: Object) -> Sheet:
    summary = status.get("summary", {})
    metrics = {tag: found for tag, found in summary.items() if isinstance(found, dict)}
    reported = {stat for found in metrics.values() for stat in found}
    stats = [stat for stat in _STATS if stat in reported] + sorted(reported - {*_STATS, "unit"})
    figures = Table(
        ["Metric", "Unit", *stats],
        [
            [tag, found.get("unit"), *(_real(found.get(stat)) for stat in stats)]
            for tag, found in metrics.items()
        ],
    )
    headline = _headline("Job", name, status)
    if summary:
        headline += (
            f", {summary.get('total_requests', 0)} requests, {summary.get('failed_requests', 0)} failed"
        )
    notes = [*_ending_notes(status)]
    if status.get("partial"):
        headline += " (partial)"
        notes.append("Partial: these figures cover only part of the load that was asked for")
    notes += (f"Validity, {each.get('reason')}: {each.get('message')}" for each in status.get("validity", ()))
    return Sheet(
        headline, _style(status), [figures, _changes(status)], notes, _flat_job(name, status, figures)
    )


def sweep_sheet(name: str, status: Object) -> Sheet:
    """`status.aggregate` may be the extract in a resource or the whole stored one."""
    aggregate = status.get("aggregate", {})
    variations = aggregate.get("variations") or aggregate.get("confidence", {}).get("variations", [])
    level = aggregate.get("confidenceLevel") or aggregate.get("confidence", {}).get("level", 0)
    stored = [(tag, stat) for each in variations for tag, stats in each["metrics"].items() for stat in stats]
    figures = sorted({each for each in stored if each[1] != "unit"})
    shown = (
        figures if "confidence" in aggregate else [each for each in figures if _is_headline(each, aggregate)]
    )
    units = {tag: stats.get("unit") for each in variations for tag, stats in each["metrics"].items()}
    titles = [
        f"{_SHORT_NAMES.get(tag, tag)} {stat}" + (" ms" if units[tag] == "ms" else "") for tag, stat in shown
    ]
    table = Table(
        ["Variation", "Trials", "Failed", *titles, "Passed"],
        [
            [
                _label(each),
                each["trials"],
                each["failedTrials"],
                *(_interval(_estimate(each, *figure)) for figure in shown),
                each.get("feasible"),
            ]
            for each in variations
        ],
        f"Means over trials, ± their {level:.0%} interval",
    )
    searches = Table(
        ["Search", "Outcome", "Passing", "Failing", "Probes"],
        [
            [
                " ".join(filter(None, (each.get("scenario"), each.get("tier")))) or name,
                each["outcome"],
                *(_values(each.get(side, {})) for side in ("passing", "failing")),
                each.get("probes"),
            ]
            for each in aggregate.get("searches", ())
        ],
    )
    headline = f"{_headline('Sweep', name, status)}, {status.get('completedRuns', 0)} runs completed"
    notes = list(_sweep_notes(name, status, variations))
    return Sheet(
        headline,
        _style(status),
        [table, searches, _changes(status)],
        notes,
        _flat_sweep(status, variations, figures),
    )


def _sweep_notes(name: str, status: Object, variations: list[Object]) -> Iterator[str]:
    aggregate = status.get("aggregate", {})
    yield from _ending_notes(status)
    if "best" in aggregate:
        yield f"Best: {_label(aggregate['best'])}"
    if status.get("phase") == "Cancelled" or status.get("reason") == "FailurePolicy":
        yield "Partial: the sweep ended before all its runs were made"
    if partial := [run.get("childName", "") for run in status.get("runs", ()) if run.get("partial")]:
        yield f"Partial runs, left out of the means: {', '.join(partial)}"
    for each in variations:
        yield from (f"Missed, {_label(each)}: {miss}" for miss in each.get("misses", ()))
        if each.get("skipped"):
            yield f"Skipped, {_label(each)}: {each['skipped']}"
    doubted: dict[str, list[str]] = {}
    for each in variations:
        for reason in each.get("validity", ()):
            doubted.setdefault(reason, []).append(_label(each))
    yield from (f"Validity, {reason}: {'; '.join(labels)}" for reason, labels in doubted.items())
    if aggregate.get("truncated"):
        yield f"Only the latest variations are shown; `results sweep/{name}` has them all"


def _flat_job(name: str, status: Object, figures: Table) -> Table:
    """Each row says how the run ended, since a CSV file has no other place for that."""
    summary = status.get("summary", {})
    ending = [
        name,
        status.get("phase"),
        status.get("reason"),
        bool(status.get("partial")),
        "; ".join(each.get("reason", "") for each in status.get("validity", ())),
        *(summary.get(count) for count in ("total_requests", "failed_requests")),
    ]
    columns = ["name", "phase", "reason", "partial", "validity", "requests", "failed"]
    rows = figures.rows or [[None] * len(figures.columns)]
    return Table([*columns, *map(str.lower, figures.columns)], [[*ending, *row] for row in rows])


def _flat_sweep(status: Object, variations: list[Object], figures: list[tuple[str, str]]) -> Table:
    parts = {"mean": "mean", "ciLow": "ci_low", "ciHigh": "ci_high"}
    columns = ["phase", "index", "label", "trials", "failed_trials", "feasible", "validity"]
    return Table(
        columns + [f"{tag}.{stat}.{part}" for tag, stat in figures for part in parts.values()],
        [
            [
                status.get("phase"),
                each["index"],
                _label(each),
                *(each.get(field) for field in ("trials", "failedTrials", "feasible")),
                "; ".join(each.get("validity", ())),
                *(_estimate(each, *figure).get(part) for figure in figures for part in parts),
            ]
            for each in variations
        ],
    )


def _is_headline(figure: tuple[str, str], aggregate: Object) -> bool:
    watched = [
        (each["metric"], each.get("stat")) for key in ("sla", "objectives") for each in aggregate.get(key, ())
    ]
    return figure in (*HEADLINE, *watched)


def _headline(kind: str, name: str, status: Object) -> str:
    phase, reason = status.get("phase", "Pending"), status.get("reason")
    return f"{kind} {name}: {phase}" + (f" ({reason})" if reason and reason != phase else "")


def _style(status: Object) -> str:
    return _STYLES.get(status.get("phase", ""), "yellow")


def _ending_notes(status: Object) -> Iterator[str]:
    if status.get("error"):
        yield f"Cause: {status['error']}"
    if status.get("gate", {}).get("changes") == [] and not status["gate"].get("baseline"):
        yield "There was no baseline to compare with, so this run starts the series"


def _real(value: Any) -> Any:
    """The apiserver turns 20.0 into 20."""
    return float(value) if isinstance(value, int) else value


def _percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:+.1%}"


def _changes(status: Object) -> Table:
    gate = status.get("gate", {})
    return Table(
        ["Metric", "Baseline", "Current", "Change", "Interval", "Verdict"],
        [_change_row(change) for change in gate.get("changes", ())],
        f"Against the baseline {gate.get('baseline', '')}",
    )


def _change_row(change: Object) -> list[Any]:
    baseline, current, fraction, low, high, verdict = map(change.get, _CHANGE_FIELDS)
    interval = "" if low is None or high is None else f"{_percent(low)} to {_percent(high)}"
    metric = " ".join(filter(None, map(change.get, ("variation", "metricTag", "stat"))))
    return [metric, _real(baseline), _real(current), _percent(fraction), interval, verdict]


def _estimate(variation: Object, tag: str, stat: str) -> Object:
    return dict(variation["metrics"].get(tag, {}).get(stat, {}))


def _interval(estimate: Object) -> str:
    mean = cell_text(_real(estimate.get("mean")))
    return (
        f"{mean} ±{cell_text(float(estimate['ciHigh'] - estimate['mean']))}" if "ciHigh" in estimate else mean
    )


def _values(variation: Object) -> str:
    return ", ".join(
        f"{path.rpartition('.')[2]}={value}" for path, value in variation.get("values", {}).items()
    )


def _label(variation: Object) -> str:
    """A search numbers its probes, which says nothing of where they were."""
    label = str(variation["label"])
    return f"{label} ({_values(variation)})" if "search_iter_" in label else label

"""A run's figures once the engine has ended: ours from its records, and its own where only it has them."""

import json
from dataclasses import replace
from pathlib import Path

from aiperf_runner.engine.output import Summary
from aiperf_runner.measure.compute import HEADLINE, measure, stretches, whole_spans
from aiperf_runner.measure.figures import Figures, Metric, rounded
from aiperf_runner.measure.requests import RequestTable
from aiperf_runner.plan import STRETCHES_FILE, Plan


def whole_figures(plan: Plan, table: RequestTable, summary: Summary) -> Figures:
    spans = whole_spans(table)
    ours = measure(table, spans, plan.metrics)
    totals = {
        "benchmark_duration": Metric("sec", {"avg": rounded(sum(span.end - span.start for span in spans))}),
        "request_count": Metric("requests", {"avg": ours.succeeded}),
    }
    metrics = {**summary.metrics(plan.metrics), **totals, **ours.metrics}
    return replace(ours, metrics=metrics).only([*plan.metrics, *HEADLINE])


def write_stretches(plan: Plan, table: RequestTable, folder: Path) -> None:
    """Any run may become a baseline, also one that keeps no records."""
    windows = {"whole": whole_spans(table)}
    found = {
        name: [each.to_json() for each in stretches(table, spans, plan.metrics)]
        for name, spans in windows.items()
    }
    (folder / STRETCHES_FILE).write_text(json.dumps(found))

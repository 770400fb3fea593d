"""The samples that a gate tests: a sweep's trials, or the consecutive stretches of a single job."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from aiperf_operator.analysis.judge import doubt_about
from aiperf_operator.analysis.requests import record_reader
from aiperf_operator.api.baseline import Measurement, Window
from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.findings import Flaw
from aiperf_operator.model.run import Run
from aiperf_runner.measure.compute import metrics_to_keep, stretches, whole_spans
from aiperf_runner.measure.figures import Figure, Figures, Json, rounded
from aiperf_runner.measure.requests import RequestTable

MAX_ROWS = 40_000
GATED_STATS = ("avg", "p50", "p90", "p95", "p99")

Samples = dict[str, list[float]]  # by TAG.STAT


def measurement(name: str, spec: Json, runs: Sequence[Run], samples: dict[str, Samples]) -> Measurement:
    return Measurement(
        name=name,
        spec={field: value for field, value in redact_spec(spec).items() if field != "thresholds"},
        window="steady" if any(run.steady and run.steady.judged for run in runs) else "whole",
        findings=sorted({each.reason for run in runs for each in run.findings}),
        server=next((run.server for run in reversed(runs) if run.server), None),
        samples=samples,
    )


def seen_through(window: Window | None, run: Run) -> Run:
    """The run as if it had been judged on that window. With None, on the one that it was."""
    if window is None:
        return run
    findings = (each for each in run.findings if window == "steady" or each.reason != Flaw.NOT_SETTLED)
    return replace(
        run, steady=run.steady and replace(run.steady, judged=window == "steady"), findings=tuple(findings)
    )


def every_figure(runs: Iterable[Run]) -> list[Figure]:
    metrics = (each for run in runs for each in run.summary.metrics.items())
    figures = (Figure(tag, stat) for tag, metric in metrics for stat in GATED_STATS if stat in metric.stats)
    return list(dict.fromkeys([*figures, Figure("request_error_rate")]))


def sweep_measurement(
    name: str, sweep: Sweep, figures: Sequence[Figure], window: Window | None
) -> Measurement:
    """With no `figures`, of them all."""
    trials = [
        (variation.label, seen_through(window, run))
        for variation in sweep.variations
        for run in sweep.trials[variation.index]
        if run.passed
    ]
    runs = [run for _, run in trials]
    samples: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for figure in figures or every_figure(runs):
        for label, run in trials:
            if (value := _vouched_for(figure, run)) is not None:
                samples[label][str(figure)].append(value)
    return measurement(name, sweep.spec, runs, samples)


def job_samples(run: Run, parts: list[Figures], figures: Iterable[Figure]) -> Samples:
    """Scaled so that their mean is the run's own figure. What the stretches do not show stays one sample."""
    found = {}
    for figure in figures:
        if (whole := _vouched_for(figure, run)) is not None:
            values = [value for each in parts if (value := each.value(*figure)) is not None]
            mean = statistics.fmean(values) if parts and len(values) == len(parts) else 0
            found[str(figure)] = [rounded(value * whole / mean) for value in values] if mean else [whole]
    return found


def _vouched_for(figure: Figure, run: Run) -> float | None:
    return None if doubt_about(figure, run) else run.value(*figure)


class StretchesOfRecords:
    """For a run of format 1, whose pod stored none. Of a long one it keeps an even sample."""

    def __init__(self, run: Run) -> None:
        self._wanted = list(run.summary.metrics)
        self._reader = record_reader(kept := metrics_to_keep(self._wanted))
        self._table = RequestTable(kept)
        self._stride, self._seen = run.summary.total // MAX_ROWS + 1, 0

    def feed(self, chunk: bytes) -> None:
        for request in self._reader.feed(chunk):
            self._seen += request.measured
            if request.measured and self._seen % self._stride == 0:
                self._table.add(request)

    def finish(self) -> list[Figures]:
        return stretches(self._table, whole_spans(self._table), self._wanted)

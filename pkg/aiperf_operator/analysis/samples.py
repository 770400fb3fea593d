"""The samples that a gate tests: a sweep's trials, or the consecutive stretches of a single job."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable

from aiperf_operator.analysis.judge import doubt_about
from aiperf_operator.analysis.requests import record_reader
from aiperf_operator.api.baseline import Measurement
from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.api.metrics import figure, samples_needed
from aiperf_operator.model.run import Run
from aiperf_runner.measure.compute import metrics_to_keep, stretches, whole_spans
from aiperf_runner.measure.figures import Figure, Figures, Json, rounded
from aiperf_runner.measure.requests import RequestTable

MAX_ROWS = 40_000


def measurement(
    name: str, spec: Json, findings: list[str], samples: dict[str, dict[str, list[float]]]
) -> Measurement:
    comparable = {field: value for field, value in redact_spec(spec).items() if field != "thresholds"}
    return Measurement(name=name, spec=comparable, findings=findings, samples=samples)


def sweep_measurement(name: str, spec: Json, aggregate: Json, figures: list[str]) -> Measurement:
    """`figures` are TAG.STAT."""
    labels = {variation["index"]: variation["label"] for variation in aggregate["variations"]}
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    findings = set()
    for run in aggregate["runs"]:
        if run["phase"] == "Completed" and not run.get("partial"):
            findings |= {each["reason"] for each in run["validity"]}
            for wanted in figures:
                if (value := _shown(run["summary"], *wanted.rsplit(".", 1))) is not None:
                    samples[labels[run["index"]]][wanted].append(value)
    return measurement(name, spec, sorted(findings), samples)


def _shown(summary: Json, tag: str, stat: str) -> float | None:
    """The figure, unless the run had too few requests to show it."""
    enough = summary.get("total_requests", math.inf) >= samples_needed(stat)
    return figure(summary, tag, stat) if enough else None


def job_samples(run: Run, parts: list[Figures], figures: Iterable[Figure]) -> dict[str, list[float]]:
    """Scaled so that their mean is the run's own figure. What the stretches do not show stays one sample."""
    found = {}
    for wanted in figures:
        if (whole := run.value(*wanted)) is not None and not doubt_about(wanted, run):
            values = [value for each in parts if (value := each.value(*wanted)) is not None]
            mean = statistics.fmean(values) if parts and len(values) == len(parts) else 0
            found[str(wanted)] = [rounded(value * whole / mean) for value in values] if mean else [whole]
    return found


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

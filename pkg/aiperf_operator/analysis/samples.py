"""The samples that a gate tests: a sweep's trials, or the consecutive stretches of a single job."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from aiperf_operator.api.baseline import Measurement
from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.api.metrics import figure, samples_needed

Json = dict[str, Any]

STRETCHES = 8
MIN_STRETCH_REQUESTS = 2
MAX_ROWS = 40_000
_RATES: dict[str, Callable[["_Request"], float]] = {
    "request_throughput": lambda _: 1,
    "output_token_throughput": lambda request: request.tokens,
}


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


class _Request(NamedTuple):
    start: int
    end: int
    tokens: float
    values: tuple[Any, ...]  # one for each tag


class Stretches:
    """Neighbouring requests are not independent, but long stretches of them nearly are."""

    def __init__(self, figures: list[str]) -> None:
        self._figures = [(wanted, *wanted.rsplit(".", 1)) for wanted in figures]
        self._tags = sorted({tag for _, tag, _ in self._figures} - _RATES.keys())
        self._kept: list[_Request] = []  # of a long run, every `stride`th
        self._stride = 1
        self._seen = 0

    def add(self, lines: list[bytes]) -> None:
        for record in map(orjson.loads, lines):
            about = record["metadata"]
            if "error" in record or about["benchmark_phase"] == "warmup":
                continue
            self._seen += 1
            if self._seen % self._stride == 0:
                values = {tag: metric["value"] for tag, metric in record["metrics"].items()}
                start, end = about["request_start_ns"], about["request_end_ns"]
                tokens = values.get("output_sequence_length") or 0
                self._kept.append(_Request(start, end, tokens, tuple(map(values.get, self._tags))))
            if len(self._kept) > MAX_ROWS:
                self._kept, self._stride = self._kept[1::2], self._stride * 2

    def samples(self, summary: Json) -> dict[str, list[float]]:
        """Scaled so that their mean is the summary's figure. What cannot be split stays one sample."""
        found = {}
        for wanted, tag, stat in self._figures:
            if (whole := _shown(summary, tag, stat)) is not None:
                parts = self._split(tag, stat)
                mean = statistics.fmean(parts) if parts else 0
                found[wanted] = [float(f"{part * whole / mean:.6g}") for part in parts] if mean else [whole]
        return found

    def _split(self, tag: str, stat: str) -> list[float]:
        size = len(self._kept) // STRETCHES
        if size < MIN_STRETCH_REQUESTS:
            return []
        if tag in _RATES:
            return self._work_done(_RATES[tag])
        column = self._tags.index(tag)
        values = [request.values[column] for request in self._kept]
        stretches = [
            [value for value in values[start : start + size] if isinstance(value, int | float)]
            for start in range(0, size * STRETCHES, size)
        ]
        if min(map(len, stretches)) < MIN_STRETCH_REQUESTS:
            return []
        if stat == "avg":
            return list(map(statistics.fmean, stretches))
        return [
            statistics.quantiles(each, n=100, method="inclusive")[int(stat[1:]) - 1] for each in stretches
        ]

    def _work_done(self, work: Callable[[_Request], float]) -> list[float]:
        """In equal spans of the time under full load. Each request's work is spread over its whole length.

        Requests end in waves, so counting each where it ends would make a steady server look erratic.
        """
        first, last = min(each.end for each in self._kept), max(each.start for each in self._kept)
        if last <= first:
            return []
        edges = [first + (last - first) * step // STRETCHES for step in range(STRETCHES + 1)]
        return [
            sum(
                work(each) * (min(each.end, end) - max(each.start, start)) / max(each.end - each.start, 1)
                for each in self._kept
                if each.start < end and each.end > start
            )
            / max(end - start, 1)
            for start, end in itertools.pairwise(edges)
        ]

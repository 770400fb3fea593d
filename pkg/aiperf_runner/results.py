"""A run's figures once the engine has ended: ours from its records, and its own where only it has them."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from aiperf_runner.engine.output import Summary
from aiperf_runner.measure.compute import HEADLINE, Span, measure, stretches, whole_spans
from aiperf_runner.measure.figures import Figures, Metric, Steady, rounded
from aiperf_runner.measure.requests import INPUT_TOKENS, OUTPUT_TOKENS, Ending, RequestTable
from aiperf_runner.measure.window import TOP_RATE, Load, Window, find_window, saturation
from aiperf_runner.plan import STRETCHES_FILE, Plan


class Results:
    def __init__(self, plan: Plan, table: RequestTable) -> None:
        self._plan, self._table = plan, table
        loads = {phase.name: phase.load for phase in plan.phases}
        self.windows: list[Window] = [
            find_window(table, name, loads.get(name, Load())) for name in table.phases
        ]

    def whole(self, summary: Summary) -> Figures:
        table, wanted = self._table, self._plan.metrics
        spans = whole_spans(table)
        ours = measure(table, spans, wanted, self._plan.price)
        succeeded = table.ending_as(Ending.SUCCEEDED, range(len(table)))
        totals = {
            "benchmark_duration": ("sec", sum(span.end - span.start for span in spans)),
            "request_count": ("requests", ours.succeeded),
            "total_isl": ("tokens", math.fsum(table.values(INPUT_TOKENS, succeeded))),
            "total_osl": ("tokens", math.fsum(table.values(OUTPUT_TOKENS, succeeded))),
        }
        metrics = summary.metrics([*wanted, *HEADLINE])
        metrics = {tag: each for tag, each in metrics.items() if not table.has_values_of(tag)}
        metrics |= {tag: Metric(unit, {"avg": rounded(value)}) for tag, (unit, value) in totals.items()}
        metrics |= saturation(self.windows)
        return replace(ours, metrics={**metrics, **ours.metrics}).only([*wanted, *HEADLINE, TOP_RATE])

    def steady(self) -> Steady | None:
        if not (spans := self._steady_spans()):
            return None
        origin = min(self._table.started)
        start, end = (round(at - origin, 3) for at in (spans[0].start, spans[-1].end))
        figures = measure(self._table, spans, self._plan.metrics, self._plan.price)
        return Steady(start, end, figures, self._plan.judges_steady)

    def write_stretches(self, folder: Path) -> None:
        """Any run may become a baseline, also one that keeps no records."""
        windows = {"whole": whole_spans(self._table), "steady": self._steady_spans()}
        found = {
            name: [
                each.to_json() for each in stretches(self._table, spans, self._plan.metrics, self._plan.price)
            ]
            for name, spans in windows.items()
        }
        with suppress(OSError):  # a full disk must not cost the outcome
            (folder / STRETCHES_FILE).write_text(json.dumps(found))

    def _steady_spans(self) -> list[Span]:
        """None unless every phase settled: leaving one out would leave out its load."""
        spans = [window.span for window in self.windows if window.span]
        return spans if len(spans) == len(self.windows) else []

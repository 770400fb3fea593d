"""The regression gate: `spec.thresholds.baseline` and `status.gate`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer

from aiperf_operator.api.base import Model, optional
from aiperf_operator.api.errors import Problem
from aiperf_operator.api.metrics import better, stat_problems
from aiperf_operator.api.server import ServerStatus

MAX_METRICS = 32
MIN_CHANGE, MIN_CHANGE_IN_SERIES = 0.05, 0.015

Window = Literal["steady", "whole"]
_Server = Annotated[ServerStatus, PlainSerializer(ServerStatus.to_json)]


class GatedMetric(Model):
    metric_tag: str = Field(min_length=1, description="The metric, such as time_to_first_token.")
    stat: Literal["avg", "p50", "p90", "p95", "p99"] = Field("avg", description="Which of its statistics.")
    min_change: float | None = optional(
        f"The smallest worsening that matters, as a fraction. Default: {MIN_CHANGE}, "
        f"or {MIN_CHANGE_IN_SERIES} in a series that has learnt its noise.",
        gt=0,
    )
    better: Literal["higher", "lower"] | None = optional(
        "Which way is better. Known for the engine's metrics."
    )

    @property
    def name(self) -> str:
        return f"{self.metric_tag}.{self.stat}"

    @property
    def worse_sign(self) -> int:
        """1 if more is worse, and -1 if less is."""
        return 1 if (self.better or better(self.metric_tag)) == "lower" else -1

    def problems(self) -> Iterator[Problem]:
        yield from stat_problems(self.metric_tag, self.stat)
        if not (self.better or better(self.metric_tag)):
            fix = "Check its spelling, such as time_to_first_token, or set `better`."
            yield Problem("metricTag", "it is not known which way this metric is better", fix)


class Measurement(Model):
    """What a gate compares. It is also the format of a baseline file, so later releases must read it."""

    format_version: Literal[1] = Field(1, description="Version of this format.")
    name: str = Field(description="The run, for messages.")
    spec: dict[str, Any] = Field(description="Its spec, to check that the workloads are the same.")
    window: Window = Field("whole", description="What the samples cover. A run is compared on the same.")
    findings: list[str] = Field(default_factory=list, description="Reasons of its validity findings.")
    server: _Server | None = Field(
        None, exclude_if=lambda server: server is None, description="What it measured, if that is known."
    )
    samples: dict[str, dict[str, list[float]]] = Field(
        description="By variation, then by TAG.STAT: a value for each trial of a sweep, "
        "or each stretch of a job."
    )

    def samples_of(self, variation: str, metric: GatedMetric) -> list[float]:
        return self.samples.get(variation, {}).get(metric.name, [])


class PastRun(Model):
    """An earlier run of a series, as the results service tells it to the manager."""

    name: str
    figures: dict[str, dict[str, float]]  # by variation, then by TAG.STAT
    gated: bool = True
    alarmed: bool = False
    accepted: bool = False  # as the new normal
    server: _Server | None = None


class Baseline(Model):
    metrics: list[GatedMetric] = Field(
        min_length=1, max_length=MAX_METRICS, description="What must not get worse."
    )
    run: str | None = optional(
        "Compare with the latest passing run of this name, or the run with this id.", min_length=1
    )
    labels: dict[str, str] | None = optional("Compare with the latest passing run that has these labels.")
    file: str | None = optional(
        "Compare with a file from `aiperf-operator baseline`, which `run` copies to data."
    )
    data: dict[str, Any] | None = optional("The contents of such a file.")
    run_to_run_noise: float | None = optional(
        "How much identical runs differ, as a fraction. One run cannot show it; a series learns it.",
        ge=0,
        le=1,
    )
    start_if_missing: bool = Field(False, description="With no such run, pass, and so become the baseline.")

    def problems(self) -> Iterator[Problem]:
        if sum(map(bool, (self.run, self.labels, self.file or self.data))) != 1:
            yield Problem("", "needs exactly one of run, labels and file", "Set one of them.")
        if len({metric.name for metric in self.metrics}) < len(self.metrics):
            yield Problem("metrics", "names a statistic twice", "Remove one.")


class GateChange(Model):
    variation: str | None = optional("In a sweep, the variation's label.")
    metric_tag: str | None = optional("The metric.")
    stat: str | None = optional("Its statistic.")
    baseline: float | None = optional("The baseline's value, or the series' normal.")
    current: float | None = optional("This run's value.")
    change: float | None = optional("The change, as a fraction of the baseline's value.")
    low: float | None = optional("Lower end of its 90% interval.")
    high: float | None = optional("Upper end of its 90% interval.")
    noise: float | None = optional("How much the series' runs differ, as a fraction, once that is known.")
    verdict: str | None = optional("Regression, Inconclusive or Pass.")


class GateStatus(Model):
    baseline: str | None = optional("The run compared with. Unset if this one started the series.")
    what_changed: str | None = optional("What differs from the baseline's server, and the largest effect.")
    first_bad_run: str | None = optional("In a series, the run at which the regression began.")
    cannot_tell: str | None = optional("What the gate would miss, while it does not know the noise.")
    changes: list[GateChange] | None = optional("The gated metrics, the worst first.")

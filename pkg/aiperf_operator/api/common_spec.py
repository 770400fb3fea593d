"""The spec fields that AIPerfJob and AIPerfSweep share."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from aiperf_operator.api.base import Model, Rule, optional
from aiperf_operator.api.baseline import Baseline, GatedMetric, Window
from aiperf_operator.api.cost import Cost
from aiperf_operator.api.errors import Problem
from aiperf_operator.api.metrics import default_stat, stat_problems
from aiperf_operator.api.pod_template import PodTemplate
from aiperf_operator.api.server import ServerSpec

SIGNS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}  # of an SLA limit's `op`
_QUANTITY = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$"


def _quantity(value: object) -> int | str:
    if isinstance(value, int | str) and re.fullmatch(_QUANTITY, str(value)):
        return value
    raise ValueError("must be a Kubernetes quantity, such as 2, 500m or 4Gi")


Quantity = Annotated[
    int | str,
    PlainValidator(_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY, "minimum": 0}),
]


class SLAFilter(Model):
    metric_tag: str = Field(min_length=1, description="The metric, such as time_to_first_token.")
    stat: Literal["avg", "min", "max", "p1", "p5", "p10", "p25", "p50", "p75", "p90", "p95", "p99"] = Field(
        "p95",
        description="Which statistic to compare; avg for a metric of the whole run, such as a throughput.",
    )
    op: Literal["lt", "le", "gt", "ge"] = Field(description="How the statistic must compare with threshold.")
    threshold: float = Field(description="The limit, in the metric's own unit.")

    def model_post_init(self, _: Any) -> None:
        if "stat" not in self.model_fields_set:
            self.stat = default_stat(self.metric_tag)

    def problems(self) -> Iterator[Problem]:
        return stat_problems(self.metric_tag, self.stat)


class Thresholds(Model):
    max_error_rate: float = Field(0.05, ge=0, le=1, description="Largest share of requests that may fail.")
    sla: list[SLAFilter] = Field(default_factory=list, description="Limits that the results must all meet.")
    window: Window = Field(
        "steady", description="What limits, gates and sweeps go by: the steady window, or the whole run."
    )
    baseline: Baseline | None = optional("Fail if the results are worse than an earlier run's.")

    def figures(self) -> Iterator[tuple[str, SLAFilter | GatedMetric]]:
        """Each figure that the verdict depends on, with its path."""
        for index, limit in enumerate(self.sla):
            yield f"spec.thresholds.sla[{index}]", limit
        for index, metric in enumerate(self.baseline.metrics if self.baseline else ()):
            yield f"spec.thresholds.baseline.metrics[{index}]", metric


class Resources(Model):
    requests: dict[str, Quantity] = Field(default_factory=dict, description="Requests, as in a container.")
    limits: dict[str, Quantity] = Field(default_factory=dict, description="Limits, as in a container.")


class Scheduling(Model):
    queue_name: str | None = optional("Kueue LocalQueue to wait in.")
    priority_class: str | None = optional("Kueue WorkloadPriorityClass.")


class FailurePolicy(Model):
    on_child_failure: Literal["continue", "abort"] = Field(
        "continue", description="What a sweep does when one of its jobs fails."
    )
    max_failures: int = Field(0, ge=0, description="Failed jobs at which a sweep stops; 0 is no limit.")
    retries: int = Field(0, ge=0, le=10, description="Times that a failed run may start again.")


class Convergence(Model):
    metric: str = Field(description="The metric that must settle, such as time_to_first_token.")
    stat: Literal["avg", "p50", "p90", "p95", "p99", "min", "max"] = Field(
        "avg", description="Which of the metric's statistics must settle."
    )
    mode: Literal["ci_width", "cv", "distribution"] = Field(
        "ci_width", description="The test: confidence interval width, coefficient of variation, or KS."
    )
    threshold: float | None = optional("The test's limit: 0.10 for ci_width, else 0.05.", gt=0, lt=1)
    min_runs: int = Field(2, ge=2, description="Trials to run before testing.")


class MultiRun(Model):
    num_runs: int = Field(1, ge=1, le=10, description="Trials of each variation; with convergence, the most.")
    cooldown_seconds: float = Field(0, ge=0, le=86400, description="Pause between trials.")
    confidence_level: float = Field(0.95, gt=0, lt=1, description="Level of the confidence intervals.")
    set_consistent_seed: bool = Field(True, description="Use seed 42 in a sweep that has no randomSeed.")
    vary_seed_per_trial: bool = Field(False, description="Give each trial a seed of its own.")
    disable_warmup_after_first: bool = Field(True, description="Skip warmup phases after the first trial.")
    convergence: Convergence | None = optional("Stop a variation's trials once a metric has settled.")

    rules = (
        Rule(
            "!has(self.convergence) || !has(self.convergence.minRuns) || !has(self.numRuns)"
            " || self.convergence.minRuns <= self.numRuns",
            "multiRun.convergence.minRuns must be <= multiRun.numRuns; either lower minRuns or raise numRuns",
            lambda m: (
                not isinstance(m.get("convergence"), dict)
                or m["convergence"].get("minRuns") is None
                or "numRuns" not in m
                or float(m["convergence"]["minRuns"]) <= float(m["numRuns"])
            ),
        ),
    )


class CommonSpec(Model):
    # Every field that a kind does not list here is immutable.
    mutable: ClassVar[frozenset[str]]

    # Kept as written; `resolve_job` gives the typed view, from which the CRD's schema comes too.
    benchmark: dict[str, Any] = Field(
        description="What to measure, in AIPerf's config format. Unlisted keys reach the engine too."
    )
    image: str | None = optional("Image that holds AIPerf. The operator's default when unset.", min_length=1)
    image_pull_policy: Literal["Always", "Never", "IfNotPresent"] | None = optional("When to pull the image.")
    resource_mode: Literal["burstable", "guaranteed", "none"] = Field(
        "burstable", description="Give pods resource requests, requests and limits, or neither."
    )
    resources: Resources | None = optional("CPU and memory of a pod, in place of the operator's estimate.")
    connections_per_worker: int = Field(100, ge=1, description="Concurrency that one worker carries.")
    timeout_seconds: float = Field(0, ge=0, description="Seconds that a run may take; 0 is no limit.")
    endpoint_ready_timeout_seconds: float = Field(
        600, gt=0, description="Seconds that the pod waits for the endpoint to answer."
    )
    stall_timeout_seconds: float | None = optional(
        "Seconds without progress that fail a run; 0 is off.", ge=0
    )
    skip_endpoint_check: bool = Field(False, description="Start without waiting for the endpoint.")
    thresholds: Thresholds = Field(default_factory=Thresholds, description="What a run must meet to pass.")
    server: ServerSpec | None = optional("Where the server's pods are, and whether to wait for its rollout.")
    cost: Cost | None = optional("What the server costs an hour.")
    cancel: bool = Field(False, description="Set to true to stop, keeping what was measured.")
    results_ttl_days: int | None = optional("Days to keep stored results.", ge=1, le=365)
    keep_failed_pods: bool = Field(False, description="Keep a failed run's pods for inspection.")
    pod_template: PodTemplate = Field(default_factory=PodTemplate, description="Additions to the pods.")
    scheduling: Scheduling = Field(default_factory=Scheduling, description="Queueing with Kueue.")
    failure_policy: FailurePolicy = Field(
        default_factory=FailurePolicy, description="What follows a failure."
    )
    schema_version: Literal["2.0"] = Field("2.0", description="Version of AIPerf's config format.")
    sweep: dict[str, Any] | None = optional(
        "The variations to run. Required in an AIPerfSweep, and only there."
    )
    multi_run: MultiRun = Field(default_factory=MultiRun, description="Repeated trials, in an AIPerfSweep.")
    plot: dict[str, Any] | None = optional("Plots for the engine to draw after the run.")
    variables: dict[str, Any] = Field(default_factory=dict, description="Values for {{ name }} in benchmark.")
    random_seed: int | None = optional("Seed of prompts and arrival times.", ge=0)
    no_sweep_table: bool = Field(False, description="A console setting of AIPerf's; it has no effect here.")

    @classmethod
    def immutable(cls) -> list[str]:
        keys = (field.alias or name for name, field in cls.model_fields.items())
        return [key for key in keys if key not in cls.mutable]

    def problems(self) -> Iterator[Problem]:
        if self.image is not None and not self.image.strip():
            yield Problem("image", "must not be blank", "Name an image, or remove it to use the default.")
        elif self.image is not None and self.image.split() != [self.image]:
            yield Problem("image", "must not contain whitespace", "Remove it.")

"""The spec of an AIPerfSweep. Its `sweep` block is free-form at admission; see `sweep_block`."""

from collections.abc import Iterator

from pydantic import Field

from aiperf_operator.api.base import Model, Rule, optional
from aiperf_operator.api.common_spec import CommonSpec, MultiRun
from aiperf_operator.api.errors import Problem
from aiperf_operator.api.tuning import TunedServerSpec


class ChildMetadata(Model):
    labels: dict[str, str] = Field(default_factory=dict, description="Labels; the operator's own win.")
    annotations: dict[str, str] = Field(
        default_factory=dict, description="Annotations; the operator's own win."
    )


class AIPerfSweepSpec(CommonSpec):
    ttl_seconds_after_finished: int | None = optional(
        "Seconds after which a finished sweep and its jobs are deleted. Never, when unset.", ge=0
    )
    server: TunedServerSpec | None = optional("Where the server's pods are, or a workload to copy and tune.")
    child_metadata: ChildMetadata = Field(default_factory=ChildMetadata, description="Put on each child job.")
    parallelism: int = Field(
        1, ge=1, le=64, description="Jobs to run at once. Jobs that share a server still take turns."
    )

    mutable = frozenset({"cancel", "ttlSecondsAfterFinished"})
    rules = (
        Rule(
            "has(self.sweep)",
            "AIPerfSweep.spec.sweep is required. Use kind: AIPerfJob for single benchmarks.",
            lambda spec: "sweep" in spec,
        ),
    )

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        runs = self.multi_run
        if runs.convergence and runs.convergence.min_runs > runs.num_runs:  # CEL sees no defaults
            yield Problem("multiRun", MultiRun.rules[0].message)

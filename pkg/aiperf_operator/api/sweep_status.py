"""The status of an AIPerfSweep."""

from typing import Any, Literal

from pydantic import Field

from aiperf_operator.api.base import Column, StatusModel, optional
from aiperf_operator.api.baseline import GateStatus
from aiperf_operator.api.conditions import Conditions

Phase = Literal["Pending", "Running", "Aggregating", "Succeeded", "PartiallyFailed", "Failed", "Cancelled"]
TERMINAL_PHASES = ("Succeeded", "PartiallyFailed", "Failed", "Cancelled")
GAVE_UP = "FailurePolicy"  # the reason of a sweep that stopped at too many failed runs
CUT_SHORT = ("Cancelled", GAVE_UP)  # the reasons of one whose results are partial


class RunStates(StatusModel):
    pending: int = Field(0, description="Jobs that wait for a queue or a node.")
    running: int = Field(0, description="Jobs under way.")
    completed: int = Field(0, description="Jobs that ended Completed.")
    failed: int = Field(0, description="Jobs that ended Failed, or were deleted while they ran.")
    cancelled: int = Field(0, description="Jobs that ended Cancelled.")


class CurrentCell(StatusModel):
    variation_index: int | None = optional("The variation's index, from 0.")
    label: str | None = optional("The variation's label.")
    trial: int | None = optional("The trial's index, from 0.")
    converged: bool | None = optional("Whether the variation's trials have converged.")


class ChildRef(StatusModel):
    name: str | None = optional("The AIPerfJob.")
    index: int | None = optional("Its variation's index.")
    label: str | None = optional("Its variation's label.")


class ChildEvent(StatusModel):
    name: str | None = optional("The AIPerfJob.")
    phase: str | None = optional("Its phase.")


class FinishedRun(StatusModel):
    index: int | None = optional("The variation's index.")
    trial: int | None = optional("The trial's index.")
    label: str | None = optional("The variation's label.")
    values: str | None = optional("The variation's values, as JSON.")
    phase: str | None = optional("How the job ended.")
    reason: str | None = optional("Why, in one word.")
    partial: bool | None = optional("Whether the figures cover only part of the run.")
    attempts: int | None = optional("Times that the job started, if more than one.")
    child_name: str | None = optional("The AIPerfJob.")
    started_at: str | None = optional("When the job started.")
    completed_at: str | None = optional("When the job ended.")
    metrics: dict[str, Any] | None = optional("Headline figures, as {metric: {stat: value}}.")


class RunsTruncated(StatusModel):
    total: int | None = optional("Finished runs.")
    included: int | None = optional("How many of them status.runs lists.")


class Aggregation(StatusModel):
    phase: Literal["Running", "Complete"] | None = optional("Whether the aggregate is final.")
    completed_at: str | None = optional("When it became final.")
    error: str | None = optional("Why it is not in the results service yet.")


class AggregateRef(StatusModel):
    api_path: str | None = optional("Path of the whole aggregate in the results service.")


class AIPerfSweepStatus(StatusModel):
    phase: Phase | None = optional("Where the sweep is in its life.")
    reason: str | None = optional("Why the sweep ended as it did, in one word.")
    error: str | None = optional("Why the sweep, or the first of its runs, failed.")
    conditions: Conditions = Field(
        default_factory=list, description="ConfigValid, Blocked, Cancelling, Complete and Failed."
    )
    notes: list[str] | None = optional("What to know about the spec, such as the sampler that a search uses.")
    observed_generation: int | None = optional("The generation of the spec that this status describes.")
    spec_hash: str | None = optional("Hash of the spec's immutable fields.")
    run_epoch: int | None = optional("Tells apart the sweeps that have had this name.")
    started_at: str | None = optional("When the first run was started.")
    completed_at: str | None = optional("When the sweep ended.")
    completion_time: str | None = optional("The same as completedAt; the TTL counts from it.")
    total_variations: int | None = optional("Variations. While a search runs, the most that it may try.")
    skipped_variations: int | None = optional("Variations that earlyStop ruled out.")
    max_total_runs: int | None = optional("The most runs that the sweep may make.")
    completed_runs: int | None = optional(
        "Runs that succeeded. In a search, also those that missed a threshold."
    )
    failed_runs: int | None = optional("Runs that count against failurePolicy.")
    run_states: RunStates | None = optional("The sweep's jobs by phase.")
    current_cell: CurrentCell | None = optional("The run that was started last.")
    current_child_ref: ChildRef | None = optional("Its job, while that runs.")
    last_child_event: ChildEvent | None = optional("The latest job's phase.")
    runs: list[FinishedRun] | None = optional("The latest finished runs.")
    runs_truncated: RunsTruncated | None = optional("Set when there are more runs than are listed.")
    aggregate: dict[str, Any] | None = optional(
        "The best point, the Pareto front, each search's answer, and the latest variations' means."
    )
    aggregation: Aggregation | None = optional("The state of the aggregate.")
    aggregate_ref: AggregateRef | None = optional("Where the whole aggregate is.")
    results_available: bool | None = optional("Whether the results service holds the final aggregate.")
    gate: GateStatus | None = optional("How the sweep compares with thresholds.baseline.")


COLUMNS = (
    Column("Phase", "string", ".status.phase"),
    Column("Completed", "integer", ".status.completedRuns"),
    Column("Total", "integer", ".status.maxTotalRuns"),
    Column("Failed", "integer", ".status.failedRuns"),
    Column("Current", "string", ".status.currentCell.label"),
    Column("Best", "string", ".status.aggregate.best.label", priority=1),
    Column("Age", "date", ".metadata.creationTimestamp"),
)

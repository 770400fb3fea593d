"""The status of an AIPerfJob."""

from typing import Any, Literal

from pydantic import Field

from aiperf_operator.api.base import Column, StatusModel, optional
from aiperf_operator.api.baseline import GateStatus
from aiperf_operator.api.bottleneck import BottleneckStatus
from aiperf_operator.api.conditions import Condition, Conditions
from aiperf_operator.api.server import ServerStatus

TERMINAL_PHASES = ("Completed", "Failed", "Cancelled")


class Workload(StatusModel):
    kind: str = Field(description="Job or JobSet.")
    name: str = Field(description="Its name.")
    uid: str = Field(description="Its UID. No pod sends load before this is recorded.")
    worker_pods: int = Field(description="Pods besides the leader; 0 when one pod does everything.")
    workers_per_pod: int = Field(description="Worker processes in each.")


class Attempt(StatusModel):
    pod_name: str | None = optional("The leader pod.")
    pod_uid: str = Field(description="Its UID, which is the id of the attempt's stored run.", alias="podUID")
    start_time: str | None = optional("When the pod was created.")
    end_time: str | None = optional("When the attempt ended.")
    reason: str | None = optional("Why it ended.")


class Stop(StatusModel):
    reason: str = Field(description="Cancelled, TimedOut, or what befell a worker pod.")
    message: str = Field(description="Why, in a sentence.")
    time: str = Field(description="When the stop began.")


class StartupIssue(StatusModel):
    reason: str | None = optional("What is in the way, in one word.")
    message: str | None = optional("The cause, and what to do.")
    category: str | None = optional("Such as ImagePull, ContainerConfig or SchedulingDelay.")
    pod_name: str | None = optional("The pod that is blocked.")
    first_observed_time: str | None = optional("When it was first seen.")
    terminal_after_threshold: bool | None = optional("Whether it fails the job if it lasts.")


class Workers(StatusModel):
    ready: int | None = optional("Worker processes whose pod is running.")
    total: int | None = optional("Worker processes in all.")
    ready_pods: int | None = optional("Pods with workers that are running.")
    total_pods: int | None = optional("Pods with workers in all.")


class Finding(StatusModel):
    reason: str | None = optional("What could mislead, in one word.")
    message: str | None = optional("What was seen, and what to change.")


class Results(StatusModel):
    run_id: str | None = optional("The stored run: the UID of its leader pod.")
    committed: bool | None = optional("Whether the pod finished its upload. If not, what arrived is kept.")
    files: int | None = optional("Number of files.")
    size: int | None = optional("Their size in bytes.", alias="bytes")
    expires_at: str | None = optional("When the run is deleted.")
    outcome: str | None = optional("The runner's report, until the verdict is in.")


class PhaseProgress(StatusModel):
    phase_name: str | None = optional("The phase.")
    requests_completed: int | None = optional("Requests that have ended.")
    requests_errors: int | None = optional("Those of them that failed.")
    requests_total: int | None = optional("Requests asked for.")
    requests_progress_percent: float | None = optional("Ended requests, as a percentage of those asked for.")


class AIPerfJobStatus(StatusModel):
    phase: (
        Literal["Pending", "Queued", "Initializing", "Running", "Completed", "Failed", "Cancelled"] | None
    ) = optional("Where the job is in its life. Completed, Failed and Cancelled never change.")
    reason: str | None = optional("Why the job ended, in one word.")
    error: str | None = optional("Why the job failed, and what to do.")
    conditions: Conditions = optional("The job's conditions.")
    observed_generation: int | None = optional("The generation of the spec that this status describes.")
    spec_hash: str | None = optional("Hash of the immutable fields when the job was first seen.")
    summary: dict[str, Any] | None = optional(
        "The figures: {metric: {unit, avg, p50, ...}}, total_requests, "
        "failed_requests and error_rate (0 to 1)."
    )
    steady: dict[str, Any] | None = optional(
        "The steady window: startSeconds, endSeconds, and its figures as in summary. Limits are judged on it."
    )
    partial: bool | None = optional("Whether the summary covers only a part of the asked load.")
    validity: list[Finding] | None = optional(
        "What could make the figures mislead. Empty if nothing was found."
    )
    gate: GateStatus | None = optional("How the run compares with thresholds.baseline.")
    server: ServerStatus | None = optional("What was behind the URL.")
    bottleneck: BottleneckStatus | None = optional("What limited the server, and the setting to try.")

    job_id: str | None = optional("The job's name.")
    run_epoch: int | None = optional("Tells apart jobs that had the same name.")
    job_set_name: str | None = optional("Name of the workload, under NVIDIA's name for the field.")
    workload: Workload | None = optional("The Job or JobSet that runs the benchmark.")
    endpoints: list[str] | None = optional("The servers under test, as host:port/path.")
    shared_with: list[str] | None = optional(
        "UIDs of other jobs whose load reached one of them during this run."
    )
    start_time: str | None = optional("When the workload was created.")
    admission_time: str | None = optional(
        "When the present attempt was allowed to run; timeoutSeconds counts from here."
    )
    completion_time: str | None = optional("When the job ended.")
    attempts: list[Attempt] | None = optional(
        "Each time that the run began. More than one only after a preemption or a retry."
    )
    retries: int | None = optional("How many of failurePolicy.retries are spent.")
    stop: Stop | None = optional("Set when the operator stops the run.")
    startup_issue: StartupIssue | None = optional("What keeps the run from starting.")
    workers: Workers | None = optional("Readiness of the workers.")

    # The results service writes these.
    current_phase: str | None = optional("The benchmark phase that is running.")
    sub_phase: str | None = optional("What the pod is doing, such as waiting_for_endpoint or profiling.")
    waiting_for: str | None = optional("Why the endpoint does not count as ready yet.")
    upload_error: str | None = optional("Why the records are not reaching the store. The pod keeps trying.")
    requests_completed: int | None = optional("Measured requests that have ended.")
    requests_total: int | None = optional("Measured requests asked for, if the phases give a count.")
    requests_per_second: float | None = optional("Successful requests a second.")
    live_summary: dict[str, Any] | None = optional("Like summary, while the run lasts.")
    phases: dict[str, PhaseProgress] | None = optional("Progress of each benchmark phase.")
    results: Results | None = optional("The latest stored run.")
    results_path: str | None = optional("Its path in the results service.")

    @property
    def open_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].end_time is None else None

    def condition(self, type_: str) -> Condition | None:
        return next((each for each in self.conditions or () if each.type == type_), None)

    def holds(self, type_: str) -> bool:
        return (found := self.condition(type_)) is not None and found.status == "True"

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


def _figure(name: str, path: str, description: str, priority: int = 0) -> Column:
    return Column(name, "number", f".status['summary','liveSummary'].{path}", description, priority)


COLUMNS = (
    Column("Phase", "string", ".status.phase"),
    Column("Stage", "string", ".status.currentPhase"),
    Column("Done", "integer", ".status.requestsCompleted"),
    Column("Total", "integer", ".status.requestsTotal"),
    Column("QPS", "number", ".status.requestsPerSecond"),
    _figure("TPS", "output_token_throughput.avg", "Output tokens a second."),
    _figure("TTFT", "time_to_first_token.p50", "Median time to first token, in ms."),
    _figure("ITL", "inter_token_latency.p50", "Median inter-token latency, in ms."),
    _figure("E2E", "request_latency.p50", "Median request latency, in ms."),
    Column("Validity", "string", '.status.conditions[?(@.type=="Valid")].reason'),
    Column("Reason", "string", ".status.reason", priority=1),
    _figure("TTFT_P99", "time_to_first_token.p99", "In ms.", priority=1),
    _figure("ITL_P99", "inter_token_latency.p99", "In ms.", priority=1),
    _figure("E2E_P99", "request_latency.p99", "In ms.", priority=1),
    _figure("TTFT_AVG", "time_to_first_token.avg", "In ms.", priority=1),
    _figure("ITL_AVG", "inter_token_latency.avg", "In ms.", priority=1),
    Column("Age", "date", ".metadata.creationTimestamp"),
)

"""One run of a job, wherever it was read from: a status, a ledger, the store or a folder."""

from dataclasses import dataclass, field

from aiperf_operator.model.bottleneck import Bottleneck, bottleneck_from_json
from aiperf_operator.model.findings import Finding, findings_from_json
from aiperf_operator.model.server import Server, server_from_json
from aiperf_runner.measure import compute
from aiperf_runner.measure.figures import Figure, Figures, Json, Steady

# The reasons of a job that was measured to its end and then missed a threshold.
ERROR_RATE_EXCEEDED, SLA_VIOLATED = "ErrorRateExceeded", "SLAViolated"
# The percentage of prompt tokens that the server took from its cache.
CACHE_SHARE = Figure(compute.CACHE_SHARE)


@dataclass(frozen=True)
class Run:
    name: str = ""
    phase: str = "Running"
    namespace: str = ""
    run_id: str = ""
    reason: str = ""
    message: str = ""
    partial: bool = False
    summary: Figures = field(default_factory=Figures)  # of the whole run
    steady: Steady | None = None
    findings: tuple[Finding, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    started_at: float | None = None
    spec: Json = field(default_factory=dict)  # empty if it is not known
    engine_version: str = ""
    image: str = ""
    image_digest: str = ""
    by_operator: bool = True  # false for what a bare `aiperf profile` left, whose prompts nobody made unique
    server: Server | None = None
    bottleneck: Bottleneck | None = None

    @staticmethod
    def from_status(status: Json, name: str = "") -> "Run":
        """Of an AIPerfJob. While it runs, the summary is the live one."""
        return Run(
            name,
            status.get("phase", "Pending"),
            reason=status.get("reason", ""),
            message=status.get("error", ""),
            partial=status.get("partial", False),
            summary=Figures.from_json(status.get("summary") or status.get("liveSummary") or {}),
            steady=Steady.from_json(status.get("steady")),
            findings=findings_from_json(status.get("validity", ())),
            server=server_from_json(status.get("server")),
            bottleneck=bottleneck_from_json(status.get("bottleneck")),
        )

    @property
    def whole(self) -> bool:
        """Whether all the load was measured, be the verdict what it may."""
        return bool(self.summary) and not self.partial

    @property
    def passed(self) -> bool:
        """Only these runs enter a sweep's means."""
        return self.phase == "Completed" and not self.partial

    @property
    def missed_threshold(self) -> bool:
        return self.phase == "Failed" and self.reason in (ERROR_RATE_EXCEEDED, SLA_VIOLATED)

    def figures_of(self, metric: str) -> Figures:
        """The steady window's, unless the metric is a total or is known only for the whole run."""
        steady = self.steady
        return (
            steady.figures if steady and steady.judged and metric in steady.figures.metrics else self.summary
        )

    def value(self, metric: str, stat: str = "avg") -> float | None:
        """The figure that limits, gates, searches and aggregates use."""
        return self.figures_of(metric).value(metric, stat)

    def finding(self, reason: str) -> Finding | None:
        return next((each for each in self.findings if each.reason == reason), None)

"""From the runner's outcome to how the job ends."""

from collections.abc import Iterable
from dataclasses import replace

from aiperf_operator.analysis.bottleneck import find_bottleneck
from aiperf_operator.analysis.findings import findings
from aiperf_operator.analysis.judge import judge_run
from aiperf_operator.analysis.load_findings import load_findings
from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.controllers.job.status import Ending
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.limit import limits_of
from aiperf_operator.model.run import ERROR_RATE_EXCEEDED, SLA_VIOLATED, Run
from aiperf_operator.model.server import Server
from aiperf_runner.outcome import Outcome, Reason


def measured_run(
    outcome: Outcome, thresholds: Thresholds, known: Iterable[Finding] = (), server: Server | None = None
) -> Run:
    """`known` are the findings that the operator made itself while the run lasted."""
    run = Run(
        summary=outcome.summary,
        steady=outcome.steady,
        partial=outcome.reason != Reason.FINISHED,
        server=server,
    )
    by_reason: dict[str, Finding] = {}
    seen = outcome.activity
    for finding in (*known, *findings(run, outcome.symptoms, thresholds), *load_findings(run, seen)):
        by_reason.setdefault(finding.reason, finding)  # of a restart, Kubernetes knows more than the pod
    bottleneck = find_bottleneck(run, seen) if seen else None
    return replace(run, findings=tuple(by_reason.values()), bottleneck=bottleneck)


def verdict(run: Run, outcome: Outcome, thresholds: Thresholds) -> Ending:
    """Of a run that was measured whole."""
    summary = run.summary
    if summary.error_rate > thresholds.max_error_rate or summary.error_rate == 1:
        return Ending(
            ERROR_RATE_EXCEEDED,
            f"{summary.failed} of {summary.counted} requests failed ({summary.error_rate:.1%}), "
            f"and thresholds.maxErrorRate allows {thresholds.max_error_rate:.1%}; "
            f"the commonest error was {outcome.commonest_error}",
        )
    if not summary:
        return Ending(
            "NothingMeasured", "no request ended within the measured phases; give them a longer duration"
        )
    sla = judge_run(limits_of(thresholds.sla), run)
    if sla.missed:
        return Ending(SLA_VIOLATED, "; ".join(sla.reasons))
    if not sla.met:
        return Ending("Inconclusive", f"the SLA cannot be judged: {'; '.join(sla.reasons)}")
    if outcome.storage_error:
        cause = "the run passed and its summary is in status, but its files were not all stored"
        return Ending(Reason.RESULTS_UNAVAILABLE.value, f"{cause}: {outcome.storage_error}")
    return Ending("Completed", f"{summary.succeeded} of {summary.counted} requests succeeded", "Completed")

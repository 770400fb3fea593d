"""A run on the batching model in virtual time, measured and judged by the product's own code."""

from collections.abc import Iterable
from dataclasses import replace

from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.controllers.job.status import Ending as JobEnding
from aiperf_operator.controllers.job.verdict import measured_run, verdict
from aiperf_operator.model.aggregate import outcome_json
from aiperf_runner.measure.compute import measure, metrics_to_keep, whole_spans
from aiperf_runner.measure.convoy import convoy_period
from aiperf_runner.measure.figures import Json, Metric, Steady
from aiperf_runner.measure.requests import (
    INPUT_TOKENS,
    ITL,
    LATENCY,
    OUTPUT_TOKENS,
    TTFT,
    Ending,
    Request,
    RequestTable,
)
from aiperf_runner.measure.symptoms import Symptoms
from aiperf_runner.measure.window import Load, Pacing, find_window, saturation
from aiperf_runner.outcome import Outcome, Reason
from hack.mock_server import scheduler, virtual
from hack.mock_server.drawn import Drawn
from hack.mock_server.virtual import Run, Users


def table_of(run: Iterable[scheduler.Request], seconds: float | None = None) -> RequestTable:
    """With `seconds`, what is open at that time is cut off, as by a duration with no grace period."""
    table = RequestTable(metrics_to_keep([]))
    for each in run:
        values = {OUTPUT_TOKENS: each.output_tokens, TTFT: 1000 * (each.first_token - each.sent)}
        values[INPUT_TOKENS] = each.input_tokens
        values[LATENCY] = 1000 * (each.ended - each.sent)
        if each.output_tokens > 1:
            values[ITL] = (values[LATENCY] - values[TTFT]) / (each.output_tokens - 1)
        ending, ended = Ending.SUCCEEDED, each.ended
        if seconds and each.ended > seconds:
            ending, ended = Ending.UNFINISHED, seconds
            values = {TTFT: values[TTFT]} if each.first_token < seconds else {}
        table.add(Request("load", True, ending, each.sent, each.sent, ended, values, conversation=""))
    return table


def outcome_of(table: RequestTable, load: virtual.Load) -> Outcome:
    shape = (
        Load(Pacing.USERS, load.count, load.ramp_seconds) if isinstance(load, Users) else Load(Pacing.RATE)
    )
    window = find_window(table, "load", shape)
    span, summary = window.span, measure(table, whole_spans(table))
    duration = {"benchmark_duration": Metric("sec", {"avg": max(table.ended)})}
    summary = replace(summary, metrics={**summary.metrics, **duration, **saturation([window])})
    if span:
        return Outcome(
            Reason.FINISHED,
            symptoms=Symptoms(convoy_seconds=convoy_period(table, span) if window.has_users else 0),
            summary=summary,
            steady=Steady(span.start, span.end, measure(table, [span])),
        )
    seen = Symptoms(unsteady_requests=window.left_out, turn_requests=window.turn, backlog=window.backlog)
    return Outcome(Reason.FINISHED, summary=summary, symptoms=seen)


def status_of(outcome: Outcome) -> Json:
    """Of a job that has no limits of its own."""
    thresholds = Thresholds.model_validate({})
    run = measured_run(outcome, thresholds)
    ending = verdict(run, outcome, thresholds)
    return outcome_json(replace(run, phase=ending.phase, reason=ending.reason, message=ending.message))


def ending_of(drawn: Drawn, load: virtual.Load, requests: int, seed: int = 0) -> JobEnding:
    run = Run(drawn.server, drawn.workload, load, requests=requests, noise=drawn.noise, seed=seed)
    outcome = outcome_of(table_of(run), load)
    sla = [
        {"metricTag": each.latency, "stat": "p95", "op": "lt", "threshold": each.ms} for each in drawn.limits
    ]
    thresholds = Thresholds.model_validate({"sla": sla})
    return verdict(measured_run(outcome, thresholds), outcome, thresholds)

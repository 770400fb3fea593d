import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_operator.analysis.judge import judge, judge_run, judge_trials, observed
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.run import Run
from aiperf_runner.measure.compute import measure, metrics_to_keep, whole_spans
from aiperf_runner.measure.figures import ALL_STATS, Figure, Figures, Metric, Steady
from aiperf_runner.measure.requests import ITL, LATENCY, TTFT, Ending, Request, RequestTable
from aiperf_runner.outcome import Outcome

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def figures(value=100, succeeded=1000, **counts):
    metrics = {tag: Metric("ms", dict.fromkeys(ALL_STATS, value)) for tag in (TTFT, ITL, LATENCY)}
    return Figures(succeeded, metrics=metrics | {"request_throughput": Metric("", {"avg": value})}, **counts)


def run(*findings, **fields):
    found = tuple(Finding(reason, f"about {reason}") for reason in findings)
    return Run(**{"phase": "Completed", "summary": figures(), "findings": found, **fields})


@pytest.mark.parametrize("failed", [0, 7, 30, 80])
@pytest.mark.parametrize(
    ("stat", "op"), [("p50", "<"), ("p90", "<"), ("p95", "<"), ("p99", "<"), ("p5", ">")]
)
def test_failed_requests_are_the_worst_of_a_percentile(failed, stat, op):
    lengths = np.random.default_rng(failed).lognormal(4, 1, 1000 - failed)
    table = RequestTable(metrics_to_keep([]))
    for length in [*lengths, *[None] * failed]:
        ending, values = (Ending.FAILED, {}) if length is None else (Ending.SUCCEEDED, {LATENCY: length})
        table.add(Request("load", True, ending, 0, 0, 1, values))
    worst = 1e12 if op == "<" else -1e12
    expected = np.percentile([*lengths, *[worst] * failed], int(stat[1:]))
    stored = Figures.from_json(measure(table, whole_spans(table), [LATENCY]).to_json())
    found = observed(Limit(LATENCY, stat, op, 1), stored)
    assert found == (math.inf * worst if expected == worst else pytest.approx(expected, rel=0.01))


@pytest.mark.parametrize(
    ("finding", "metric", "within", "over"),
    [
        ("GeneratorOverloaded", TTFT, "cannot tell", "cannot tell"),
        ("NotSettled", TTFT, "cannot tell", "cannot tell"),
        ("NoTokenTimings", ITL, "cannot tell", "cannot tell"),
        ("NoTokenTimings", LATENCY, "met", "missed"),
        ("TokensNotStreamed", ITL, "cannot tell", "missed"),
        ("TokensNotStreamed", TTFT, "met", "missed"),
        ("PromptsTruncated", TTFT, "cannot tell", "missed"),
        ("TokenizerMismatch", ITL, "met", "missed"),
        ("QueueGrowing", ITL, "missed", "missed"),
    ],
)
def test_no_limit_passes_on_a_figure_that_a_finding_falsifies(finding, metric, within, over):
    found = [judge(Limit(metric, "p95", "<", threshold), run(finding)) for threshold in (200, 50)]
    assert [each.verdict for each in found] == [within, over]
    assert all(f"about {finding}" in each.reasons for each in found if not each.decided)


@pytest.mark.parametrize(
    ("finding", "limit"),
    [
        ("NotSettled", Limit("error_request_count", "avg", "<=", 0)),
        ("QueueGrowing", Limit("request_throughput", "avg", ">", 50)),
    ],
)
def test_a_finding_leaves_other_figures_alone(finding, limit):
    assert judge(limit, run(finding)).met


def test_limits_go_by_the_steady_window_unless_the_whole_run_is_asked_for():
    limit, steady = Limit(TTFT, "p95", "<", 50), Steady(1, 9, figures(25))
    assert judge(limit, run(steady=steady)).margin == pytest.approx(math.log(2))
    assert judge(limit, run(steady=replace(steady, judged=False))).missed


def test_errors_count_over_the_whole_run():
    errors_at_the_start = run(summary=figures(failed=3), steady=Steady(1, 9, figures()))
    assert judge(Limit("error_request_count", "avg", "<=", 0), errors_at_the_start).missed


def test_overdue_requests_keep_only_the_percentiles_that_they_reach_from_passing():
    found = [
        judge(Limit(LATENCY, stat, "<", 200), run(summary=figures(overdue=30)))
        for stat in ("p95", "p99", "avg")
    ]
    assert [each.verdict for each in found] == ["met", "cannot tell", "cannot tell"]


def test_a_miss_stands_beside_a_doubt_and_one_lucky_trial_passes_nothing():
    limits = [Limit(ITL, "p95", "<", 200), Limit(LATENCY, "p95", "<", 150)]
    slow = run("NoTokenTimings", summary=figures(160))
    assert judge_run(limits, slow).reasons == ("request_latency p95 was 160 ms, wanted < 150",)
    assert judge_trials(limits, [run(), slow]).missed
    assert judge_trials(limits, [run(), run(partial=True)]).met


@given(st.integers(0, 2**32))
def test_limits_on_sixty_metrics_are_all_judged_from_a_termination_message(seed):
    chance = random.Random(seed)

    def drawn():
        stats = ({stat: round(chance.uniform(1, 999), 3) for stat in ALL_STATS} for _ in range(60))
        return Figures(1000, metrics={f"the_metric_{n}": Metric("ms", each) for n, each in enumerate(stats)})

    sent = Outcome("Finished", summary=drawn(), steady=Steady(1, 9, drawn()))
    needed = [Figure(tag, stat) for tag in sent.summary.metrics for stat in ("p50", "p99")]
    got = Outcome.decode(sent.encode(needed=needed))
    limits = [Limit(*figure, "<", 500) for figure in needed]
    before, after = (run(summary=each.summary, steady=each.steady) for each in (sent, got))
    assert [judge(limit, after) for limit in limits] == [judge(limit, before) for limit in limits]

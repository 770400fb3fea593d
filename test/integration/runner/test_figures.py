"""Figures that mean what they say, with the real engine against a server that counts or streams oddly."""

import json

import pytest

from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.controllers.job.verdict import measured_run, verdict
from aiperf_runner.measure.figures import ALL_STATS
from test.utils.mock_server import MockTenant

pytestmark = [pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(240)]

ITL = "inter_token_latency"
STEP_MS = 20


def itl_under(threshold):
    return {"sla": [{"metricTag": ITL, "stat": "p50", "op": "lt", "threshold": threshold}]}


@pytest.fixture
def judged(runner, mock_server):
    """The run and its ending, for a server that makes a token every STEP_MS."""

    def run(fault, thresholds, **fields):
        mock = MockTenant(mock_server, ttft_ms=600, itl_ms=STEP_MS, fault=fault)
        with runner(mock.url, thresholds=thresholds, **fields) as process:
            outcome = process.outcome()
        parsed = Thresholds.model_validate(thresholds)
        measured = measured_run(outcome, parsed)
        return measured, verdict(measured, outcome, parsed)

    return run


def flaws(run):
    return {finding.reason for finding in run.findings} - {"GeneratorOverloaded"}


@pytest.mark.pre_merge
def test_the_servers_count_wins_over_a_tokenizer_that_counts_twice_as_many(judged):
    slos = {"slos": {ITL: 0.75 * STEP_MS}}
    run, ending = judged({"kind": "double_text"}, itl_under(0.75 * STEP_MS), benchmark=slos)
    assert (run.value("output_sequence_length"), flaws(run)) == (16, {"TokenizerMismatch"})
    assert run.value(ITL, "p50") == pytest.approx(STEP_MS, rel=0.2)
    assert run.value("goodput") < run.value("request_throughput") / 2
    assert ending.reason == "SLAViolated"


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("buffered", marks=pytest.mark.pre_merge),
        pytest.param("unstreamed", marks=pytest.mark.post_merge),
    ],
)
def test_an_answer_that_comes_whole_has_no_token_timings(judged, kind):
    run, ending = judged({"kind": kind}, itl_under(100))
    assert (run.value(ITL), ending.reason) == (None, "Inconclusive")
    assert "came in one piece" in run.finding("NoTokenTimings").message


@pytest.mark.post_merge
@pytest.mark.parametrize(
    ("fault", "flaw", "input_tokens", "reason"),
    [
        ({"kind": "hidden_reasoning"}, "HiddenReasoning", 64, "Completed"),
        ({"kind": "truncates_prompt", "tokens": 45}, "PromptsTruncated", 45, "Inconclusive"),
        ({"kind": "chat_template"}, "InputLengthDiffers", 94, "Completed"),
        ({"kind": "no_usage"}, None, 64, "Completed"),
        (None, None, 64, "Completed"),
    ],
)
def test_a_disagreement_with_the_servers_counts_is_named(judged, fault, flaw, input_tokens, reason):
    run, ending = judged(fault, itl_under(100))
    assert (flaws(run), ending.reason) == ({flaw} - {None}, reason)
    assert run.value("input_sequence_length") == pytest.approx(input_tokens, abs=2)
    assert run.value(ITL, "p50") == pytest.approx(STEP_MS, rel=0.2)


@pytest.mark.post_merge
def test_our_figures_are_the_engines_and_a_limit_on_each_of_its_metrics_is_judged(judged, tmp_path):
    def engines_summary():
        newest = max(tmp_path.rglob("profile_export_aiperf.json"), key=lambda path: path.stat().st_mtime)
        found = json.loads(newest.read_bytes())
        return {tag: each for tag, each in found.items() if isinstance(each, dict) and "unit" in each}

    load = {"concurrency": 8, "requests": 160}
    judged(None, {}, load={"concurrency": 2, "requests": 4})
    figures = [
        (tag, stat) for tag, each in engines_summary().items() for stat in ("avg", "p99") if stat in each
    ]
    sla = [{"metricTag": tag, "stat": stat, "op": "lt", "threshold": 1e12} for tag, stat in figures]
    run, ending = judged(None, {"sla": sla, "window": "whole"}, load=load)
    assert (len(sla) > 100, ending.reason, ending.message) == (
        True,
        "Completed",
        "160 of 160 requests succeeded",
    )
    theirs = engines_summary()  # its clock stops at the last token, and ours at the end of that answer
    for tag in ("time_to_first_token", "request_latency", "request_throughput", "output_token_throughput"):
        expected = {stat: theirs[tag][stat] for stat in ALL_STATS if stat in theirs[tag]}
        assert run.summary.metrics[tag].stats == pytest.approx(
            expected, rel=0.01 if "throughput" in tag else 1e-5
        )

"""A gate that learns from its series. The truth is known, as the nights are drawn."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiperf_operator.analysis.gate.series import Series
from aiperf_operator.analysis.gate.verdict import judge_samples
from aiperf_operator.api.baseline import Baseline, Measurement, PastRun
from hack.bench.gate import Nightly, gate_on, in_a_series

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

QUIET = [100, 101, 99, 100.5, 99.5, 101.5, 98.5, 100, 101, 99]


def judged(values, *, images=None, tag="request_latency", joins=True, accepted=None, gated=True, **metric):
    """The verdict on the last of these nights."""
    name, images = f"{tag}.avg", images or {}
    servers = [{"image": images.get(at, "v1")} for at in range(len(values))]
    past = [
        PastRun(
            name=f"night-{at}",
            figures={"": {name: value}},
            accepted=at == accepted,
            gated=gated,
            server=servers[at],
        )
        for at, value in enumerate(values[:-1])
    ]
    baseline, current = (
        Measurement(name=f"night-{at}", spec={}, samples={"": {name: [values[at]] * 8}}, server=servers[at])
        for at in (len(values) - 2, len(values) - 1)
    )
    gate = Baseline.model_validate({"run": "night", "metrics": [{"metricTag": tag, **metric}]})
    return judge_samples(baseline, Series(past, current, joins), gate)


@pytest.mark.parametrize("noise", [0.01, 0.08])
def test_few_false_alarms_and_a_step_or_a_drift_is_caught(noise):
    rates = in_a_series(noise, metrics=1, nights=25, rounds=60, seed=7)
    # The goals are 5% and 90%. Sixty series leave this much to chance; `make bench` has the rates.
    assert rates.false_alarms <= 0.07
    assert min(rates.step_caught, rates.drift_caught) >= 0.83


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param([*QUIET, 106], "Regression", id="a step"),
        pytest.param([*QUIET, *[130, 131] * 10], "Regression", id="a step that nobody accepted"),
        pytest.param([*QUIET, 130, 131, 129, 100.5], "Pass", id="fixed"),
        pytest.param([*QUIET, 150, 151, 149, 110], "Regression", id="half fixed"),
        pytest.param([*QUIET, 130, 131, 129, *QUIET, 106], "Regression", id="an old episode is no noise"),
        pytest.param([*QUIET, 400, *QUIET, 106], "Regression", id="nor is one wild night"),
        pytest.param([*QUIET, 50, 100], "Pass", id="one lucky night is no new normal"),
        pytest.param([*QUIET, 70, 71, 69, 70, 80], "Regression", id="a lasting gain is"),
        pytest.param([100] * 10 + [101], "Pass", id="sure, but too small to matter"),
    ],
)
def test_what_counts_as_normal(values, expected):
    assert judged(values).verdict == expected


def test_an_accepted_run_is_the_new_normal_and_the_noise_is_still_known():
    assert judged([*QUIET, 130, 131], accepted=10).verdict == "Pass"
    assert judged([*QUIET, 130, 141], accepted=10).verdict == "Regression"


def test_runs_with_no_gate_set_the_normal_by_passing():
    values = [*QUIET, 130, 131, 129, 130, 131]
    assert judged(values, gated=False, joins=False).verdict == "Pass"
    assert judged([*values, 140], gated=False, joins=False).verdict == "Regression"


def test_a_stated_min_change_holds():
    assert judged([*QUIET, 106], minChange=0.1).verdict == "Pass"


def test_an_alarm_names_the_first_bad_run_and_what_changed_there():
    images = {10: "v2", 11: "v2", 12: "v3"}
    judgement = judged([*QUIET, 80, 81, 80], images=images, tag="request_throughput")
    assert judgement.status.first_bad_run == "night-10"
    assert judgement.status.what_changed == "image changed; request throughput is 20% worse"
    assert judgement.status.changes[0].noise == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize(("last", "expected"), [(102, "Pass"), (112, "Inconclusive")])
def test_a_short_series_says_what_it_cannot_tell(last, expected):
    judgement = judged([100, 101, last])
    assert judgement.verdict == expected
    assert "A worsening under 22% cannot be told from noise" in judgement.message
    assert "needs 4 more of its runs" in judgement.status.cannot_tell


def test_a_step_early_in_a_series_never_passes_for_noise():
    job = Nightly(random.Random(1), 0.02, gate_on(1))
    job.night(), job.night()
    later = [job.night(0.4) for _ in range(12)]
    assert {(each.verdict, each.status.first_bad_run) for each in later} == {("Regression", "night-2")}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.01, 1e6), min_size=1, max_size=40), st.floats(0.01, 1))
def test_a_run_that_is_the_best_so_far_passes(values, share):
    assert judged([*values, min(values) * share]).verdict == "Pass"

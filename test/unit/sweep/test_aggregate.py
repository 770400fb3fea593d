import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from aiperf_operator.analysis.judge import judge, observed
from aiperf_operator.analysis.stats import estimate
from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.api.sweep_status import AIPerfSweepStatus
from aiperf_operator.controllers.job.verdict import measured_run, verdict
from aiperf_operator.controllers.sweep.decide import ending_of
from aiperf_operator.controllers.sweep.state import Ended
from aiperf_operator.controllers.sweep.status import status_in
from aiperf_operator.model.aggregate import Aggregate, Sweep
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.run import Run
from aiperf_operator.sweep.export import export_files
from aiperf_operator.sweep.front import Front, dominates
from aiperf_operator.sweep.plan import resolve_sweep
from aiperf_operator.sweep.variation import VariationState
from aiperf_runner.measure.figures import Figure, Figures, Metric
from hack.bench.simulation import simulate
from test.utils.node import finished
from test.utils.sweeps import (
    CONCURRENCY,
    failed,
    finding,
    grid,
    measured,
    search,
    server_with_capacity,
    simulated,
    sweep_spec,
    ttft_under,
)

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

SWEEP = {"spec": {}, "metadata": {"uid": "u", "generation": 1, "creationTimestamp": "2026-01-01T00:00:00Z"}}


def files(spec, server):
    return export_files(simulated(spec, server))


def aggregate(spec, server):
    return json.loads(files(spec, server)["aggregate.json"])


def status(spec, server):
    progress, _ = simulate(resolve_sweep(spec), server)
    return status_in(Ended(ending_of(progress, 0), progress), SWEEP, 0)


@given(st.lists(st.integers(1, 10**8), min_size=2, max_size=10, unique=True), st.floats(0.5, 0.999))
def test_estimates_agree_with_scipy(numbers, level):
    values = [number / 100 for number in numbers]
    found = estimate(values, level).to_json()
    interval = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert (found["mean"], found["std"]) == pytest.approx((np.mean(values), stats.tstd(values)))
    assert (found["ciLow"], found["ciHigh"]) == pytest.approx((interval.low, interval.high))


def test_one_trial_claims_no_interval():
    assert estimate([5.0], 0.95).to_json() == {"n": 1, "mean": 5.0}


@given(st.lists(st.tuples(st.integers(0, 7), st.none() | st.tuples(*[st.integers(0, 3)] * 2)), max_size=40))
def test_the_front_kept_up_to_date_is_the_front_worked_out_afresh(updates):
    front, scores = Front(), {}
    for key, score in updates:
        front.update(key, score)
        scores = {k: s for k, s in (scores | {key: score}).items() if s is not None}
        expected = [k for k, s in scores.items() if not any(dominates(o, s) for o in scores.values())]
        assert sorted(front.members()) == sorted(expected)


@pytest.mark.parametrize(
    ("stat", "op"), [("p50", "<"), ("p90", "<"), ("p95", "<"), ("p10", ">"), ("p50", ">")]
)
@pytest.mark.parametrize("failures", [0, 10, 40])
def test_a_percentile_counts_failed_requests_as_the_worst(stat, op, failures):
    successes = np.linspace(100, 200, 1000 - failures)
    reported = {f"p{rank}": np.percentile(successes, rank) for rank in (1, 5, 10, 25, 50, 75, 90, 95, 99)}
    figures = Figures(
        1000 - failures, failures, metrics={"m": Metric("ms", reported | {"min": 100, "max": 200})}
    )
    everything = [*successes, *[1e9 if op == "<" else -1e9] * failures]
    assert observed(Limit("m", stat, op, 0), figures) == pytest.approx(
        np.percentile(everything, int(stat[1:])), abs=0.1
    )


def test_more_failures_than_a_percentile_allows_miss_it_at_any_speed():
    run = Run.from_status(measured(latency=1, error_rate=0.02))
    assert judge(Limit("request_latency", "p95", "<", 100), run).met
    assert "2.0% of them failed" in judge(Limit("request_latency", "p99", "<", 100), run).reasons[0]
    assert judge(Limit("request_error_rate", "avg", "<", 1), run).reasons == (
        "request_error_rate avg was 2 %, wanted < 1",
    )


@pytest.mark.parametrize(("stat", "reason"), [("p95", "Completed"), ("p99", "SLAViolated")])
def test_a_job_and_a_sweep_point_get_one_verdict_when_2_percent_failed(stat, reason):
    outcome, limit = finished(980, failed=20), ttft_under(10_000, stat)
    thresholds = Thresholds.model_validate({"sla": [limit]})
    job = verdict(measured_run(outcome, thresholds), outcome, thresholds)
    spec = sweep_spec(grid({"concurrency": [1]}, slaFilters=[limit]))
    (point,) = simulated(spec, lambda *_: {"summary": outcome.summary.to_json()}).variations
    assert (job.reason, point.feasible) == (reason, reason == "Completed")
    assert point.misses == (() if point.feasible else (job.message,))


def test_means_limits_and_early_stop_take_the_steady_window():
    def server(variation, trial):
        burst = measured(throughput=10 * variation.values[CONCURRENCY], latency=900)
        window = {"startSeconds": 3, "endSeconds": 9} | measured(throughput=7, latency=40)["summary"]
        return burst | {"steady": window}

    spec = sweep_spec(grid(slaFilters=[ttft_under(100)], earlyStop={}))
    sweep = Sweep.parse(files(spec, server)["aggregate.json"])
    assert [(each.feasible, bool(each.skipped)) for each in sweep.variations] == [
        (True, False),
        (True, False),
        (None, True),
    ]
    assert sweep.best.estimate(Figure("time_to_first_token", "p95")).mean == 40
    (run,) = sweep.trials[0]
    assert (run.steady.start, run.value("request_latency"), run.summary.value("request_latency")) == (
        3,
        40,
        900,
    )


def test_a_variation_that_cannot_be_judged_says_why():
    outcomes = [
        measured() | finding("GeneratorOverloaded", "give it more CPU"),
        failed("Evicted", error="drained"),
        measured(),
    ]
    found = status(sweep_spec(grid(slaFilters=[ttft_under(100)])), lambda v, _: outcomes[v.index])
    assert [(each.feasible, each.undecided) for each in Aggregate.from_status(found).variations] == [
        (None, ("give it more CPU",)),
        (None, ("drained",)),
        (True, ()),
    ]


def test_partial_and_failed_runs_enter_no_mean():
    outcomes = [
        measured(10),
        failed("TimedOut", partial=True, **measured(1000)),
        measured(20),
        failed("ErrorRateExceeded", **measured(1000)),
        {"phase": "Cancelled", "partial": True, **measured(1000)},
        {"partial": True, **measured(1000)},
    ]
    result = aggregate(
        sweep_spec(grid({"concurrency": [1]}), multiRun={"numRuns": 6}), lambda _, t: outcomes[t]
    )
    (variation,) = result["variations"]
    assert variation["metrics"]["request_throughput"]["avg"]["mean"] == 15
    assert (variation["trials"], variation["failedTrials"], variation["feasible"]) == (2, 4, False)
    assert result["runs"][1]["summary"]["request_throughput"]["avg"] == 1000


def test_the_best_point_and_the_front_are_among_the_feasible():
    points = [measured(10, 10), measured(30, 50), measured(20, 60), measured(99, 500), failed("Evicted")]
    spec = sweep_spec(grid({"concurrency": [1, 2, 3, 4, 5]}, slaFilters=[ttft_under(100)]))
    result = aggregate(spec, lambda variation, _: points[variation.index])
    assert [each.get("feasible") for each in result["variations"]] == [True, True, True, False, None]
    assert (result["best"]["index"], result["pareto"]) == (1, [1, 0])


@pytest.mark.parametrize(("stat", "expected"), [("p95", ["Outage"]), ("p99", ["Outage", "TooFewSamples"])])
def test_doubts_about_a_run_show_beside_its_figures(stat, expected):
    outcome = {
        "summary": measured()["summary"] | {"total_requests": 20},
        **finding("Outage", "see the log"),
    }
    result = aggregate(sweep_spec(search(hi=2, slaFilters=[ttft_under(100, stat)])), lambda *_: outcome)
    assert result["variations"][0]["validity"] == expected
    assert result.get("best", {}).get("validity") == (expected if stat == "p95" else None)
    assert result["notes"] == ["20 requests cannot show the percentiles to be judged; send 100"] * (
        stat == "p99"
    )


def test_the_csv_has_a_row_a_variation_and_no_formulas():
    spec = sweep_spec({"type": "scenarios", "runs": [{"name": "=1+1", "values": {"x": -1, "y": '@a,"b"\n'}}]})
    text = files(spec | {"multiRun": {"numRuns": 2}}, lambda _, trial: measured(10 + trial))["aggregate.csv"]
    (row,) = csv.DictReader(io.StringIO(text.decode(), newline=""))
    assert (row["label"], row["values.x"], row["values.y"]) == ("'=1+1", "-1", '\'@a,"b"\n')
    assert float(row["request_throughput.avg.mean"]) == 10.5
    assert float(row["request_throughput.avg.ci_high"]) == pytest.approx(10.5 + 12.7062 / 2, abs=1e-3)


def test_a_search_has_a_csv_of_its_answers():
    text = files(sweep_spec(search()), server_with_capacity(5))["searches.csv"].decode()
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["outcome"], row["passing.phases.profiling.concurrency"]) == ("Bracketed", "5")


@pytest.mark.parametrize(
    ("sweep", "policy", "server", "phase", "counts"),
    [
        (grid(), {}, lambda *_: measured(), "Succeeded", (3, 0)),
        (
            grid(),
            {},
            lambda v, _: failed("Evicted") if v.index == 1 else measured(),
            "PartiallyFailed",
            (2, 1),
        ),
        (grid(), {"maxFailures": 1}, lambda v, _: failed("X") if v.index else measured(), "Failed", (1, 1)),
        (grid(), {}, lambda *_: failed("Evicted"), "Failed", (0, 3)),
        (
            search(hi=2),
            {},
            lambda v, _: measured() if v.values[CONCURRENCY] == 1 else failed("ErrorRateExceeded"),
            "Succeeded",
            (6, 0),
        ),
        (search(), {}, lambda *_: failed("ErrorRateExceeded"), "Failed", (5, 0)),
    ],
)
def test_outcomes(sweep, policy, server, phase, counts):
    found = status(sweep_spec(sweep, failurePolicy=policy), server)
    assert (found["phase"], found["completedRuns"], found["failedRuns"]) == (phase, *counts)
    assert ("error" in found) == (phase != "Succeeded")
    assert AIPerfSweepStatus.model_validate(found).model_dump(by_alias=True, exclude_unset=True) == found


def test_status_is_bounded_whatever_the_sweeps_size():
    def size(variations):
        spec = sweep_spec(grid({"concurrency": list(range(1, variations + 1))}), multiRun={"numRuns": 2})
        return len(json.dumps(status(spec, server_with_capacity(10))))

    assert size(500) < 1.1 * size(50) < 100_000


def test_a_trial_that_measured_the_generator_is_in_no_mean_beside_a_sound_one():
    starved = Run.from_status(
        {"phase": "Completed", **measured(latency=1100)} | {"validity": [{"reason": "GeneratorOverloaded"}]}
    )
    sound = Run.from_status({"phase": "Completed", **measured(latency=230)})
    means = [
        VariationState(None, runs).value("request_latency", "p95") for runs in ((starved, sound), (starved,))
    ]
    assert means == [230, 1100]

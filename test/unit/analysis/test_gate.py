import heapq
import json
import random

import pytest

from aiperf_operator.analysis.gate.samples import MAX_ROWS, StretchesOfRecords, job_samples, measurement
from aiperf_operator.analysis.gate.verdict import judge
from aiperf_operator.api.baseline import Baseline
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.run import Run
from aiperf_runner.measure.compute import measure, metrics_to_keep, stretches, whole_spans
from aiperf_runner.measure.figures import Figure, Figures
from aiperf_runner.measure.requests import Ending, Request, RequestTable
from hack.bench.gate import against_one_run, single_job, trials
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

STEADY = [99, 100, 101, 100]


def run(values, tag="request_latency", spec=None, findings=()):
    doubted = Run(findings=tuple(Finding(reason, "") for reason in findings))
    return measurement("r", spec or job_spec(), [doubted], {"base": {f"{tag}.avg": values}})


def verdict(baseline, current, tag="request_latency"):
    gate = {"run": "r", "runToRunNoise": 0.02, "metrics": [{"metricTag": tag}]}
    return judge(baseline, current, Baseline.model_validate(gate))


@pytest.mark.parametrize(
    ("tag", "factor", "expected"),
    [
        ("request_latency", 1.0, "Pass"),
        ("request_latency", 1.04, "Pass"),
        ("request_latency", 1.1, "Regression"),
        ("request_latency", 0.5, "Pass"),
        ("request_throughput", 0.9, "Regression"),
        ("request_throughput", 2, "Pass"),
    ],
)
def test_only_a_worsening_that_matters_is_a_regression(tag, factor, expected):
    judgement = verdict(run(STEADY, tag), run([value * factor for value in STEADY], tag), tag)
    [change] = judgement.status.changes
    assert (judgement.verdict, change.change) == (expected, pytest.approx(factor - 1))
    assert change.low < change.change < change.high


@pytest.mark.parametrize(
    ("baseline", "current", "cause"),
    [
        (run(STEADY), run([60, 140, 103]), "too noisy"),
        (run(STEADY), run([200]), "one sample"),
        (run([200]), run(STEADY), "the baseline r has one sample"),
        (run(STEADY), run(STEADY, findings=["OutputLengthMissed"]), "different work"),
        (run(STEADY), run([]), "not measured"),
        (
            run(STEADY),
            run(STEADY, spec=job_spec(load={"concurrency": 8, "requests": 40})),
            "profiling.concurrency",
        ),
        (run(STEADY), run(STEADY, findings=["GeneratorOverloaded"]), "not valid"),
        (run(STEADY), run(STEADY, findings=["NotSettled"]), "not valid (NotSettled)"),
        (run(STEADY, findings=["SharedEndpoint"]), run(STEADY), "the baseline r is not valid"),
    ],
)
def test_what_cannot_be_judged_is_inconclusive(baseline, current, cause):
    judgement = verdict(baseline, current)
    assert (judgement.verdict, cause in judgement.message) == ("Inconclusive", True)


def test_another_server_and_image_are_the_same_workload():
    assert verdict(run(STEADY), run(STEADY, spec=job_spec("http://new", image="engine:2"))).verdict == "Pass"


@pytest.mark.parametrize(("sampler", "variation"), [(trials(10, 0.05), "base"), (single_job(0.08), "")])
def test_twelve_metrics_give_few_false_alarms(sampler, variation):
    assert against_one_run(sampler, 0, variation, rounds=400, seed=0)["Regression"] <= 0.05 * 400


def test_trials_catch_a_slowdown():
    assert against_one_run(trials(10, 0.05), 12, "base", rounds=50, seed=0) == {"Regression": 50}


def test_a_better_run_passes_however_noisy():
    assert verdict(run(STEADY), run([50, 140, 95])).verdict == "Pass"


def samples_of(records, summary, *figures):
    run = Run(summary=Figures.from_json({"total_requests": len(records), **summary}))
    stretches = StretchesOfRecords(run)
    stretches.feed(b"\n".join([*records, b""]))
    return job_samples(run, stretches.finish(), map(Figure.parse, figures))


@pytest.mark.parametrize("requests", [80, 2 * MAX_ROWS])
def test_stretches_show_a_drift_within_a_run(requests):
    def record(number):
        latency = 100 if number < requests / 2 else 300
        about = {
            "benchmark_phase": "profiling",
            "request_start_ns": 10**9 + 10**6 * number,
            "request_end_ns": 10**9 + 10**6 * (number + 1),
        }
        return json.dumps({"metadata": about, "metrics": {"request_latency": {"value": latency}}}).encode()

    summary = {"request_latency": {"avg": 200}, "request_throughput": {"avg": 7}, "goodput": {"avg": 3}}
    assert samples_of(list(map(record, range(requests))), summary, *(f"{tag}.avg" for tag in summary)) == {
        "request_latency.avg": pytest.approx([100] * 4 + [300] * 4, rel=0.001),
        "request_throughput.avg": pytest.approx([7] * 8, rel=0.001),
        "goodput.avg": [3],
    }


@pytest.mark.parametrize(("slowdown", "expected"), [(1, "Pass"), (1.12, "Regression")])
def test_what_differs_between_phases_is_no_noise(slowdown, expected):
    def two_phases(factor, seed):
        chance, table = random.Random(seed), RequestTable(metrics_to_keep([]))
        for number in range(400):
            phase, usual = ("light", 100) if number < 200 else ("heavy", 900)
            values = {"request_latency": factor * usual * chance.gauss(1, 0.03)}
            table.add(Request(phase, True, Ending.SUCCEEDED, number, number, number + 1, values))
        spans = whole_spans(table)
        whole = Run(summary=measure(table, spans))
        samples = job_samples(whole, stretches(table, spans, []), [Figure("request_latency")])
        return measurement("r", job_spec(), [whole], {"": samples})

    assert verdict(two_phases(1, seed=0), two_phases(slowdown, seed=1)).verdict == expected


def closed_loop(concurrency, requests, latency, seed):
    """Answers of nearly one length, so that they end in waves."""
    chance, free, records = random.Random(seed), [0] * concurrency, []
    for _ in range(requests):
        start = free[0]
        heapq.heapreplace(free, end := start + int(latency * chance.gauss(1e9, 1e7)))
        about = {"benchmark_phase": "profiling", "request_start_ns": start, "request_end_ns": end}
        records.append(json.dumps({"metadata": about, "metrics": {}}).encode())
    samples = samples_of(
        records, {"request_throughput": {"avg": 1e9 * requests / max(free)}}, "request_throughput.avg"
    )
    return measurement("r", job_spec(), [], {"": samples})


@pytest.mark.parametrize("size", [(1, 20), (10, 100), (32, 300), (64, 256), (100, 1000), (256, 512)])
@pytest.mark.parametrize(("latency", "expected"), [(2, "Pass"), (2.25, "Regression")])
def test_waves_of_requests_are_no_noise_in_a_jobs_throughput(size, latency, expected):
    runs = closed_loop(*size, 2, seed=0), closed_loop(*size, latency, seed=1)
    assert verdict(*runs, "request_throughput").verdict == expected


def test_a_percentile_of_too_few_requests_is_no_sample():
    summary = {"request_latency": {"p50": 1, "p99": 2}, "total_requests": 99}
    assert list(samples_of([], summary, "request_latency.p50", "request_latency.p99")) == [
        "request_latency.p50"
    ]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [({"cooldownSeconds": 5}, "Pass"), ({"parameters": {"concurrency": [3]}}, "Inconclusive")],
)
def test_only_a_sweeps_points_are_its_workload(edit, expected):
    sweep = {"type": "grid", "parameters": {"concurrency": [2]}}
    runs = (run(STEADY, spec=job_spec(sweep=each)) for each in (sweep, sweep | edit))
    assert verdict(*runs).verdict == expected

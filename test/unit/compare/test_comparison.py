from dataclasses import replace

import pytest

from aiperf_operator.compare.comparison import compare_sides
from aiperf_operator.compare.sides import NotComparable, pair_up, side_of_runs, sides_of_sweep
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.run import Run
from aiperf_runner.measure.figures import Figures, Steady
from hack.bench.invented_runs import summary, sweep_files
from test.utils.jobs import job_spec
from test.utils.sweeps import CONCURRENCY, grid, search, server_with_capacity, sweep_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def side(*ttfts, osl=16, **fields):
    fields = {"spec": job_spec(), "engine_version": "0.13.0"} | fields
    runs = [
        Run(f"run-{n}", "Completed", summary=Figures.from_json(summary(ttft, 1000 / ttft, osl)), **fields)
        for n, ttft in enumerate(ttfts)
    ]
    return side_of_runs("side", runs)


def sweep(block, server=lambda _, trial: {"summary": summary(50 + trial)}, **spec):
    spec = sweep_spec(block, **spec)
    return Sweep.parse(sweep_files("ns", "sweep", "uid", spec, server)["aggregate.json"], spec=spec)


def verdicts(comparison):
    return {(each.metric, each.stat): each.verdict for each in comparison.changes}


def caveats(comparison):
    return {each.reason: each.message for each in comparison.caveats}


def test_a_slower_side_is_worse_in_latency_and_in_throughput():
    fast, slow = side(50, 51, 49), side(60, 61, 59)
    found = verdicts(compare_sides(fast, slow))
    assert found["time_to_first_token", "p50"] == found["request_throughput", "avg"] == "worse"
    assert found["inter_token_latency", "p50"] == found["request_error_rate", "avg"] == "same"
    assert "worse" not in verdicts(compare_sides(slow, fast)).values()
    assert compare_sides(fast, slow).caveats == []


def test_noise_and_one_trial_are_said_plainly():
    assert "noise" in compare_sides(side(50, 60, 40), side(55, 45, 62)).conclusion
    assert set(verdicts(compare_sides(side(50, 60, 40), side(55, 45, 62))).values()) == {"noise", "same"}
    assert compare_sides(side(50), side(500, 501)).conclusion.startswith("One trial cannot tell")


@pytest.mark.parametrize(
    ("other", "reasons"),
    [
        ({"spec": job_spec(load={"concurrency": 9})}, {"WorkloadDiffers"}),
        ({"spec": job_spec(randomSeed=7)}, {"PromptsDiffer"}),
        ({"spec": job_spec("http://other:8000")}, set()),
        ({"osl": 12}, {"LengthsDiffer"}),
        ({"engine_version": "0.14.0"}, {"EngineDiffers"}),
        ({"partial": True}, {"Partial"}),
        ({"findings": (Finding("Outage", "for 9 s"),)}, {"Outage"}),
    ],
)
def test_what_else_could_explain_a_change(other, reasons):
    assert caveats(compare_sides(side(50, 51), side(50, 51, **other))).keys() == reasons


def test_a_trial_that_missed_the_sla_counts_and_a_partial_one_does_not():
    outcomes = [
        {"summary": summary(50)},
        {"summary": summary(90), "phase": "Failed", "reason": "SLAViolated", "error": "too slow"},
        {"summary": summary(5), "phase": "Cancelled", "partial": True},
    ]
    found = sweep(grid({"concurrency": [1, 2]}), lambda _, trial: outcomes[trial], multiRun={"numRuns": 3})
    a, b = sides_of_sweep(found)
    assert a.values("time_to_first_token", "p50") == [50, 90]
    assert {"SLAViolated", "TrialsLeftOut"} <= caveats(compare_sides(a, b)).keys()


def test_only_runs_of_one_workload_are_pooled():
    [run] = side(50).runs
    with pytest.raises(NotComparable, match="twice"):
        side_of_runs("a,a", [run, run])
    with pytest.raises(NotComparable, match=r"profiling\.concurrency"):
        side_of_runs("a,b", [run, replace(run, name="b", spec=job_spec(load={"concurrency": 9}))])


def test_sweeps_are_paired_by_variation_not_by_place():
    a, b = (sides_of_sweep(sweep(grid({"concurrency": loads}))) for loads in ([1, 2, 4], [4, 8, 1]))
    pairs, left_over = pair_up(a, b)
    assert [(x.name, y.name) for x, y in pairs] == [("sweep:0", "sweep:2"), ("sweep:2", "sweep:0")]
    assert [each.label for each in left_over] == [f"{CONCURRENCY}=2", f"{CONCURRENCY}=8"]
    with pytest.raises(NotComparable, match="such as sweep:0"):
        pair_up(a, [side(50)])


def test_searches_are_paired_by_where_they_probed():
    a, b = (sides_of_sweep(sweep(search(), server_with_capacity(capacity))) for capacity in (10, 100))
    pairs, left_over = pair_up(a, b)
    assert left_over
    assert all(
        x.values("request_throughput", "avg") == y.values("request_throughput", "avg") for x, y in pairs
    )


def test_without_the_runs_records_config_comes_from_the_sweep():
    found = sweep(grid({"endpoint.url": ["http://a", "http://b"]}))
    comparison = compare_sides(*sides_of_sweep(found))
    assert [(each.path, each.b) for each in comparison.config] == [("benchmark.endpoint.urls", ["http://b"])]
    assert caveats(comparison).keys() == {"RecordMissing"}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (job_spec(), "prompts of its own"),
        (job_spec(randomSeed=1), "the same texts, each after a unique tag"),
        (job_spec(randomSeed=1, benchmark={"dataset": {"isl": 8}}), "prompts of its own"),  # too short to tag
        (job_spec(benchmark={"dataset": {"type": "file", "path": "/data/p.jsonl"}}), "not compared"),
    ],
)
def test_equal_settings_need_not_mean_equal_prompts(spec, said):
    assert said in compare_sides(side(50, spec=spec), side(50, spec=spec)).prompts


def test_the_prompts_of_a_bare_engine_run_had_no_tags():
    bare, ours = (side(50, spec=job_spec(randomSeed=1), by_operator=each) for each in (False, True))
    assert compare_sides(bare, bare).prompts == "A and B sent the same texts."
    assert "Only the runs that the operator made" in compare_sides(bare, ours).prompts


def test_the_seed_of_every_trial_counts():
    def with_seeds(*seeds):
        runs = side(50, 51).runs
        return side_of_runs(
            "side", [replace(r, spec=job_spec(randomSeed=s)) for r, s in zip(runs, seeds, strict=True)]
        )

    assert "different seeds" in compare_sides(with_seeds(1, 2), with_seeds(1, 9)).prompts


def test_a_steady_window_is_compared_only_with_another():
    new, old = side(80, 80, steady=Steady(1, 9, Figures.from_json(summary(50)))), side(80, 80)
    for other, window, ttft, reasons in ((new, "steady", 50, set()), (old, "whole", 80, {"WindowsDiffer"})):
        found = compare_sides(other, new)
        [change] = [c for c in found.changes if (c.metric, c.stat) == ("time_to_first_token", "p50")]
        assert (found.window, change.test.mean_a, change.test.mean_b) == (window, ttft, ttft)
        assert caveats(found).keys() == reasons

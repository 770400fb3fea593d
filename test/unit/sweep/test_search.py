import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from test.utils.sweeps import (
    CONCURRENCY,
    failed,
    finding,
    measured,
    search,
    server_with_capacity,
    simulated,
    sweep_spec,
    ttft_under,
)

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

BOUNDARY_PLANNERS = ["monotonic_sla", "smooth_isotonic"]


def aggregate(sweep, server, **spec):
    return simulated(sweep_spec(sweep, **spec), server).to_json()


def bracket(answer, path=CONCURRENCY):
    ends = (answer[side]["values"][path] if side in answer else None for side in ("passing", "failing"))
    return (answer["outcome"], *ends)


def found(sweep, server, **spec):
    (answer,) = aggregate(sweep, server, **spec)["searches"]
    return bracket(answer)


def except_for(server, surprises):
    """`surprises` maps `(load, nth visit)` to another outcome."""
    visits = Counter()

    def surprising(variation, trial):
        load = variation.values[CONCURRENCY]
        visits[load] += 1
        return surprises.get((load, visits[load])) or server(variation, trial)

    return surprising


@settings(max_examples=30)
@given(st.sampled_from(BOUNDARY_PLANNERS), st.integers(1, 999), st.booleans())
def test_the_bracket_holds_the_capacity_and_both_ends_ran_twice(planner, capacity, cliff):
    def drop(variation, trial):
        return measured(latency=10 if variation.values[CONCURRENCY] <= capacity else 5000)

    server = drop if cliff else server_with_capacity(capacity)
    (answer,) = aggregate(search(planner, hi=1000), server)["searches"]
    outcome, passing, failing = bracket(answer)
    assert outcome == "Bracketed"
    assert passing <= capacity < failing
    assert failing - passing <= max(1, 0.05 * failing)
    assert len(answer["passing"]["variations"]) == len(answer["failing"]["variations"]) == 2


@pytest.mark.parametrize("planner", BOUNDARY_PLANNERS)
def test_a_limit_outside_the_range_is_said_to_be(planner):
    assert found(search(planner, hi=20), server_with_capacity(50)) == ("LimitNotReached", 20, None)
    assert found(search(planner, lo=60), server_with_capacity(50)) == ("NothingPassed", None, 60)


@pytest.mark.parametrize("planner", BOUNDARY_PLANNERS)
@pytest.mark.parametrize(
    "surprise",
    [{(16, 1): measured(latency=1)}, {(4, 1): measured(latency=900)}, {(8, 1): failed("Evicted")}],
    ids=["lucky", "unlucky", "evicted"],
)
def test_one_odd_run_does_not_move_the_answer(planner, surprise):
    assert found(search(planner), except_for(server_with_capacity(11), surprise)) == ("Bracketed", 11, 12)


def test_the_winner_gets_a_fresh_run_even_when_one_probe_decides():
    server = except_for(server_with_capacity(11), {(12, 1): measured(latency=1)})
    assert found(search(monotonicStabilityTrials=1), server) == ("Bracketed", 11, 12)


def test_one_lucky_trial_does_not_pass_a_point():
    def server(variation, trial):
        return measured(latency=1) if trial == 0 else server_with_capacity(5)(variation, trial)

    assert found(search(), server, multiRun={"numRuns": 3}) == ("Bracketed", 5, 6)


@pytest.mark.parametrize("overloaded", [failed("ErrorRateExceeded"), measured(latency=1, error_rate=0.02)])
def test_failed_requests_are_misses_and_do_not_abort_the_search(overloaded):
    def server(variation, trial):
        return overloaded if variation.values[CONCURRENCY] > 9 else measured(latency=1)

    sweep = search(slaFilters=[ttft_under(100, "p99")])
    assert found(sweep, server, failurePolicy={"onChildFailure": "abort"}) == ("Bracketed", 9, 10)


def test_runs_without_figures_are_no_evidence_of_a_limit():
    def server(variation, trial):
        return failed("OOMKilled") if variation.values[CONCURRENCY] > 7 else measured()

    assert found(search(), server) == ("Inconclusive", 7, None)
    assert found(search(), lambda *_: failed("EndpointUnreachable")) == ("Inconclusive", None, None)


def test_an_overloaded_load_generator_is_not_taken_for_the_servers_limit():
    def server(variation, trial):
        overloaded = measured(latency=900) | finding("GeneratorOverloaded", "give it more CPU")
        return overloaded if variation.values[CONCURRENCY] > 7 else measured()

    assert found(search(), server) == ("Inconclusive", 7, None)


@pytest.mark.parametrize("planner", ["monotonic_sla", "bayesian"])
def test_a_metric_that_is_never_reported_is_named(planner):
    sweep = search(
        planner, maxIterations=6, slaFilters=[ttft_under(100) | {"metricTag": "inter_token_latency"}]
    )
    (answer,) = aggregate(sweep, server_with_capacity(9))["searches"]
    assert bracket(answer) == ("Inconclusive", None, None)
    assert "inter_token_latency p95 was not measured" in answer["stopReason"]


@pytest.mark.parametrize(
    ("iterations", "outcome", "least"),
    [(2, "Inconclusive", 1), (4, "Inconclusive", 16), (6, "Bracketed", 48)],
)
def test_a_short_budget_still_ends_on_a_confirmed_pass(iterations, outcome, least):
    result = aggregate(search(maxIterations=iterations), server_with_capacity(50))
    (answer,) = result["searches"]
    assert (answer["outcome"], answer["stopReason"]) == (outcome, "maxIterations was reached")
    assert least <= answer["passing"]["values"][CONCURRENCY] <= 50
    assert (len(result["runs"]), result["best"]["trials"]) == (iterations, 2)


@pytest.mark.parametrize("planner", BOUNDARY_PLANNERS)
def test_a_request_rate_can_be_searched(planner):
    path, space = "phases.profiling.rate", [{"path": "rate", "lo": 0.5, "hi": 50}]
    result = aggregate(
        search(planner, searchSpace=space),
        lambda variation, _: measured(latency=100 * (variation.values[path] / 7.3) ** 2),
        benchmark={"profiling": {"type": "poisson", "duration": 10}},
    )
    (answer,) = result["searches"]
    _, passing, failing = bracket(answer, path)
    assert 0.95 * 7.3 < passing <= 7.3 < failing < 1.25 * passing
    assert 0.95 * 7.3 < answer["interval"]["low"] < 7.3 < answer["interval"]["high"] < 1.05 * 7.3


def test_tiers_share_their_probes():
    tiers = [
        {"label": "gold", "filters": [ttft_under(50)]},
        {"label": "silver", "filters": [ttft_under(100)]},
    ]
    result = aggregate(search("bayesian", slaFilters=[], slaTiers=tiers), server_with_capacity(18))
    assert [(each["tier"], *bracket(each)) for each in result["searches"]] == [
        ("gold", "Bracketed", 9, 10),
        ("silver", "Bracketed", 18, 19),
    ]
    alone = [aggregate(search(slaFilters=tier["filters"]), server_with_capacity(18)) for tier in tiers]
    assert len(result["runs"]) < sum(len(each["runs"]) for each in alone)


def test_one_search_per_scenario_gives_a_capacity_table():
    def server(variation, trial):
        isl = variation.document["benchmark"]["datasets"][0]["prompts"]["isl"]
        return server_with_capacity(1600 // isl)(variation, trial)

    scenarios = [{"name": f"isl-{isl}", "benchmark": {"dataset": {"isl": isl}}} for isl in (100, 200, 500)]
    result = aggregate(search(scenarios=scenarios), server)
    assert {each["scenario"]: bracket(each)[1] for each in result["searches"]} == {
        "isl-100": 16,
        "isl-200": 8,
        "isl-500": 3,
    }


def hill(variation, trial):
    load = variation.values[CONCURRENCY]
    return measured(100 * math.exp(-(((load - 150) / 60) ** 2)), latency=load)


def test_bayesian_climbs_to_the_best_point_and_confirms_it():
    result = aggregate(search("bayesian", slaFilters=[]), hill)
    assert abs(result["best"]["values"][CONCURRENCY] - 150) <= 8
    assert result["best"]["variations"][-1] == len(result["runs"]) - 1
    assert len({each["values"][CONCURRENCY] for each in result["variations"]}) == len(result["runs"]) - 1


@pytest.mark.parametrize(
    "limit",
    [
        {},
        {"slaFilters": [], "outcomeConstraints": [{"metric": "request_latency", "op": "<=", "bound": 100}]},
    ],
)
def test_bayesian_stays_within_its_limits(limit):
    outcome, passing, failing = found(search("bayesian", **limit), hill)
    assert outcome == "BestFound"
    assert 90 <= passing <= 100 < failing


def test_a_lucky_best_point_loses_its_place_on_the_second_run():
    lucky = {(load, 1): measured(1000, latency=1) for load in [6]}
    sweep = search("bayesian", hi=8, nInitialPoints=8)
    assert found(sweep, except_for(server_with_capacity(4), lucky)) == ("BestFound", 4, 5)


def test_several_objectives_give_a_front():
    objectives = [
        {"metric": "request_throughput", "direction": "maximize"},
        {"metric": "request_latency", "direction": "minimize"},
    ]
    result = aggregate(search("optuna", slaFilters=[], objectives=objectives, maxIterations=15), hill)
    loads = [result["variations"][index]["values"][CONCURRENCY] for index in result["pareto"]]
    assert len(loads) > 3
    assert loads == sorted(loads, reverse=True)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"plateauWindow": 6}, "were level"),
        ({"plateauWindow": 50, "improvementPatience": 6}, "no improvement"),
    ],
)
def test_bayesian_stops_when_nothing_improves(fields, reason):
    (answer,) = aggregate(search("bayesian", **fields), lambda *_: measured())["searches"]
    assert reason in answer["stopReason"]
    assert answer["probes"] <= 8


def test_a_winner_shows_the_probe_that_it_missed():
    server = except_for(server_with_capacity(16), {(16, 2): failed("ErrorRateExceeded")})
    (answer,) = aggregate(search("monotonic_sla"), server)["searches"]
    assert bracket(answer) == ("Bracketed", 16, 17)
    assert (answer["passing"]["failedTrials"], len(answer["passing"]["misses"])) == (1, 1)

"""The capacity search against a known truth: what it finds, how sure it is, and what that costs."""

import math
import random
from dataclasses import replace

import pytest

from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.hints import hints_from
from aiperf_operator.sweep.ledger import Hinted, decode, encode
from aiperf_operator.sweep.plan import resolve_sweep
from aiperf_operator.sweep.progress import Progress
from aiperf_operator.sweep.search.advice import point_of
from hack.bench.capacity.cases import TYPICAL, Case, Kind, case_of
from hack.bench.capacity.ours import manifest, result_of, run_search
from hack.bench.simulation import simulate
from hack.mock_server.drawn import draw_server
from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency, Limit
from hack.mock_server.virtual import Workload
from test.utils.sweeps import (
    CONCURRENCY,
    failed,
    measured,
    search,
    server_with_capacity,
    simulated,
    sweep_spec,
)

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

# 30 users get 12 + 30 x (0.4 + 0.05 x 256 / 64) = 30 ms between tokens, on average.
SMALL = replace(
    TYPICAL[0],
    server=Server(12, 0.4, 0.05),
    workload=Workload(256, 64, 30, 12),
    limits=(Limit(Latency.TTFT, 500), Limit(Latency.ITL, 32)),
)


@pytest.fixture(scope="module")
def small():
    return case_of(SMALL, Kind.USERS, 0)


def is_right(answer, truth):
    return 0.95 * truth <= answer <= 1.03 * truth


def answer_of(progress):
    (answer,) = Snapshot(progress, ended=True).extract().searches
    return answer


def phases(progress):
    plan = progress.plan
    return [resolve_job(plan.child_spec(each.variation, 0)).benchmark.phases for each in progress.variations]


@pytest.mark.timeout(300)
def test_drawn_servers_are_answered_rightly_in_a_tenth_of_the_time_of_doubling():
    drawn = [draw_server(seed) for seed in (2, 3, 4, 6, 11, 14, 16, 26)]
    cases = [case_of(each, Kind.USERS, 500 + number) for number, each in enumerate(drawn)]
    results = [result_of(run_search(case, manifest(case))) for case in cases]
    pairs = list(zip(cases, results, strict=True))
    assert sum(not is_right(result.answer, case.truth) for case, result in pairs) <= 1
    assert sum(not result.interval[0] <= case.truth <= result.interval[1] for case, result in pairs) <= 1
    # Doubling from one user with 1,000 requests a probe takes longer than 3,000 requests of a lone user.
    lone_seconds = [each.workload.output_tokens * each.server.step_ms / 1000 for each in drawn]
    gains = sorted(
        3000 * lone / result.seconds(1.5) for lone, result in zip(lone_seconds, results, strict=True)
    )
    assert gains[len(gains) // 2] > 10


@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", [5, 8, 35], ids=["thrashes", "full_cache", "full_batch"])
def test_a_rate_is_found_and_an_overload_is_short(seed):
    case = case_of(draw_server(seed), Kind.RATE, seed)
    # The middle one of three: a server that thrashes shows its top rate only to about 4% in one overload.
    searches = [run_search(replace(case, seed=seed + 100 * draw), manifest(case)) for draw in range(3)]
    progress = sorted(searches, key=lambda each: result_of(each).answer)[1]
    result = result_of(progress)
    assert is_right(result.answer, case.truth)
    assert result.interval[0] <= case.truth <= result.interval[1]
    overloaded = [each for each in progress.variations if each.runs[0].finding("QueueGrowing")]
    assert 0 < max(each.seconds for each in overloaded) < result.load_seconds / 3


@pytest.mark.parametrize(
    ("lo", "hi", "outcome", "answer"), [(0.1, 2, "LimitNotReached", 2), (60, 500, "NothingPassed", 0)]
)
def test_a_range_of_rates_that_lacks_the_capacity_is_told_quickly(lo, hi, outcome, answer):
    case = Case(SMALL, Kind.RATE, 0, lo, 0)
    progress = run_search(case, manifest(case, searchSpace=[{"path": "rate", "lo": lo, "hi": hi}]))
    assert (answer_of(progress).outcome, result_of(progress).answer) == (outcome, answer)
    assert result_of(progress).load_seconds < 400


def test_a_swamped_first_probe_is_not_followed_by_a_long_one_at_the_lowest_rate():
    case = case_of(draw_server(17), Kind.RATE, 17)
    probes = run_search(case, manifest(case)).variations
    assert point_of(probes[0])["phases.profiling.rate"] > 4 * case.truth
    at_the_lowest = [each for each in probes if point_of(each)["phases.profiling.rate"] < case.truth / 3]
    assert 0 < sum(each.runs[0].summary.total for each in at_the_lowest) < 100


def test_the_answer_names_its_limit_and_pools_its_probes_without_the_scouts(small):
    progress = run_search(small, manifest(small))
    answer = answer_of(progress)
    assert answer.binding == "inter_token_latency.p95 < 32"
    assert answer.passing.trials == len(answer.passing.variations) >= 2
    assert not any(progress.variations[index].is_scout for index in answer.passing.variations)


def test_a_server_that_does_not_batch_holds_as_many_as_can_wait():
    limits = (Limit(Latency.TTFT, 5000),)
    case = case_of(replace(SMALL, server=Server(12, 0, 0.05, max_num_seqs=1), limits=limits), Kind.USERS, 0)
    assert result_of(run_search(case, manifest(case))).answer == case.truth == 6


def test_even_lengths_do_not_send_the_users_in_waves():
    case = Case(TYPICAL[1], Kind.USERS, 171, 1, 0)  # 6 + 171 x (0.04 + 0.025 x 4) = 30 ms between tokens
    assert is_right(result_of(run_search(case, manifest(case))).answer, case.truth)


@pytest.mark.parametrize(
    ("profiling", "fields", "expected"),
    [
        ({"requests": 900}, {}, (900, None)),
        ({"duration": 40}, {}, (None, 40)),
        ({}, {"slaPrecision": "coarse"}, (300, None)),
    ],
)
def test_the_users_size_applies_to_the_probes_that_confirm(small, profiling, fields, expected):
    progress = run_search(small, manifest(small, profiling, **fields))
    assert is_right(result_of(progress).answer, small.truth)
    sizes = {True: set(), False: set()}
    for probe, (phase,) in zip(progress.variations, phases(progress), strict=True):
        sizes[probe.is_scout].add((phase.requests, phase.duration))
    assert sizes[False] == {expected}
    assert max(sizes[True]) < (300, None)
    assert {duration for _, duration in sizes[True]} == {None}


@pytest.mark.parametrize(("share", "most_cost"), [(1, 0.95), (0.1, 1.5), (4, 1.7)])
def test_a_hint_changes_the_cost_and_not_the_answer(small, share, most_cost):
    cases = [replace(small, seed=seed) for seed in range(4)]
    hint = [Hinted(0, round(share * small.truth), 2)]
    plain, hinted = (
        [result_of(run_search(each, manifest(each), begun=begun)) for each in cases] for begun in ([], hint)
    )
    assert all(is_right(each.answer, small.truth) for each in hinted)
    assert sum(each.seconds(5.9) for each in hinted) < most_cost * sum(each.seconds(5.9) for each in plain)


@pytest.mark.parametrize(
    ("change", "load"),
    [
        ({}, 11),
        ({"dataset": {"isl": 64, "osl": 8}}, None),
        ({"endpoint": {"urls": ["http://other:8000"], "streaming": True}}, None),
    ],
)
def test_a_hint_is_an_answer_for_the_same_server_and_workload(change, load):
    earlier = simulated(sweep_spec(search()), server_with_capacity(11))
    hints = hints_from(resolve_sweep(sweep_spec(search(hi=64), benchmark=change)), earlier)
    assert {number: hint.load for number, hint in hints.items()} == ({0: load} if load else {})


@pytest.mark.parametrize("budget", [60, 90, 120])
def test_a_budget_ends_the_search_in_time_on_a_confirmed_load_that_holds(small, budget):
    answer = answer_of(run_search(small, manifest(small, budgetSeconds=budget), gap_seconds=5.9))
    assert answer.stop_reason == "budgetSeconds was reached"
    assert answer.seconds <= 1.1 * budget
    assert answer.passing.trials >= 2
    assert answer.passing.values[CONCURRENCY] <= small.truth
    assert answer.interval.low <= small.truth <= (answer.interval.high or math.inf)


def test_a_budget_too_small_for_any_answer_gives_none(small):
    answer = answer_of(run_search(small, manifest(small, budgetSeconds=1)))
    assert (answer.outcome, answer.probes, answer.passing) == ("Inconclusive", 1, None)


def test_a_budget_ends_an_optuna_search_too():
    (answer,) = simulated(sweep_spec(search("bayesian", budgetSeconds=9)), server_with_capacity(50)).searches
    assert (answer.stop_reason, answer.outcome) == ("budgetSeconds was reached", "BestFound")
    assert answer.seconds <= 9


def test_a_running_search_shows_its_interval_and_the_time_left():
    plan = resolve_sweep(sweep_spec(search()))
    _, ledger = simulate(plan, server_with_capacity(100), gap_seconds=10)
    progress = Progress(plan)
    progress.apply(decode(encode(entry)) for entry in ledger[:12])
    (answer,) = Snapshot(progress, ended=False).extract().searches
    assert (answer.outcome, answer.seconds) == ("Searching", 40)
    assert 50 < answer.interval.low <= 100 <= answer.interval.high < 200
    assert 20 <= answer.seconds_left <= 80


def test_a_noisy_server_gets_a_wide_interval_that_holds():
    def answer(seed):
        noise = random.Random(seed).lognormvariate
        server = lambda probe, _: measured(latency=probe.values[CONCURRENCY] * noise(0, 0.1))  # noqa: E731
        return simulated(sweep_spec(search(hi=1000)), server).searches[0]

    answers = [answer(seed) for seed in range(10)]
    assert all(80 <= each.passing.values[CONCURRENCY] <= 110 for each in answers)
    assert sum(each.interval.low <= 100 <= (each.interval.high or math.inf) for each in answers) >= 8


def test_errors_that_grow_with_load_end_the_capacity():
    def server(probe, trial):
        rate = probe.values[CONCURRENCY] / 2000
        return (
            failed("ErrorRateExceeded") if rate > 0.05 else measured(latency=10, error_rate=min(rate, 0.04))
        )

    (answer,) = simulated(sweep_spec(search(hi=1000)), server).searches
    assert (answer.outcome, answer.binding) == ("Bracketed", "")
    assert is_right(answer.passing.values[CONCURRENCY], 100)


@pytest.mark.parametrize("lo", [0, 16])
def test_a_dimension_that_is_no_load_is_probed_as_the_spec_says(lo):
    sweep = search(searchSpace=[{"path": "variables.extra", "lo": lo, "hi": 8192, "kind": "int"}])
    spec = sweep_spec(
        sweep, benchmark={"dataset": {"isl": "{{ 32 + extra }}", "osl": 8}}, variables={"extra": 1}
    )
    progress, _ = simulate(
        resolve_sweep(spec), lambda probe, _: measured(latency=30 + probe.values["variables.extra"] / 10)
    )
    assert is_right(answer_of(progress).passing.values["variables.extra"], 700)
    assert {(phase.requests, phase.concurrency_ramp) for (phase,) in phases(progress)} == {(20, None)}

"""The steady window, against the batching model's known truth."""

import math
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_runner.measure.compute import measure, whole_spans
from aiperf_runner.measure.requests import LATENCY, TTFT, Ending, Request, RequestTable
from aiperf_runner.measure.unfinished import unanswered
from aiperf_runner.measure.window import Load, Pacing, find_window
from hack.bench.virtual_job import ending_of, outcome_of, table_of
from hack.mock_server.drawn import Drawn, Scarce, draw_server
from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency, Limit, true_capacity
from hack.mock_server.virtual import Noise, Rate, Run, Users, Workload

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

SLA = (Limit(Latency.TTFT, 500), Limit(Latency.ITL, 30))
# Holds 167 users. A whole run's p95 misses from about 35.
BIG = Drawn(
    Server(6, 0.04, 0.025, 256, 8192, 400_000),
    Workload(1024, 256, 100, 25),
    Noise(),
    SLA,
    Latency.TTFT,
    Scarce.COMPUTE,
)
# Serves 8 at once and about 20 a second, and makes the rest wait with no harm to the time between tokens.
SMALL = Drawn(Server(10, 0.1, 0.01, 8), Workload(64, 32, 0, 6), Noise(), SLA[1:], Latency.ITL, Scarce.BATCH)


def table(*requests, opens=lambda _: True):
    """Each is its start and its length in seconds, and perhaps its ending."""
    made = RequestTable([LATENCY, "output_sequence_length", "good_request_count"])
    for number, (start, length, *rest) in enumerate(requests):
        ending = rest[0] if rest else Ending.SUCCEEDED
        values = {LATENCY: 1000 * length} if ending is Ending.SUCCEEDED else {}
        conversation = "" if opens(number) else None
        made.add(
            Request("load", True, ending, start, start, start + length, values, conversation=conversation)
        )
    return made


def test_the_opening_burst_does_not_fail_a_server_that_holds_its_users():
    outcome = outcome_of(table_of(Run(BIG.server, BIG.workload, Users(142), requests=852)), Users(142))
    assert outcome.steady.figures.value(TTFT, "p95") < 500 < outcome.summary.value(TTFT, "p95")
    assert [ending_of(BIG, Users(n), 6 * n).reason for n in (142, 217)] == ["Completed", "SLAViolated"]


def test_users_who_stay_in_step_fail_no_server_and_a_ramp_cures_them():
    even = replace(BIG, workload=Workload(1024, 256))  # holds 179
    in_step = ending_of(even, Users(150), 900)
    ramp = float(re.search(r"concurrencyRamp: (\d+)", in_step.message)[1])
    assert (in_step.reason, ending_of(even, Users(150, ramp), 900).reason) == ("Inconclusive", "Completed")
    assert ending_of(even, Users(233), 6 * 233).reason == "SLAViolated"


def test_six_requests_a_user_tell_a_load_within_capacity_from_one_beyond():
    within, beyond = Counter(), Counter()
    for seed in range(5002, 5014):
        drawn = draw_server(seed)
        capacity = true_capacity(drawn.server, drawn.workload, drawn.limits, requests=1000)
        under, over = math.floor(0.85 * capacity), math.ceil(1.3 * capacity)
        # With a handful of users, six each leave no request beyond a p95.
        within[ending_of(drawn, Users(under), max(6 * under, 40), seed).reason] += 1
        beyond[ending_of(drawn, Users(over), max(6 * over, 40), seed).reason] += 1
    # The p95 of a few dozen requests is now and then bad luck.
    assert (within["Completed"] >= 11, beyond) == (True, {"SLAViolated": 12})


@pytest.mark.parametrize("users", [4, 30, 142])
def test_a_short_run_cannot_tell_and_names_a_count_that_can(users):
    short = ending_of(BIG, Users(users), 2 * users)
    needed = int(re.search(r"send at least (\d+)", short.message)[1])
    assert (short.reason, ending_of(BIG, Users(users), needed).reason) == ("Inconclusive", "Completed")


@pytest.mark.parametrize("poisson", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_a_rate_whose_queue_keeps_growing_is_a_miss_though_no_figure_is_over(seed, poisson):
    assert ending_of(SMALL, Rate(17, poisson), 600, seed).reason == "Completed"
    overloaded = ending_of(SMALL, Rate(30, poisson), 600, seed)
    assert (overloaded.reason, "never stopped growing" in overloaded.message) == ("SLAViolated", True)


@pytest.mark.parametrize("seconds", [None, 30])
def test_steady_throughput_is_that_of_an_endless_run(seconds):
    workload = Workload(1024, 256, 200, 60)
    endless = outcome_of(table_of(Run(BIG.server, workload, Users(100), requests=6000)), Users(100))
    stop = {"seconds": seconds} if seconds else {"requests": 600}
    short = outcome_of(table_of(Run(BIG.server, workload, Users(100), **stop), seconds), Users(100))
    truth = endless.steady.figures.value("output_token_throughput")
    assert short.steady.figures.value("output_token_throughput") == pytest.approx(truth, rel=0.02)
    assert short.summary.value("output_token_throughput") < 0.985 * truth


@given(st.lists(st.floats(0.1, 0.9), min_size=40, max_size=40))
def test_the_window_does_not_depend_on_how_good_its_requests_are(lengths):
    rows = table(*((second, length) for second, length in enumerate(lengths)))
    assert list(find_window(rows, "load", Load(Pacing.USERS, 4)).span.rows) == list(range(4, 37))


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        (Load(Pacing.USERS, 1), range(40)),
        (Load(Pacing.SCRIPTED), range(40)),
        (Load(Pacing.USERS, 2, ramp_seconds=10), range(10, 39)),
        (Load(Pacing.USERS, 2, ends_by_sessions=True), range(2, 30)),
        (Load(Pacing.RATE, ramp_seconds=10), range(11, 40)),
    ],
)
def test_the_window_follows_the_loads_shape(load, expected):
    rows = table(*((second, 0.4) for second in range(40)), opens=lambda number: number % 10 == 0)
    assert list(find_window(rows, "load", load).span.rows) == list(expected)


def test_requests_that_a_duration_cut_off_do_not_flatter_a_percentile():
    lengths, starts = np.random.default_rng(7).exponential(1, 4000), np.linspace(0, 5, 4000)
    cut = [
        (s, n) if s + n < 5 else (s, 5 - s, Ending.UNFINISHED) for s, n in zip(starts, lengths, strict=True)
    ]
    rows, truth = table(*cut), 1000 * np.percentile(lengths, 90)
    assert measure(rows, whole_spans(rows)).value(LATENCY, "p90") == pytest.approx(truth, rel=0.05)
    assert 1000 * np.percentile([each[1] for each in cut if len(each) == 2], 90) < 0.85 * truth


def test_only_a_request_that_waited_far_longer_than_any_other_had_no_answer():
    rows = table((0, 0.5), (1, 0.6), (2, 8, Ending.UNFINISHED), (9, 1, Ending.UNFINISHED))
    assert unanswered(rows) == [2]


@given(st.lists(st.floats(0.01, 1e3), min_size=1, max_size=200))
def test_percentiles_are_numpys(lengths):
    rows = table(*((0, length) for length in lengths))
    found = measure(rows, whole_spans(rows)).metrics[LATENCY].stats
    expected = 1000 * np.array([np.mean(lengths), *np.percentile(lengths, [0, 50, 90, 95, 99, 100])])
    assert list(found.values()) == pytest.approx(expected, rel=1e-5)

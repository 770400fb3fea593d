from itertools import islice
from statistics import mean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hack.mock_server.drawn import draw_server
from hack.mock_server.scheduler import Request, Scheduler, Server
from hack.mock_server.truth import Latency, Limit, settled, true_capacity, true_rate
from hack.mock_server.virtual import Noise, Rate, Run, Users, Workload

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

ROUND_COSTS = {"step_ms": 10, "sequence_ms": 1, "prompt_token_ms": 0.1}


def step_by_step(server, requests):
    """Runs every step singly, as the real-time driver does, and checks the server's limits at each."""
    scheduler, now, unsent = Scheduler(server), 0, sorted(requests, key=lambda request: request.sent)
    while True:
        while unsent and unsent[0].sent <= now:
            scheduler.add(unsent.pop(0))
        if step := scheduler.begin_step(now):
            assert scheduler.running + len(step.prefilled) <= server.max_num_seqs
            assert scheduler.kv_tokens + len(scheduler.decoding) <= server.kv_cache_tokens
            now += step.seconds
            scheduler.end_step(step, now)
        elif unsent:
            now = unsent[0].sent
        else:
            assert scheduler.kv_tokens == 0
            return scheduler


def times_ms(requests):
    return [(round(1000 * each.first_token, 6), round(1000 * each.ended, 6)) for each in requests]


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        pytest.param({}, [(32, 56), (32, 56)], id="one batch"),
        pytest.param({"max_num_seqs": 1}, [(21, 43), (64, 86)], id="the second waits"),
        pytest.param({"kv_cache_tokens": 150}, [(21, 43), (64, 86)], id="the second prompt does not fit"),
        # Steps of 100 + 20 prompt tokens, then of a decode and the other 80.
        pytest.param({"max_num_batched_tokens": 120, "max_num_seqs": 2}, [(24, 56), (44, 67)], id="chunked"),
        # Both have two tokens at 44 ms. The second is preempted, and later computes 102 tokens again.
        pytest.param({"kv_cache_tokens": 203}, [(32, 55), (32, 76.2)], id="preempted"),
    ],
)
def test_two_requests_worked_out_by_hand(limits, expected):
    requests = [Request(0, 100, 3), Request(0, 100, 3)]
    step_by_step(Server(**ROUND_COSTS, **limits), requests)
    assert times_ms(requests) == expected


def test_cached_tokens_cost_nothing():
    request = Request(0, 100, 1, cached_tokens=80)
    step_by_step(Server(**ROUND_COSTS), [request])
    assert times_ms([request]) == [(13, 13)]


@given(
    seqs=st.integers(1, 12),
    budget=st.integers(12, 200),
    kv=st.integers(150, 900),
    load=st.builds(Users, st.integers(1, 20), st.sampled_from([0, 0.777]))
    | st.builds(Rate, st.floats(1, 50)),
    seed=st.integers(0, 1000),
)
def test_jumping_over_equal_steps_changes_no_time(seqs, budget, kv, load, seed):
    server = Server(10.01, 1.003, 0.1007, seqs, budget, kv)
    run = Run(server, Workload(40, 30, 10, 10), load, requests=40, seed=seed)
    ended = list(run)
    assert [each.ended for each in ended] == sorted(each.ended for each in ended)
    jumped = sorted(ended, key=lambda request: request.number)
    stepped = [Request(each.sent, each.input_tokens, each.output_tokens) for each in jumped]
    scheduler = step_by_step(server, stepped)
    assert [each.ended for each in jumped] == pytest.approx([each.ended for each in stepped])
    assert [each.first_token for each in jumped] == pytest.approx([each.first_token for each in stepped])
    assert run.scheduler.preemptions == scheduler.preemptions


@pytest.mark.parametrize("steps", range(4))
def test_an_aborted_request_frees_all_it_held(steps):
    scheduler, request = Scheduler(Server(max_num_seqs=1, max_num_batched_tokens=60)), Request(0, 100, 9)
    scheduler.add(request)
    for _ in range(steps):
        scheduler.end_step(scheduler.begin_step(0), 0)
    scheduler.abort(request)
    assert (scheduler.begin_step(0), scheduler.kv_tokens) == (None, 0)


def test_loads_keep_their_shape():
    def sent(load, **stop):
        return sorted(request.sent for request in Run(Server(), Workload(64, 640), load, **stop))

    assert sent(Users(4, ramp_seconds=2), requests=4) == [0, 0.5, 1, 1.5]
    assert sent(Rate(4, poisson=False), seconds=1) == [0, 0.25, 0.5, 0.75]
    assert len(sent(Rate(10), seconds=400)) == pytest.approx(4000, rel=0.05)


def test_run_noise_moves_whole_runs_and_a_seed_repeats():
    def latency(seed):
        run = Run(Server(), Workload(64, 64), Users(4), noise=Noise(step=0.05, run=0.02), seed=seed)
        return mean(Latency.REQUEST.of(islice(run, 40)))

    latencies = [latency(seed) for seed in range(200)]
    assert stdev(latencies) / mean(latencies) == pytest.approx(0.02, rel=0.2)
    assert latency(7) == latencies[7]


def test_true_capacity_is_where_the_arithmetic_puts_it():
    server = Server(step_ms=10, sequence_ms=1, prompt_token_ms=0)  # 20 users: 30 ms a token
    workload = Workload(16, 200)
    assert true_capacity(server, workload, [Limit(Latency.ITL, 30.5)], requests=500) == 20
    assert true_capacity(server, workload, [Limit(Latency.ITL, 10)], requests=500) == 0


def test_a_rate_whose_queue_grows_for_ever_is_not_held():
    server = Server(step_ms=10, sequence_ms=0, prompt_token_ms=0, max_num_seqs=5)  # 5 answers a second
    rate = true_rate(server, Workload(16, 100), [Limit(Latency.ITL, 11)], requests=2000)
    assert rate == pytest.approx(5, rel=0.01)
    assert true_rate(server, Workload(16, 100), [Limit(Latency.ITL, 9)], requests=200) == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_drawn_server_misses_its_binding_limit_above_its_capacity(seed):
    drawn = draw_server(seed)
    users = round(drawn.true_capacity() * 1.15) + 1
    sample = settled(drawn.server, drawn.workload, Users(users), users=users, requests=2000)
    assert drawn.binding in [limit.latency for limit in drawn.limits if not limit.holds(sample)]

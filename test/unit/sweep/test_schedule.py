import itertools

import pytest

from aiperf_operator.model.run import Run
from aiperf_operator.sweep.convergence import examine
from aiperf_operator.sweep.ledger import Chosen, Finished, decode, encode
from aiperf_operator.sweep.plan import resolve_sweep
from aiperf_operator.sweep.progress import Progress
from aiperf_operator.sweep.schedule import next_step
from hack.bench.simulation import simulate
from test.utils.sweeps import CONCURRENCY, failed, grid, measured, search, server_with_capacity, sweep_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

TWO = {"concurrency": [1, 2]}


def steady(variation, trial):
    return measured()


def chosen(spec, server=steady):
    return [entry for entry in simulate(resolve_sweep(spec), server)[1] if isinstance(entry, Chosen)]


def order(spec, server=steady):
    return [(run.variation, run.trial) for run in chosen(spec, server)]


def test_both_iteration_orders():
    trials = {"numRuns": 2}
    assert order(sweep_spec(grid(TWO), multiRun=trials)) == [(0, 0), (1, 0), (0, 1), (1, 1)]
    independent = grid(TWO, iterationOrder="independent")
    assert order(sweep_spec(independent, multiRun=trials)) == [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("iteration", "multi_run", "server", "expected"),
    [
        ("repeated", {}, steady, [True, True, True, True]),
        ("independent", {}, steady, [True, False, True, False]),
        ("independent", {}, lambda *_: failed("Evicted"), [True, True, True, True]),
        ("independent", {"disableWarmupAfterFirst": False}, steady, [True, True, True, True]),
        ("repeated", {"disableWarmupAfterFirst": True}, steady, [True, True, False, False]),
    ],
)
def test_warmup_is_kept_unless_the_server_is_warm(iteration, multi_run, server, expected):
    spec = sweep_spec(grid(TWO, iterationOrder=iteration), multiRun={"numRuns": 2, **multi_run})
    assert [run.warmup for run in chosen(spec, server)] == expected


@pytest.mark.parametrize(("iteration", "gaps"), [("independent", [30, 10, 30]), ("repeated", [10, 30, 10])])
def test_cooldowns(iteration, gaps):
    sweep = grid(TWO, iterationOrder=iteration, cooldownSeconds=10)
    _, ledger = simulate(
        resolve_sweep(sweep_spec(sweep, multiRun={"numRuns": 2, "cooldownSeconds": 30})), steady
    )
    ends = [entry.at for entry in ledger if isinstance(entry, Finished)]
    assert [later - earlier - 1 for earlier, later in itertools.pairwise(ends)] == gaps


@pytest.mark.parametrize(
    ("policy", "runs"),
    [({}, 5), ({"onChildFailure": "abort"}, 2), ({"maxFailures": 2}, 4), ({"maxFailures": 3}, 5)],
)
def test_failure_policy(policy, runs):
    spec = sweep_spec(grid({"concurrency": [1, 2, 3, 4, 5]}), failurePolicy=policy)
    assert len(order(spec, lambda v, _: failed("OOMKilled") if v.index % 2 else measured())) == runs


@pytest.mark.parametrize(
    ("rule", "latencies", "trials"),
    [
        ({"mode": "ci_width"}, [100, 102, 101, 99, 100, 100], 3),  # the interval is 25%, then 4.9% wide
        ({"mode": "ci_width", "threshold": 0.3}, [100, 102, 101, 99, 100, 100], 2),
        ({"mode": "cv"}, [100, 102, 0, 0, 0, 0], 2),
        ({"mode": "cv", "minRuns": 4}, [100] * 6, 4),
        ({"mode": "cv"}, [100, None, 102, 0, 0, 0], 3),
        ({"mode": "cv"}, [100, 200] * 3, 6),
        ({"mode": "cv"}, [0] * 6, 6),
        ({"mode": "ci_width"}, [0] * 6, 6),
    ],
)
def test_convergence_counts_successful_trials_only(rule, latencies, trials):
    def server(variation, trial):
        latency = latencies[trial]
        return failed("TimedOut", **measured(latency=100)) if latency is None else measured(latency=latency)

    multi_run = {"numRuns": 6, "convergence": {"metric": "request_latency", **rule}}
    spec = sweep_spec(grid(TWO, iterationOrder="independent"), multiRun=multi_run)
    assert order(spec, server) == [(variation, trial) for variation in (0, 1) for trial in range(trials)]


def run_examined(spec, samples):
    """Runs until the first variation is done; `samples` has the per-request latencies of each trial."""
    progress = Progress(resolve_sweep(spec))
    while not progress.variations[1:] or (1, 0) not in progress.runs:
        step = next_step(progress, 0)
        progress.apply(step.entries)
        for state in (progress.variations[index] for index in step.examine):
            progress.apply([examine(progress.plan, state, {"request_latency": samples[: len(state.runs)]})])
        for variation, trial in list(progress.active):
            progress.apply(
                [Finished(variation, trial, 0, Run.from_status({"phase": "Completed"} | measured()))]
            )
    return progress.variations[0]


def test_distribution_convergence_compares_the_last_trial_with_all_before_it():
    multi_run = {"numRuns": 5, "convergence": {"metric": "request_latency", "mode": "distribution"}}
    spec = sweep_spec(grid(TWO, iterationOrder="independent"), multiRun=multi_run)
    state = run_examined(spec, [list(range(100)), list(range(100, 200)), list(range(0, 200, 2))])
    assert (len(state.runs), state.converged) == (3, True)
    state = run_examined(spec, [[1.0]] + [[]] * 4)
    assert (len(state.runs), state.converged) == (5, False)


def test_a_trial_is_never_taken_to_converge_on_the_test_of_the_one_before():
    rule = {"metric": "request_latency", "mode": "distribution", "minRuns": 3}
    spec = sweep_spec(grid(TWO, iterationOrder="independent"), multiRun={"numRuns": 4, "convergence": rule})
    usual, slow = list(range(100)), list(range(500, 600))
    assert len(run_examined(spec, [usual, usual, slow, usual]).runs) == 4


def test_a_pooled_objective_is_the_percentile_of_all_requests():
    objectives = [{"metric": "request_latency", "stat": "p50", "direction": "minimize"}]
    spec = sweep_spec(
        search("bayesian", objectives=objectives, objectivePooling="pooled"), multiRun={"numRuns": 2}
    )
    assert run_examined(spec, [[1, 2, 3], [4, 1000]]).value("request_latency", "p50") == 3


def test_parallel_runs_never_share_a_server():
    urls = [
        ["http://a"],
        ["http://a:80/v1"],
        ["http://b"],
        ["http://c", "http://b"],
        ["http://c"],
        ["http://d"],
    ]
    spec = sweep_spec(grid({"endpoint.urls": urls}), parallelism=2, multiRun={"numRuns": 2})
    progress, ledger = simulate(resolve_sweep(spec), steady)
    assert progress.plan.lanes == [0, 0, 1, 1, 1, 2]
    running, widths = [], set()
    for entry in ledger:
        (running.append if isinstance(entry, Chosen) else running.remove)(
            progress.plan.lanes[entry.variation]
        )
        assert len(running) == len(set(running))
        widths.add(len(running))
    assert (max(widths), progress.finished) == (2, 12)


def test_every_spelling_of_a_service_takes_turns_with_the_others():
    same = ["svc:8000", "svc.team:8000/t/a", "svc.team.svc:8000", "SVC.team.svc.cluster.local.:8000/v1"]
    urls = [f"http://{each}" for each in (*same, "svc.other:8000", "svc:8001")]
    plan = resolve_sweep(sweep_spec(grid({"endpoint.url": urls}), parallelism=4), namespace="team")
    assert plan.lanes == [0, 0, 0, 0, 1, 2]


def test_early_stop_skips_higher_loads_of_the_same_series_only():
    def server(variation, trial):
        load, isl = variation.values[CONCURRENCY], variation.values["dataset.isl"]
        if isl == 1:
            return failed("ErrorRateExceeded") if load >= 2 else measured(load)
        return measured(min(load, 4) if isl == 2 else load)

    parameters = {"concurrency": [1, 2, 4, 8, 16, 32], "dataset.isl": [1, 2, 3]}
    progress, _ = simulate(resolve_sweep(sweep_spec(grid(parameters, earlyStop={}))), server)
    skipped = [tuple(state.variation.values.values()) for state in progress.variations if state.skipped]
    assert skipped == [(1, 4), (1, 8), (1, 16), (1, 32), (2, 16), (2, 32)]
    assert progress.finished == 12
    assert len(order(sweep_spec(grid(parameters)), server)) == 18


def test_early_stop_takes_no_small_step_for_saturation():
    spec = sweep_spec(grid({"concurrency": [100, 101, 102, 103]}, earlyStop={}))
    assert len(order(spec, lambda variation, _: measured(50 - variation.index / 10))) == 4


@pytest.mark.parametrize(
    "sweep",
    [
        grid({"concurrency": [1, 8, 64, 128]}, earlyStop={}),
        search("monotonic_sla"),
        search("smooth_isotonic"),
        search("bayesian", maxIterations=9),
        search(scenarios=[{"name": "a"}, {"name": "b"}], hi=16),
    ],
    ids=["grid", "monotonic", "isotonic", "bayesian", "scenarios"],
)
def test_a_restart_at_any_point_makes_the_same_next_choice(sweep):
    spec = sweep_spec(sweep, multiRun={"numRuns": 2})
    _, ledger = simulate(resolve_sweep(spec, "uid"), server_with_capacity(37))
    plan = resolve_sweep(spec, "uid")
    for length in range(len(ledger) + 1):
        progress = Progress(plan)
        progress.apply(decode(encode(entry)) for entry in ledger[:length])
        step = next_step(progress, 1e9)
        assert next_step(progress, 1e9) == step
        assert step.entries == ledger[length : length + len(step.entries)]
        assert bool(step.entries) == (length < len(ledger) and not progress.active)

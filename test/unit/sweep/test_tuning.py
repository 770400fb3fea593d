"""The tuner, on imagined copies whose capacities are known."""

import math
from random import Random

import pytest

from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.server.flags import flag_value
from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.child import aimed_at
from aiperf_operator.sweep.export import export_files
from aiperf_operator.sweep.ledger import decode, encode
from aiperf_operator.sweep.plan import resolve_sweep
from aiperf_operator.sweep.progress import Progress
from hack.bench.tuning.simulation import Copy, simulate_tuning
from test.utils.sweeps import CONCURRENCY, grid, measured, search, server_with_capacity, ttft_under
from test.utils.tuning import BATCH, by_batch, tuned, tuned_spec, tuned_sweep, workload

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]

CAPACITIES = {32: 30, 64: 60, 128: 100, 256: None}
ONE_RUN = grid({"concurrency": [4]})


def in_pod(**fields):
    return {"spec": {"template": {"spec": fields}}}


def rows(sweep):
    return {row.label: row for row in sweep.tuning.settings}


def test_the_winner_is_confirmed_and_losers_are_dropped_early():
    sweep = tuned_sweep()
    found = sweep.recommendation
    assert (found.action, found.settings, found.trials) == ("Change", {BATCH: 128}, 2)
    assert found.gain.ci_low < 100 / 60 - 1 < found.gain.ci_high
    assert [(row.outcome, row.value) for row in sweep.tuning.settings] == [
        *(("Measured", 100), ("Measured", 60), ("Dropped", None), ("OutOfMemory", None))
    ]
    assert sum(each.scenario == f"{BATCH}=32" for each in sweep.variations) == 1
    assert sweep.best == sweep.searches[0].passing
    assert 95 <= sweep.best.values[CONCURRENCY] <= 100
    assert sweep.tuning.gpu_hours == pytest.approx((8 * 120 + len(sweep.runs)) / 3600, abs=1e-3)
    files = export_files(sweep)
    assert Sweep.parse(files["aggregate.json"]).tuning == sweep.tuning
    assert len(files["settings.csv"].splitlines()) == 5


def test_with_nothing_better_the_present_settings_are_kept():
    found = tuned_sweep(start=by_batch({32: 30, 64: 60, 128: 60, 256: 60})).recommendation
    assert (found.action, found.settings, found.patch) == ("Keep", {BATCH: 64}, "")


def noisy(random, gain):
    def start(container):
        speed = 100 * (1 + gain * (flag_value(container, BATCH) == "128")) * math.exp(random.gauss(0, 0.03))
        return Copy(60, lambda variation, trial: measured(speed))

    return start


def test_luck_does_not_win_and_the_interval_holds_the_true_gain():
    """Each start of a server differs by 3%, so one of three equal settings usually looks better."""
    plan = resolve_sweep(tuned_spec(sweep=ONE_RUN))

    def recommendations(gain):
        runs = (simulate_tuning(plan, workload(), noisy(Random(seed), gain))[0] for seed in range(150))
        return [Snapshot(progress, ended=True).extract().recommendation for progress in runs]

    equal, better = recommendations(0), recommendations(0.2)
    assert sum(each.trials > 0 for each in equal) > 60
    assert sum(each.action == "Change" for each in equal) <= 5
    assert sum(each.settings == {BATCH: 128} for each in better) >= 145
    assert sum(each.gain.ci_low < 0.2 < each.gain.ci_high for each in better) >= 140


@pytest.mark.parametrize(("cost", "ranked_by"), [(None, "gpu"), ({"perReplicaHour": 3}, "cost")])
def test_more_gpus_must_pay_for_themselves(cost, ranked_by):
    patch = in_pod(containers=[{"name": "engine", "resources": {"limits": {"nvidia.com/gpu": "$value"}}}])
    tune = [{"arg": "--tensor-parallel-size", "patch": patch, "values": [1, 2, 4]}]

    def start(container):
        capacity = {"1": 40, "2": 100, "4": 150}[container["resources"]["limits"]["nvidia.com/gpu"]]
        return Copy(60, server_with_capacity(capacity))

    sweep = tuned_sweep(tuned_spec(server={"tune": tune}, cost=cost), start)
    assert (sweep.recommendation.settings, sweep.tuning.ranked_by) == (
        {"--tensor-parallel-size": 2},
        ranked_by,
    )
    assert sweep.recommendation.gain.mean == pytest.approx(0.25, abs=0.02)
    assert sweep.tuning.settings[0].cost_per_hour == (cost and 6)


def test_the_bottleneck_says_which_setting_to_move():
    tune = [
        {"arg": "--gpu-memory-utilization", "values": [0.7, 0.8, 0.9]},
        {"arg": BATCH, "values": [16, 32, 64, 128, 256, 512]},
    ]

    def start(container):
        batch = int(flag_value(container, BATCH))
        limit = {"bottleneck": {"reason": "BatchLimit" if batch < 200 else "DecodeBound"}}
        return Copy(60, lambda *run: server_with_capacity(min(batch, 200))(*run) | limit)

    progress = tuned(tuned_spec(server={"tune": tune}), start)
    assert [progress.studies.label(each) for each in progress.studies.screened()] == [
        *("present settings", f"{BATCH}=512")
    ]


def test_present_settings_that_do_not_work_lose_to_any_that_does():
    found = tuned_sweep(start=by_batch({32: 30, 64: None, 128: None, 256: None})).recommendation
    assert (found.action, found.settings, found.gain) == ("Change", {BATCH: 32}, None)
    assert "the present settings in none (OutOfMemory" in found.message


def test_a_winner_that_crashes_in_its_trials_gives_way_to_the_next():
    starts = []

    def start(container):
        starts.append(batch := int(flag_value(container, BATCH)))
        is_flaky = batch == 256 and starts.count(256) > 1
        return Copy(60, None if is_flaky else server_with_capacity(batch // 2))

    assert tuned_sweep(start=start).recommendation.settings == {BATCH: 128}


@pytest.mark.parametrize("gpu_hours", [0.01, 0.1, 0.3])
def test_the_budget_is_kept_and_leaves_room_for_the_trials(gpu_hours):
    values = range(64, 256, 16)
    spec = tuned_spec(values, server={"budget": {"gpuHours": gpu_hours}})
    sweep = tuned_sweep(spec, by_batch({batch: batch for batch in values}))
    assert sweep.tuning.gpu_hours <= gpu_hours
    assert sweep.recommendation.action == ("Change" if gpu_hours == 0.3 else "Keep")


@pytest.mark.parametrize(
    "block",
    [
        search(),
        search(scenarios=[{"name": "short"}, {"name": "long", "benchmark": {"dataset": {"isl": 64}}}]),
        search(
            slaFilters=[], slaTiers=[{"label": t, "filters": [ttft_under(int(t))]} for t in ("50", "100")]
        ),
        search("bayesian", maxIterations=10, hi=128, randomSeed=1),
        grid({"concurrency": [20, 50, 90]}, slaFilters=[ttft_under(100)], earlyStop={}),
    ],
    ids=["capacity", "scenarios", "tiers", "bayesian", "grid"],
)
def test_any_sweep_can_tune_and_its_ledger_gives_the_same_state(block):
    plan = resolve_sweep(tuned_spec(sweep=block, multiRun={"numRuns": 1 + (block["type"] == "grid")}))
    progress, ledger = simulate_tuning(plan, workload(), by_batch(CAPACITIES))
    assert (extract := Snapshot(progress, ended=True).extract()).recommendation.settings == {BATCH: 128}
    (replayed := Progress(plan)).apply(decode(encode(entry)) for entry in ledger)
    assert replayed.studies == progress.studies
    assert Snapshot(replayed, ended=True).extract() == extract


def test_no_url_of_a_run_leads_to_the_live_server():
    benchmark = {
        "endpoint": {"urls": ["https://gateway/qwen/v1/chat/completions", "http://other:8000"]},
        "serverMetrics": {"urls": ["http://server:8000/metrics"]},
    }
    plan = resolve_sweep(tuned_spec(sweep=ONE_RUN, benchmark=benchmark))
    spec = aimed_at(plan.child_spec(plan.variations[0], 0), "fd00::1", 8001, {"copy": "a"}, None)
    assert resolve_job(spec).benchmark.endpoint.urls == ["http://[fd00::1]:8001/v1/chat/completions"]
    assert spec["benchmark"]["serverMetrics"] == {}


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"tune": [{"values": [1]}]}, "changes nothing"),
        ({"tune": [{"image": "vllm:v1", "values": [1, 2]}]}, "Write $value where"),
        ({"tune": [{"arg": BATCH, "values": [1, "1"]}]}, "1 is listed twice"),
        ({"tune": [{"arg": BATCH, "values": [1]}] * 2}, "two entries are called"),
        ({"tune": [{"arg": "--api-key", "values": ["a"]}]}, "looks like a credential"),
        ({"tune": [{"patch": {"metadata": {"labels": "$value"}}, "values": [1]}]}, "only the pod's spec"),
        ({"tune": [{"patch": in_pod(hostPID="$value"), "values": [True]}]}, "may not change hostPID"),
        (
            {
                "tune": [
                    {"patch": in_pod(containers="$value"), "values": [[{"name": "a", "securityContext": {}}]]}
                ]
            },
            "may not change securityContext",
        ),
        ({"tune": None, "variants": [{"name": "a", "args": {"seqs": 1}}]}, "is not a flag"),
        (
            {"tune": None, "variants": [{"name": "a", "cost": {"perGpuHour": 1}}]},
            "need one in the same currency",
        ),
        ({"variants": [{"name": "a"}]}, "keep one"),
        ({"service": "live"}, "about the live server"),
    ],
)
def test_bad_tuning_is_refused_with_its_cause(server, cause):
    with pytest.raises(SpecError) as raised:
        resolve_sweep(tuned_spec(server=server))
    assert cause in str(raised.value)

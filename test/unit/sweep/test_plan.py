"""The variations of a sweep, their seeds and their jobs."""

import hashlib
import subprocess
import sys

import pytest

from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.sweep.ledger import Proposed
from aiperf_operator.sweep.plan import resolve_sweep
from test.utils.sweeps import CONCURRENCY, WARMUP, benchmarks, grid, search, sweep_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def seeds(spec, trial=0):
    plan = resolve_sweep(spec)
    return [plan.seed(variation, trial) for variation in plan.variations]


def hashed(text):
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big") % 2**63


def test_a_grid_sorts_its_resolved_paths_and_varies_the_last_fastest():
    plan = resolve_sweep(sweep_spec(grid({"concurrency": [4, 1], "dataset.isl": [8, 16]})))
    assert [variation.label for variation in plan.variations] == [
        f"dataset.isl={isl}, {CONCURRENCY}={concurrency}" for isl in (8, 16) for concurrency in (4, 1)
    ]


def test_a_zip_goes_in_lockstep():
    found = benchmarks(sweep_spec({"type": "zip", "parameters": {"concurrency": [1, 2], "requests": [5, 9]}}))
    assert [(each["phases"][0]["concurrency"], each["phases"][0]["requests"]) for each in found] == [
        (1, 5),
        (2, 9),
    ]


@pytest.mark.parametrize("kind", ["sobol", "latin_hypercube"])
def test_sampling_covers_the_range_evenly_and_follows_the_uid_unless_seeded(kind):
    def points(uid, **fields):
        dimensions = [
            {"path": "duration", "lo": 10, "hi": 90},
            {"path": "concurrency", "lo": 1, "hi": 64, "kind": "int", "scale": "log"},
            {"path": "dataset.isl", "choices": [8, 16]},
        ]
        plan = resolve_sweep(
            sweep_spec({"type": kind, "samples": 8, "dimensions": dimensions, **fields}), uid
        )
        assert plan.variations[3].label == f"{kind}_0003"
        return [tuple(variation.values.values()) for variation in plan.variations]

    found = points("a")
    assert sorted(int(duration // 10) for duration, _, _ in found) == list(range(1, 9))
    assert all(isinstance(concurrency, int) and 1 <= concurrency <= 64 for _, concurrency, _ in found)
    assert sorted(isl for _, _, isl in found) == [8] * 4 + [16] * 4
    assert found == points("a") != points("b")
    assert points("a", seed=1) == points("b", seed=1)


def test_seeds():
    assert seeds(sweep_spec(grid())) == [42, 43, 44]
    assert seeds(sweep_spec(grid(sameSeed=True), randomSeed=0)) == [0, 0, 0]
    assert seeds(sweep_spec(grid(), multiRun={"setConsistentSeed": False})) == [None] * 3
    varied = sweep_spec(grid({"concurrency": [2]}), multiRun={"numRuns": 2, "varySeedPerTrial": True})
    assert seeds(varied, 1) == [hashed(f"42:variation:{CONCURRENCY}=2:trial:1")]
    plan = resolve_sweep(sweep_spec(search()))
    probes = [plan.probe(Proposed(index, 0, {CONCURRENCY: 1}), index) for index in (0, 1)]
    assert [plan.seed(probe, 0) for probe in probes] == [42, hashed("42:variation:search_iter_0001")]


def test_endpoints_are_compared_on_the_same_prompts_unless_told_otherwise():
    servers = {"endpoint.url": ["http://a", "http://b"]}
    assert seeds(sweep_spec(grid(servers))) == [42, 42]
    assert seeds(sweep_spec(grid(servers, sameSeed=False))) == [42, 43]
    varied = sweep_spec(grid(servers), multiRun={"numRuns": 2, "varySeedPerTrial": True})
    assert len({*seeds(varied, 0)}) == len({*seeds(varied, 1)}) == 1
    assert seeds(varied, 0) != seeds(varied, 1)


def test_a_child_gets_the_job_fields_and_none_of_the_sweeps():
    spec = sweep_spec(
        grid(),
        timeoutSeconds=60,
        ttlSecondsAfterFinished=5,
        failurePolicy={"onChildFailure": "abort", "retries": 2},
        multiRun={"numRuns": 2},
        childMetadata={"labels": {"team": "a"}},
    )
    plan = resolve_sweep(spec)
    child = plan.child_spec(plan.variations[1], 0)
    del child["benchmark"]
    assert child == {"timeoutSeconds": 60, "failurePolicy": {"retries": 2}, "randomSeed": 43}


def test_dropping_the_warmup_leaves_a_valid_job():
    base = WARMUP | {"profiling": {"type": "concurrency", "requests": 9, "seamless": True}}
    plan = resolve_sweep(sweep_spec(grid(), benchmark=base))
    job = resolve_job(plan.child_spec(plan.variations[0], 1, warmup=False))
    assert [phase.name for phase in job.benchmark.phases] == ["profiling"]


@pytest.mark.parametrize(
    ("fields", "stop", "expected"),
    [
        ({}, {}, [("profiling", 1400, None)]),
        ({}, {"duration": 9}, [("profiling", None, 9)]),
        ({"slaPrecision": "tight"}, {"duration": 9}, [("profiling", 10000, 9)]),
        ({"planner": "smooth_isotonic"}, {"requests": 1500}, [("profiling", 1500, None)]),
        (
            {"planner": "smooth_isotonic", "slaWarmupSeconds": 0},
            {"requests": 1500},
            [("profiling", 1500, None)],
        ),
        ({"slaWarmupSeconds": 5}, {"requests": 1500}, [("warmup", None, 5), ("profiling", 1500, None)]),
    ],
)
def test_a_probe_gets_its_requests_and_warmup(fields, stop, expected):
    plan = resolve_sweep(
        sweep_spec(search(**fields), benchmark={"profiling": {"type": "concurrency", **stop}})
    )
    probe = plan.probe(Proposed(0, 0, {CONCURRENCY: 700}), 0)
    phases = resolve_job(plan.child_spec(probe, 0)).benchmark.phases
    assert [(phase.name, phase.requests, phase.duration) for phase in phases] == expected
    assert {phase.concurrency for phase in phases} == {700}


def test_botorch_options_say_what_runs_instead():
    (note,) = resolve_sweep(sweep_spec(search("optuna", optunaAcquisition="qlognei"))).notes
    assert "TPE" in note.message
    assert "qlognei" in note.message
    assert not resolve_sweep(sweep_spec(search("optuna", optunaSampler="tpe"))).notes


@pytest.mark.timeout(30)
def test_planning_a_grid_imports_nothing_heavy():
    program = (
        "import sys; import aiperf_operator.controllers.sweep;"
        "from aiperf_operator.sweep.plan import resolve_sweep;"
        f"resolve_sweep({sweep_spec(grid())!r}); print({{'numpy', 'scipy', 'optuna'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_same_seed_holds_when_each_trial_has_its_own():
    spec = sweep_spec(
        grid({"concurrency": [1, 2]}) | {"sameSeed": True}, multiRun={"numRuns": 2, "varySeedPerTrial": True}
    )
    assert [len(set(seeds(spec, trial))) for trial in (0, 1)] == [1, 1]
    assert seeds(spec, 0) != seeds(spec, 1)


def test_a_probe_sends_enough_requests_to_reach_its_load():
    load = {"profiling": {"type": "concurrency", "requests": 200}}
    plan = resolve_sweep(sweep_spec(search("monotonic_sla", hi=1024), benchmark=load))
    probes = (plan.probe(Proposed(0, 0, {CONCURRENCY: each}, False), 0) for each in (8, 1024))
    assert [each.document["benchmark"]["phases"][0]["requests"] for each in probes] == [200, 2048]


def test_a_cap_on_concurrency_raises_no_requests():
    load = {"profiling": {"type": "poisson", "rate": 1, "requests": 200}}
    plan = resolve_sweep(sweep_spec(search("monotonic_sla", hi=1024), benchmark=load))
    probe = plan.probe(Proposed(0, 0, {CONCURRENCY: 1024}), 0)
    assert probe.document["benchmark"]["phases"][0]["requests"] == 200

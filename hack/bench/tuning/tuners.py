"""Three ways to tune a drawn server: ours, Optuna over our search, and a grid of NVIDIA's searches."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any

import optuna

from aiperf_operator.analysis.bottleneck import find_bottleneck
from aiperf_operator.model.aggregate import Aggregate
from aiperf_operator.model.bottleneck import Cause
from aiperf_operator.server.flags import flag_value
from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.plan import resolve_sweep
from controller_runtime import Object
from hack.bench import bottleneck
from hack.bench.capacity import ours, rivals
from hack.bench.capacity.cases import Case, Kind, Result
from hack.bench.tuning.simulation import Copy, simulate_tuning
from hack.bench.tuning.world import PARALLEL, Values, World
from hack.bench.virtual_job import outcome_of, status_of
from hack.mock_server.drawn import Drawn
from hack.mock_server.virtual import Users

GAP_SECONDS = 5.9  # from one run's end to the next one's start
GRID_SAMPLE = 4  # settings whose searches stand for those of the whole grid


@dataclass(frozen=True)
class Trial:
    values: Values
    users_a_gpu: float  # as measured
    gpu_seconds: float


def our_tuner(world: World) -> Aggregate:
    present = world.drawn(world.present)
    assert present
    gpus = {"spec": {"template": {"spec": {"containers": [{"name": "vllm", **_gpus("$value")}]}}}}
    tune = [
        {"arg": name, "values": values, "patch": gpus if name == PARALLEL else None}
        for name, values in world.knobs.items()
    ]
    server = {"copyOf": {"kind": "Deployment", "name": "vllm"}, "tune": tune, "budget": {"gpuHours": 1000}}
    args = [f"{name}={value}" for name, value in world.present.items()]
    container = {"name": "vllm", "image": "vllm", "args": args, **_gpus(str(world.gpus(world.present)))}
    workload = {"metadata": {}, "spec": {"template": {"spec": {"containers": [container]}}}}
    seeds = itertools.count(1000 * world.seed + 1)  # the truth has seed 0

    def start(copy: Object) -> Copy:
        drawn = world.drawn({name: float(flag_value(copy, name) or 0) for name in world.knobs})
        return Copy(
            world.load_seconds, (lambda probe, _: _probe(drawn, probe, next(seeds))) if drawn else None
        )

    plan = resolve_sweep(ours.manifest(_case(present, world.seed)) | {"server": server})
    progress, _ = simulate_tuning(plan, workload, start, gap_seconds=GAP_SECONDS)
    return Snapshot(progress, ended=True).extract()


def optuna_trials(world: World) -> Iterator[Trial]:
    """TPE with its defaults, from the present settings. A setting that it asks for again is free."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=world.seed))
    study.enqueue_trial({name: values.index(world.present[name]) for name, values in world.knobs.items()})
    known: dict[tuple[float, ...], Trial] = {}
    for number in range(300):
        asked = study.ask()
        values = {name: each[asked.suggest_int(name, 0, len(each) - 1)] for name, each in world.knobs.items()}
        if (key := tuple(values.values())) not in known:
            seconds, users = world.load_seconds, 0.0
            if drawn := world.drawn(values):
                case = _case(drawn, 1000 * world.seed + number)
                found = ours.result_of(ours.run_search(case, ours.manifest(case)))
                seconds, users = seconds + found.seconds(GAP_SECONDS), found.answer
            known[key] = Trial(values, users / world.gpus(values), seconds * world.gpus(values))
            yield known[key]
        study.tell(asked, known[key].users_a_gpu)


def grid_gpu_seconds(world: World, ask: Callable[[str, Case], Result]) -> float:
    """With NVIDIA's quicker planner. The searches' mean time is taken from a sample of the settings."""
    settings = list(world.settings())
    working = [(each, drawn) for each in settings if (drawn := world.drawn(each))]
    sample = Random(world.seed).sample(working, GRID_SAMPLE)
    search = min(
        fmean(ask(name, _case(drawn, world.seed)).seconds(GAP_SECONDS) * world.gpus(v) for v, drawn in sample)
        for name in rivals.PLANNERS
    )
    return sum(map(world.gpus, settings)) * world.load_seconds + len(working) * search


def _case(drawn: Drawn, seed: int) -> Case:
    return Case(drawn, Kind.USERS, truth=0, lo=1, seed=seed)


def _gpus(count: str) -> Object:
    return {"resources": {"limits": {"nvidia.com/gpu": count}}}


def _probe(drawn: Drawn, probe: Variation, seed: int) -> dict[str, Any]:
    """With the bottleneck, as the product names it from the server's metrics."""
    phase = probe.document["benchmark"]["phases"][-1]
    load = Users(phase["concurrency"], phase.get("concurrencyRamp", 0))
    case = bottleneck.Case(Cause.UNKNOWN, drawn.server, drawn.workload, [load], math.inf, drawn.noise)
    table, run, seen = bottleneck.watch(replace(case, seed=seed, requests=phase["requests"]))
    return status_of(outcome_of(table, load)) | {"bottleneck": find_bottleneck(run, seen).to_json()}

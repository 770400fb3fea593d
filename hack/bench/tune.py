"""Our tuner beside Optuna and a full grid, on drawn servers whose best setting is known.

python -m hack.bench.tune [--servers N] [--first-seed N] [--alone]
"""

import argparse
import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import TypeVar

from aiperf_operator.model.aggregate import Aggregate
from hack.bench.capacity import rivals
from hack.bench.capacity.cache import cached
from hack.bench.search import print_table
from hack.bench.tuning import tuners
from hack.bench.tuning import world as worlds
from hack.bench.tuning.world import Values, World, draw_world, true_best, true_capacity
from hack.tools import tool

T = TypeVar("T")

NEAR = 0.03
OPTUNA_SETTINGS = (10, 15, 20, 30)
_MODEL = hashlib.sha256(Path(worlds.__file__).read_bytes()).hexdigest()[:8]


@dataclass(frozen=True)
class Outcome:
    shortfall: float  # of the chosen setting's true capacity for each GPU, against the best one's
    gpu_hours: float
    settings: int  # that were tried


def kept(world: World, name: str, compute: Callable[[], T]) -> T:
    return cached(f"tune-{_MODEL}-{world.seed}-{name}", compute)


def users_a_gpu(world: World, values: Values) -> float:
    name = "-".join(f"{value:g}".replace(".", "_") for value in values.values())
    return kept(world, name, partial(true_capacity, world, values)) / world.gpus(values)


def shortfall(world: World, values: Values) -> float:
    _, most = kept(world, "best", partial(true_best, world))
    return max(1 - users_a_gpu(world, values) / most, 0)


def of_ours(world: World, found: Aggregate) -> Outcome:
    assert found.recommendation
    assert found.tuning
    chosen = found.recommendation.settings
    return Outcome(shortfall(world, chosen), found.tuning.gpu_hours, len(found.tuning.settings))


def of_optuna(world: World, count: int) -> Outcome:
    most = max(OPTUNA_SETTINGS)
    trials = kept(world, "optuna", lambda: list(itertools.islice(tuners.optuna_trials(world), most)))[:count]
    chosen = max(trials, key=lambda each: each.users_a_gpu).values
    return Outcome(shortfall(world, chosen), sum(each.gpu_seconds for each in trials) / 3600, len(trials))


def row(name: str, outcomes: Sequence[Outcome], ours: Sequence[Outcome]) -> list[str]:
    ratios = [each.gpu_hours / own.gpu_hours for each, own in zip(outcomes, ours, strict=True)]
    return [
        name,
        f"{sum(each.shortfall <= NEAR for each in outcomes)} of {len(outcomes)}",
        f"{fmean(each.shortfall for each in outcomes):.1%}",
        f"{fmean(each.settings for each in outcomes):.1f}",
        f"{median(each.gpu_hours for each in outcomes):.2f}",
        f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})",
    ]


def print_gains(tuned: Sequence[tuple[World, Aggregate]]) -> None:
    changes = [(world, each) for world, found in tuned if (each := found.recommendation) and each.patch]
    gains = [
        (users_a_gpu(world, each.settings) / users_a_gpu(world, world.present) - 1, each.gain)
        for world, each in changes
        if each.gain and users_a_gpu(world, world.present)
    ]
    wrong = sum(truth <= 0 for truth, _ in gains)
    held = sum(gain.ci_low <= truth <= gain.ci_high for truth, gain in gains)
    print(f"Changes recommended: {len(changes)}, of which not truly better: {wrong}")
    print(f"Intervals that hold the true gain: {held} of {len(gains)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=10_000, help="tune on seeds below 1,000")
    parser.add_argument("--alone", action="store_true", help="leave out Optuna and the grid")
    args = parser.parse_args()
    drawn = [draw_world(args.first_seed + number) for number in range(args.servers)]
    tuned = [(world, tuners.our_tuner(world)) for world in drawn]
    ours = list(itertools.starmap(of_ours, tuned))
    rows = [row("Ours, confirmed", ours, ours)]
    if not args.alone:
        for count in OPTUNA_SETTINGS:
            rows.append(row(f"Optuna, {count} settings", [of_optuna(each, count) for each in drawn], ours))
        with rivals.engine(tool("aiperf").resolve().with_name("python")) as ask:
            seconds = [kept(each, "grid", partial(tuners.grid_gpu_seconds, each, ask)) for each in drawn]
        grid = [Outcome(0, s / 3600, len(list(w.settings()))) for w, s in zip(drawn, seconds, strict=True)]
        rows.append(["Grid of NVIDIA's searches", "", "", *row("", grid, ours)[3:]])
    print_table(["Tuner", "Within 3%", "Mean shortfall", "Settings", "GPU hours", "Times ours"], rows)
    print_gains(tuned)


if __name__ == "__main__":
    main()

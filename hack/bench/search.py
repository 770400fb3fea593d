"""Our searches' error and probe count beside NVIDIA's, on the same noisy synthetic latency curves.

python -m hack.bench.search [--curves N]
"""

import argparse
import itertools
import json
import statistics
import subprocess
from pathlib import Path

from aiperf_operator.sweep.plan import resolve_sweep
from aiperf_operator.sweep.search.advice import point_of
from hack.bench.curves import BENCHMARK, SHAPES, Curve, sweep_block
from hack.bench.simulation import simulate
from hack.tools import tool

PLANNERS = ("monotonic_sla", "smooth_isotonic", "bayesian")
NOISES = (0.02, 0.10)
Case = tuple[str, str, float, int]


def ours(planner: str, shape: str, noise: float, seed: int) -> tuple[float, int]:
    curve = Curve(shape, noise, seed)
    plan = resolve_sweep({"benchmark": BENCHMARK, "sweep": sweep_block(planner, seed)})
    counts = {"total_requests": BENCHMARK["profiling"]["requests"]}
    progress, _ = simulate(plan, lambda probe, _: {"summary": curve.measure(*probe.values.values()) | counts})
    passing = progress.advice(0).answers[0].passing
    return (next(iter(point_of(passing[0]).values())) if passing else 0), len(progress.variations)


def nvidias(cases: list[Case]) -> list[tuple[float, int]]:
    command = [str(tool("aiperf").resolve().with_name("python")), "-m", "hack.bench.nvidia_planners"]
    root = Path(__file__).parents[2]
    done = subprocess.run(
        command, input=json.dumps(cases), cwd=root, stdout=subprocess.PIPE, text=True, check=True
    )
    return [(answer, probes) for answer, probes in json.loads(done.stdout.splitlines()[-1])]


def row(cases: list[Case], results: list[tuple[float, int]]) -> str:
    """A search with no answer counts as 100% off."""
    errors = [
        answer / Curve(*case[1:]).capacity - 1 for case, (answer, _) in zip(cases, results, strict=True)
    ]
    mean_error = statistics.mean(map(abs, errors))
    too_high = sum(error > 0.05 for error in errors) / len(errors)
    return f"{mean_error:.1%} | {too_high:.0%} | {statistics.mean(probes for _, probes in results):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=int, default=40, help="of each shape")
    curves = parser.parse_args().curves
    print(
        "| Planner | Noise | Error | Too high | Probes | NVIDIA: error | Too high | Probes |\n"
        + "|---" * 8
        + "|"
    )
    for planner, noise in itertools.product(PLANNERS, NOISES):
        cases = [(planner, shape, noise, seed) for shape in SHAPES for seed in range(curves)]
        results = [ours(*case) for case in cases]
        print(
            f"| `{planner}` | {noise:.0%} | {row(cases, results)} | {row(cases, nvidias(cases))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

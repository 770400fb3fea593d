"""Whole sweeps of 10 to 5,000 runs, with the real manager and results service on a real apiserver.

No pod runs: once a job is launched, the benchmark ends it by writing its status.
"""

import asyncio
import random
import statistics
import time
from contextlib import aclosing
from typing import Any

import orjson

from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from controller_runtime import Object, Selection
from controller_runtime.meta import key_of, status_of
from hack.bench.arena import Arena, arena, cpu_seconds, memory_mib
from hack.bench.simulation import BENCHMARK
from hack.cluster.shell import REPOSITORY

TRIALS = 5
SIZES = (10, 200, 5000)
METRICS = "request_throughput output_token_throughput time_to_first_token inter_token_latency request_latency"
STATS = ("avg", "min", "max", "p50", "p90", "p95", "p99")


def grid_spec(runs: int) -> Object:
    return {
        "benchmark": BENCHMARK,
        "sweep": {"type": "grid", "parameters": {"concurrency": list(range(1, runs // TRIALS + 1))}},
        "multiRun": {"numRuns": TRIALS},
    }


def summary(variation: int) -> dict[str, Any]:
    """Throughput and latency both rise with the load, which puts many points on the Pareto front."""
    tags = [*METRICS.split(), "input_sequence_length", "output_sequence_length", "time_to_second_token"]
    metrics = {tag: {stat: (variation + 1) * random.uniform(1, 1.001) for stat in STATS} for tag in tags}
    return {**metrics, "total_requests": 5000}


async def play_jobs(place: Arena, namespace: str, runs: int) -> list[float]:
    """Returns the milliseconds from each job's end to the next one's creation."""
    gaps, ended_at, ended = [], 0.0, set[str]()
    changes = place.client.watch(AIPERF_JOB, Selection(namespace), "", seconds=7200, silence=120)
    async with aclosing(changes):
        async for change, job in changes:
            if change == "ADDED" and ended:
                gaps.append(1000 * (time.perf_counter() - ended_at))
            if "workload" in status_of(job) and (name := key_of(job).name) not in ended:
                status = {"phase": "Completed", "summary": summary(int(name.split("-")[1][1:]))}
                await place.client.patch(AIPERF_JOB, job, {"status": status}, subresource="status")
                ended.add(name)
                ended_at = time.perf_counter()
                if len(ended) == runs:
                    return gaps
    raise RuntimeError("the watch ended before the sweep did")


async def measure(place: Arena, runs: int) -> str:
    namespace = f"runs-{runs}"
    await place.new_namespace(namespace)
    with place.operator(namespace) as operator:
        manager = operator.manager
        await asyncio.sleep(3)
        cpu, started = cpu_seconds(manager), time.perf_counter()
        sweep = await place.client.create(
            AIPERF_SWEEP, {"metadata": {"namespace": namespace, "name": "bench"}, "spec": grid_spec(runs)}
        )
        gaps = await play_jobs(place, namespace, runs)
        while "completionTime" not in status_of(sweep):
            await asyncio.sleep(0.02)
            sweep = await place.client.get(AIPERF_SWEEP, key_of(sweep))
        if sweep["status"]["completedRuns"] != runs:
            raise RuntimeError(f"the sweep ended as {sweep['status']['phase']}")
        tenth = max(len(gaps) // 10, 1)
        cells = (
            time.perf_counter() - started,
            statistics.median(gaps[:tenth]),
            statistics.median(gaps[-tenth:]),
            statistics.quantiles(gaps, n=100, method="inclusive")[98],
            1000 * (cpu_seconds(manager) - cpu) / runs,
            len(orjson.dumps(sweep["status"])) / 1024,
            memory_mib(manager),
        )
    return f"| {runs:,} | {' | '.join(f'{cell:.3g}' for cell in cells)} |"


async def main() -> None:
    gap = "Gap, first tenth (ms) | Last tenth | p99"
    print(f"| Runs | Whole (s) | {gap} | CPU a run (ms) | Status (KiB) | Memory (MiB) |")
    print("|---" * 8 + "|")
    async with arena() as place:
        place.plane.install_crds("-k", REPOSITORY / "config/crd")
        for runs in SIZES:
            print(await measure(place, runs), flush=True)


if __name__ == "__main__":
    asyncio.run(main())

"""What the job metrics add to one scrape, with the caches filled in memory.

python -m hack.bench.scrape
"""

import statistics
import time
import timeit
from functools import partial

from prometheus_client import CollectorRegistry, generate_latest

from aiperf_operator.controllers import metrics
from controller_runtime import Clock, Store
from controller_runtime.meta import format_time


def finished_jobs(count: int) -> Store:
    jobs = Store()
    for number in range(count):
        summary = {tag: dict.fromkeys(metrics.STATS, 1.5) for tag in (*metrics.RATES, *metrics.LATENCIES)}
        status = {
            "phase": "Completed",
            "completionTime": format_time(number),
            "summary": summary | {"error_rate": 0},
        }
        metadata = {"namespace": f"team-{number % 20}", "name": f"job-{number}", "resourceVersion": "1"}
        jobs.observe({"metadata": metadata, "status": status})
    return jobs


def main() -> None:
    for count in (200, 10_000):
        metrics.register(
            registry := CollectorRegistry(), finished_jobs(count), Store(), lambda: True, Clock()
        )
        seconds = timeit.repeat(
            partial(generate_latest, registry), timer=time.process_time, number=1, repeat=9
        )
        series = sum(len(family.samples) for family in registry.collect())
        print(f"{count} jobs: {series} series, median {1000 * statistics.median(seconds):.0f} ms of CPU")


if __name__ == "__main__":
    main()

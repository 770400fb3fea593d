"""Synthetic servers with a known capacity. Standard library only: the engine's Python reads this too."""

import math
import random
from collections import Counter
from typing import Any

SLA_MS = 200.0
MAX_CONCURRENCY = 1024
MAX_ITERATIONS = 30
SHAPES = ("linear", "knee", "cliff")


def sweep_block(planner: str, seed: int) -> dict[str, Any]:
    return {
        "type": "adaptive_search",
        "planner": planner,
        "searchSpace": [{"path": "concurrency", "lo": 1, "hi": MAX_CONCURRENCY, "kind": "int"}],
        "objectives": [{"metric": "request_throughput", "direction": "maximize"}],
        "slaFilters": [{"metricTag": "time_to_first_token", "stat": "p95", "op": "le", "threshold": SLA_MS}],
        "maxIterations": MAX_ITERATIONS,
        "randomSeed": seed,
    }


BENCHMARK: dict[str, Any] = {
    "model": "mock",
    "endpoint": {"urls": ["http://server:8000"], "streaming": True},
    "dataset": {"type": "synthetic"},
    "profiling": {"type": "concurrency", "requests": 5000},
}


class Curve:
    """`capacity` is the highest concurrency whose latency, without noise, is within the SLA."""

    def __init__(self, shape: str, noise: float, seed: int) -> None:
        self._shape, self._noise, self._seed = shape, noise, seed
        self.capacity = round(math.exp(random.Random(seed).uniform(math.log(10), math.log(800))))
        self._visits = Counter[int]()

    def measure(self, concurrency: int) -> dict[str, dict[str, float]]:
        """The nth visit to a load draws the same noise for every planner."""
        self._visits[concurrency] += 1
        draw = random.Random(f"{self._seed}:{concurrency}:{self._visits[concurrency]}")
        load = concurrency / (self.capacity + 0.5)
        share_of_sla = {
            "linear": 0.2 + 0.8 * load,
            "knee": 0.25 + 0.75 * load**4,
            "cliff": 0.4 + 0.2 * load if load < 1 else 3 * load,
        }[self._shape]
        return {
            "time_to_first_token": {"p95": SLA_MS * share_of_sla * draw.lognormvariate(0, self._noise)},
            "request_throughput": {"avg": 100 * load / (1 + load) * draw.lognormvariate(0, self._noise / 2)},
        }

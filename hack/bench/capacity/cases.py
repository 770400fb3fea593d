"""A capacity question and its true answer. The engine's Python reads this too, so it imports no product."""

from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean
from typing import Any

from hack.mock_server.drawn import Drawn, Scarce
from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency, Limit
from hack.mock_server.virtual import QUIET, Load, Rate, Run, Users, Workload

RANGE = 4096  # the highest load that may be tried, over the lowest
MAX_ITERATIONS = 30


class Kind(StrEnum):
    """The values are the fields of a phase."""

    USERS = "concurrency"
    RATE = "rate"


@dataclass(frozen=True)
class Case:
    drawn: Drawn
    kind: Kind
    truth: float
    lo: float
    seed: int

    @property
    def hi(self) -> float:
        return RANGE * self.lo

    @property
    def sla(self) -> list[dict[str, Any]]:
        return [
            {"metricTag": each.latency.value, "stat": "p95", "op": "lt", "threshold": each.ms}
            for each in self.drawn.limits
        ]

    def load(self, amount: float) -> Load:
        return Users(round(amount)) if self.kind is Kind.USERS else Rate(amount)


@dataclass(frozen=True)
class Result:
    answer: float  # 0 if there is none
    pods: int
    load_seconds: float
    interval: tuple[float, float] | None = None

    def seconds(self, gap_seconds: float) -> float:
        return self.load_seconds + self.pods * gap_seconds


def case_of(drawn: Drawn, kind: Kind, seed: int) -> Case:
    if kind is Kind.USERS:
        return Case(drawn, kind, drawn.true_capacity(), 1, seed)
    # The range starts at the rate of one lone user, or as little below it as leaves the truth well inside.
    # A lower start would only flatter us, as the others spend most of their time there.
    truth = drawn.true_rate()
    lo = 1000 / fmean(Latency.REQUEST.of(Run(drawn.server, drawn.workload, Users(1), requests=100)))
    while lo > truth / 2 > 0:
        lo /= 2
    return Case(drawn, kind, truth, lo, seed)


def _typical(costs: tuple[float, float, float], lengths: tuple[int, int], ttft: float, itl: float) -> Drawn:
    limits = Limit(Latency.TTFT, ttft), Limit(Latency.ITL, itl)
    return Drawn(Server(*costs), Workload(*lengths), QUIET, limits, Latency.ITL, Scarce.COMPUTE)


# A small and a large model on one GPU, with even lengths and round limits.
TYPICAL = (
    _typical((6, 0.04, 0.025), (512, 128), 500, 30),
    _typical((6, 0.04, 0.025), (1024, 256), 500, 30),
    _typical((14, 0.08, 0.07), (1024, 256), 2000, 60),
    _typical((14, 0.08, 0.07), (4096, 512), 2000, 60),
)

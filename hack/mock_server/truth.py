"""What a server truly holds: found with long runs in virtual time, their start discarded."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

import numpy as np

from hack.mock_server.scheduler import Request, Server
from hack.mock_server.virtual import Load, Noise, Rate, Run, Users, Workload

SETTLING_ROUNDS = 10
"""Requests a user that a run discards."""
MEASURED_ROUNDS = 15
MOST_USERS = 20_000


class Latency(StrEnum):
    """The values are the engine's metric tags."""

    TTFT = "time_to_first_token"
    ITL = "inter_token_latency"
    REQUEST = "request_latency"

    def of(self, requests: Iterable[Request]) -> list[float]:
        """In milliseconds, as the engine defines it."""
        match self:
            case Latency.TTFT:
                return [1000 * (each.first_token - each.sent) for each in requests]
            case Latency.REQUEST:
                return [1000 * (each.ended - each.sent) for each in requests]
            case Latency.ITL:
                return [
                    1000 * (each.ended - each.first_token) / (each.output_tokens - 1)
                    for each in requests
                    if each.output_tokens > 1
                ]

    def percentile(self, requests: Iterable[Request], percentile: float = 95) -> float:
        return float(np.percentile(self.of(requests), percentile))


@dataclass(frozen=True)
class Limit:
    latency: Latency
    ms: float
    percentile: float = 95

    def holds(self, requests: Iterable[Request]) -> bool:
        return self.latency.percentile(requests, self.percentile) < self.ms


def settled(
    server: Server, workload: Workload, load: Load, *, users: int, requests: int, step_noise: float = 0
) -> list[Request]:
    """At least `requests` from the middle of an endless run that has about `users` in flight."""
    start = SETTLING_ROUNDS * users
    run = Run(server, workload, load, noise=Noise(step=step_noise))
    return list(islice(run, start, start + max(requests, MEASURED_ROUNDS * users)))


def true_capacity(
    server: Server,
    workload: Workload,
    limits: Sequence[Limit],
    *,
    step_noise: float = 0,
    requests: int = 10_000,
) -> int:
    """The most users within all limits, to 0.5%; 0 if one user misses. `requests` is a run's least length."""

    def holds(users: float, length: int) -> bool:
        count = round(users)
        if count > MOST_USERS:
            raise ValueError(f"these limits hold for over {MOST_USERS} users: add one on TTFT")
        sample = settled(server, workload, Users(count), users=count, requests=length, step_noise=step_noise)
        return all(limit.holds(sample) for limit in limits)

    rough = _highest(lambda users: holds(users, requests // 20), start=8, factor=2, within=0.1, whole=True)
    return round(
        _highest(lambda users: holds(users, requests), max(rough, 1), factor=1.1, within=0.005, whole=True)
    )


def true_rate(
    server: Server,
    workload: Workload,
    limits: Sequence[Limit],
    *,
    poisson: bool = True,
    step_noise: float = 0,
    requests: int = 30_000,
) -> float:
    """The most requests a second within all limits and with a queue that stays bounded, to 0.5%, or 0."""
    batch = min(server.max_num_seqs, server.kv_cache_tokens // workload.input_tokens)
    flat_out = settled(server, workload, Users(2 * batch), users=batch, requests=requests // 3)
    ceiling = (len(flat_out) - 1) / (flat_out[-1].ended - flat_out[0].ended)
    alone = Run(server, workload, Users(1), requests=100)
    floor = 1 / float(np.mean(Latency.REQUEST.of(alone)))  # the server is idle 999 parts in 1,000

    def holds(rate: float, length: int) -> bool:
        if rate >= ceiling:
            return False
        users = math.ceil(batch * rate / ceiling)  # an upper bound, as answers are slowest flat out
        load = Rate(rate, poisson)
        sample = settled(server, workload, load, users=users, requests=length, step_noise=step_noise)
        return all(limit.holds(sample) for limit in limits)

    rough = _highest(lambda rate: holds(rate, requests // 20), ceiling, factor=1.5, within=0.06, least=floor)
    return _highest(lambda rate: holds(rate, requests), max(rough, floor), 1.06, within=0.005, least=floor)


def _highest(
    holds: Callable[[float], bool],
    start: float,
    factor: float,
    *,
    within: float,
    least: float = 1,
    whole: bool = False,
) -> float:
    """Brackets from `start` in steps of `factor`, then bisects. 0 if nothing from `least` up holds."""
    down, up = (math.floor, math.ceil) if whole else (float, float)
    if holds(start):
        low = start
        while holds(high := up(low * factor)):
            low = high
    else:
        high = start
        while (low := down(high / factor)) >= least and not holds(low):
            high = low
        if low < least:
            return 0
    while high > low * (1 + within) and (middle := down((low + high) / 2)) > low:
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low

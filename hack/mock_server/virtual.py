"""Drives the scheduler in virtual time: an hour of load takes a fraction of a second.

for request in Run(Server(), Workload(1024, 256), Users(64), requests=400):
    print(request.sent, request.first_token, request.ended)
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from random import Random

from hack.mock_server.scheduler import Request, Scheduler, Server

# A user's next request needs this long to arrive, so it misses the step that begins as its last one ends.
TURNAROUND_SECONDS = 0.001


@dataclass(frozen=True)
class Workload:
    """Lengths are normally distributed, as the engine's synthetic ones are."""

    input_tokens: int
    output_tokens: int
    input_stddev: float = 0
    output_stddev: float = 0


@dataclass(frozen=True)
class Noise:
    """Standard deviations, as shares of a step's time."""

    step: float = 0
    """From one step to the next."""
    run: float = 0
    """From one run to the next: a whole run is faster or slower."""


QUIET = Noise()


@dataclass(frozen=True)
class Users:
    """A closed loop: each user sends again when its answer ends."""

    count: int
    ramp_seconds: float = 0
    """The users start evenly spread over this time."""


@dataclass(frozen=True)
class Rate:
    """An open loop: requests arrive whatever the server does."""

    per_second: float
    poisson: bool = True


Load = Users | Rate


class Run:
    """Iterating yields each request as it ends, so a caller can stop early, and go on later.

    Sending starts at time 0 and stops after `requests` or `seconds`, whichever comes first, or never. What is
    in flight then still ends. Between two requests, `scheduler` shows the queue, the batch and the KV cache.
    """

    def __init__(
        self,
        server: Server,
        workload: Workload,
        load: Load,
        *,
        requests: float = math.inf,
        seconds: float = math.inf,
        noise: Noise = QUIET,
        seed: int = 0,
    ) -> None:
        self.scheduler = Scheduler(server)
        self.now = 0.0
        self.in_flight: dict[Request, None] = {}
        """Sent and not yet yielded, oldest first."""
        self._ending = self._simulate(workload, load, requests, seconds, noise, seed)

    def __iter__(self) -> Iterator[Request]:
        return self._ending

    def _simulate(
        self, workload: Workload, load: Load, requests: float, seconds: float, noise: Noise, seed: int
    ) -> Iterator[Request]:
        scheduler, in_flight = self.scheduler, self.in_flight
        # Separate streams, so that one seed gives the same lengths and gaps under any load.
        lengths = _lengths(workload, Random(f"lengths {seed}"))
        gap = Random(f"arrivals {seed}").expovariate
        jitter = Random(f"noise {seed}").gauss
        slowness = math.exp(jitter(0, noise.run))
        arrivals = [0.0]  # a heap
        if isinstance(load, Users):
            arrivals = [load.ramp_seconds * user / load.count for user in range(load.count)]
        now, sent = 0.0, 0

        while True:
            while arrivals and arrivals[0] <= now:
                at = heappop(arrivals)
                if sent >= requests or at >= seconds:
                    continue
                sent += 1
                request = Request(at, *next(lengths))
                scheduler.add(request)
                in_flight[request] = None
                if isinstance(load, Rate):
                    heappush(arrivals, at + (gap(1) if load.poisson else 1) / load.per_second)

            step = scheduler.begin_step(now)
            if step is None:
                if not arrivals:
                    return
                now = arrivals[0]
                continue
            repeats, each = step.repeats, step.seconds * slowness
            if noise.step:  # the mean of `repeats` independent steps
                each *= max(0.1, jitter(1, noise.step / math.sqrt(repeats)))
            if arrivals and now + repeats * each > arrivals[0]:
                repeats = math.ceil((arrivals[0] - now) / each)
                repeats = min(repeats, step.repeats)  # rounding
            self.now = now = now + repeats * each

            for request in scheduler.end_step(step, now, repeats):
                if isinstance(load, Users):
                    heappush(arrivals, now + TURNAROUND_SECONDS)
                del in_flight[request]
                yield request


def _lengths(workload: Workload, random: Random) -> Iterator[tuple[int, int]]:
    while True:
        yield (
            max(1, round(random.gauss(workload.input_tokens, workload.input_stddev))),
            max(1, round(random.gauss(workload.output_tokens, workload.output_stddev))),
        )

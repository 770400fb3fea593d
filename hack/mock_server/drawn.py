"""Servers drawn at random, each with a workload and limits, for judging a method against a known truth."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from random import Random

from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency, Limit, settled, true_capacity, true_rate
from hack.mock_server.virtual import Noise, Users, Workload

FEWEST_USERS, MOST_USERS = 3, 2000


class Scarce(StrEnum):
    """What the server has run out of at its capacity."""

    COMPUTE = "compute"
    BATCH = "batch"
    KV_CACHE = "kv_cache"


@dataclass(frozen=True)
class Drawn:
    server: Server
    workload: Workload
    noise: Noise
    limits: tuple[Limit, ...]
    binding: Latency
    """The limit that ends a closed loop's capacity. The others have room there."""
    scarce: Scarce

    def true_capacity(self) -> int:
        return true_capacity(self.server, self.workload, self.limits, step_noise=self.noise.step)

    def true_rate(self, *, poisson: bool = True) -> float:
        return true_rate(self.server, self.workload, self.limits, poisson=poisson, step_noise=self.noise.step)


def draw_server(seed: int) -> Drawn:
    """Capacities are spread evenly, on a log scale, from about 3 to about 2,000 users."""
    random = Random(f"server {seed}")
    users = math.floor(_log_uniform(random, FEWEST_USERS, MOST_USERS))
    binding = random.choice(list(Latency))
    # A full batch or cache makes requests wait, which the time between tokens does not show.
    scarce = Scarce.COMPUTE if binding is Latency.ITL else random.choice(list(Scarce))
    workload = _draw_workload(random)
    server = _draw_limits(random, _draw_costs(random, workload, users), workload, users, scarce)
    noise = Noise(step=random.uniform(0.02, 0.1), run=random.uniform(0.002, 0.01))

    # The binding limit lies between what `users` and one more get.
    at, above = (
        settled(server, workload, Users(count), users=count, requests=2000, step_noise=noise.step)
        for count in (users, users + 1)
    )
    between = random.uniform(0.2, 0.8)
    limits = []
    for latency in Latency:
        ms = (1 - between) * latency.percentile(at) + between * latency.percentile(above)
        if latency is binding:
            limits.append(Limit(latency, ms))
        elif latency is Latency.TTFT or random.random() < 0.5:
            limits.append(Limit(latency, ms * _log_uniform(random, 1.3, 4)))
    return Drawn(server, workload, noise, tuple(limits), binding, scarce)


def _draw_workload(random: Random) -> Workload:
    input_tokens = round(_log_uniform(random, 128, 4096))
    output_tokens = round(_log_uniform(random, 64, 512))
    return Workload(
        input_tokens,
        output_tokens,
        input_stddev=round(input_tokens * random.uniform(0.05, 0.3)),
        output_stddev=round(output_tokens * random.uniform(0.1, 0.3)),
    )


def _draw_costs(random: Random, workload: Workload, users: int) -> Server:
    """At `users`, the load adds 1 to 6 times the base cost to an average step."""
    step_ms = _log_uniform(random, 4, 25)
    each_user_ms = step_ms * _log_uniform(random, 1, 6) / users
    prefill_share = random.uniform(0.15, 0.85)
    return Server(
        step_ms,
        sequence_ms=each_user_ms * (1 - prefill_share),
        prompt_token_ms=each_user_ms * prefill_share * workload.output_tokens / workload.input_tokens,
    )


def _draw_limits(random: Random, costs: Server, workload: Workload, users: int, scarce: Scarce) -> Server:
    def room(resource: Scarce) -> float:
        return random.uniform(0.75, 0.97) if resource is scarce else _log_uniform(random, 1.3, 4)

    max_num_seqs = math.floor(users * room(Scarce.BATCH))
    mean_context = workload.input_tokens + workload.output_tokens / 2
    longest_request = 3 * (workload.input_tokens + workload.output_tokens)  # over six standard deviations
    mean_step_tokens = users * (1 + workload.input_tokens / workload.output_tokens)
    return replace(
        costs,
        max_num_seqs=max_num_seqs if scarce is Scarce.BATCH else max_num_seqs + 1,
        max_num_batched_tokens=max(
            random.choice((2048, 4096, 8192, 16384)), max_num_seqs + 1, round(2 * mean_step_tokens)
        ),
        kv_cache_tokens=max(round(users * mean_context * room(Scarce.KV_CACHE)), longest_request),
    )


def _log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))

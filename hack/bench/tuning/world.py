"""A drawn server with three or four settings, and the true capacity of each combination of them.

The engine's Python reads the servers too, so nothing here imports the product.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

from hack.mock_server.drawn import Drawn, Scarce
from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency, Limit, settled
from hack.mock_server.virtual import Noise, Run, Users, Workload

BATCH, STEP_TOKENS, MEMORY = "--max-num-seqs", "--max-num-batched-tokens", "--gpu-memory-utilization"
PARALLEL, DRAFT = "--tensor-parallel-size", "--draft-tokens"
TRUTH_REQUESTS = 4000

Values = dict[str, float]


@dataclass(frozen=True)
class World:
    """Memory is counted in shares of one GPU's."""

    seed: int
    knobs: dict[str, list[float]]
    present: Values
    costs: Server  # on one GPU, with no draft tokens
    workload: Workload
    noise: Noise
    limits: tuple[Limit, ...]
    load_seconds: float
    weights: float
    cache_tokens: float  # that would fit into all of a GPU
    buffers: float  # outside the engine's share, at the largest batch and step
    scaling: float  # the power of the GPUs by which steps get quicker
    acceptance: float  # of a draft token

    def settings(self) -> Iterator[Values]:
        return (dict(zip(self.knobs, row, strict=True)) for row in itertools.product(*self.knobs.values()))

    def gpus(self, values: Values) -> int:
        return int(values.get(PARALLEL, 1))

    def drawn(self, values: Values) -> Drawn | None:
        """None if it runs out of memory as it starts."""
        gpus, drafts = self.gpus(values), values.get(DRAFT, 0)
        fullness = sum(values[name] / max(self.knobs[name]) for name in (BATCH, STEP_TOKENS)) / 2
        cache = round((gpus * values[MEMORY] - self.weights) * self.cache_tokens)
        longest = 3 * (self.workload.input_tokens + self.workload.output_tokens)
        if values[MEMORY] + self.buffers * fullness / gpus > 1 or cache < longest:
            return None
        # Speculation gets more tokens out of a step's fixed cost, and pays for those that are rejected.
        tokens_a_step = sum(self.acceptance**n for n in range(int(drafts) + 1))
        speed = gpus**self.scaling
        server = Server(
            self.costs.step_ms * (1 + 0.1 * drafts) / tokens_a_step / speed,
            self.costs.sequence_ms * (1 + drafts) / tokens_a_step / speed,
            self.costs.prompt_token_ms / speed,
            int(values[BATCH]),
            int(max(values[STEP_TOKENS], values[BATCH])),
            cache,
        )
        return Drawn(server, self.workload, self.noise, self.limits, Latency.TTFT, Scarce.COMPUTE)


def draw_world(seed: int) -> World:
    """With only compute short, one GPU holds 20 to 150 users. The present settings are any that start."""
    random = Random(f"tuning {seed}")

    def spread(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    users, prompt, answer = round(spread(20, 150)), round(spread(256, 4096)), round(spread(64, 512))
    workload = Workload(prompt, answer, prompt * random.uniform(0.05, 0.3), answer * random.uniform(0.1, 0.3))
    step_ms, added, prefill = spread(4, 25), spread(1, 6), random.uniform(0.15, 0.85)
    each_ms = step_ms * added / users
    costs = Server(step_ms, each_ms * (1 - prefill), each_ms * prefill * answer / prompt, 4096, 8192, 10**8)
    noise = Noise(random.uniform(0.02, 0.1), random.uniform(0.002, 0.01))
    sample = settled(costs, workload, Users(users), users=users, requests=500, step_noise=noise.step)
    binding = random.choice(list(Latency))
    limits = tuple(
        Limit(each, each.percentile(sample) * (1 if each is binding else spread(1.2, 3)))
        for each in Latency
        if each in (binding, Latency.TTFT) or random.random() < 0.5
    )
    lowest_batch = 2 ** round(math.log2(users * spread(0.15, 0.6)))
    knobs: dict[str, list[float]] = {
        BATCH: [lowest_batch * 2**n for n in range(4)],
        STEP_TOKENS: [1024, 2048, 4096, 8192] if random.random() < 0.5 else [512, 2048, 8192, 16384],
        MEMORY: [0.7, 0.8, 0.9, 0.95],
    }
    fourth: list[dict[str, list[float]]] = [{}, {PARALLEL: [1, 2, 4]}, {DRAFT: [0, 1, 3]}]
    knobs |= random.choice(fourth)
    weights = random.uniform(0.2, 0.6)
    cache_tokens = users * (prompt + answer / 2) * spread(0.6, 2.5) / (0.9 - weights)
    hardware = weights, cache_tokens, random.uniform(0.03, 0.15), random.uniform(0.7, 0.98)
    world = World(
        seed, knobs, {}, costs, workload, noise, limits, spread(60, 400), *hardware, random.uniform(0.4, 0.8)
    )
    while True:
        present = {name: random.choice(values) for name, values in knobs.items()}
        if world.drawn(present):
            return replace(world, present=present)


def true_capacity(world: World, values: Values, at_least: int = 1) -> int:
    """In users, to 0.5%. It is 0 if that is under `at_least`, which takes little to find out."""
    if (drawn := world.drawn(values)) is None:
        return 0

    def holds(users: int) -> bool:
        start, run = 4 * users, Run(drawn.server, drawn.workload, Users(users), noise=Noise(drawn.noise.step))
        sample = list(islice(run, start, start + max(2 * users, 100)))
        if any(each.latency.percentile(sample) > 1.6 * each.ms for each in drawn.limits):
            return False
        sample = list(islice(run, max(TRUTH_REQUESTS, 15 * users)))
        return all(each.holds(sample) for each in drawn.limits)

    if not holds(low := at_least):
        return 0
    step = 0.02
    while holds(high := math.ceil(low * (1 + step))):
        low, step = high, 3 * step
    while high > low * 1.005 and (middle := (low + high) // 2) > low:
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def true_best(world: World) -> tuple[Values, float]:
    """The setting that holds the most users a GPU, and how many. Few need more than one short run."""
    best, most = world.present, 0.0
    for values in reversed(list(world.settings())):
        gpus = world.gpus(values)
        if users := true_capacity(world, values, math.floor(most * gpus * 1.005) + 1):
            best, most = values, users / gpus
    return best, most

"""Servers whose limit is known by construction, run in virtual time and named by the product's own code.

python -m hack.bench.bottleneck FIRST_SEED COUNT
"""

import bisect
import math
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from aiperf_operator.analysis.bottleneck import find_bottleneck
from aiperf_operator.model.bottleneck import Bottleneck, Cause
from aiperf_operator.model.run import Run
from aiperf_runner.measure.activity import Activity, Reading, find_activity
from aiperf_runner.measure.compute import measure, whole_spans
from aiperf_runner.measure.figures import Steady
from aiperf_runner.measure.requests import EDGE_GAPS, Ending, RequestTable
from aiperf_runner.measure.window import Load, Pacing, find_window
from hack.bench.virtual_job import table_of
from hack.mock_server import virtual
from hack.mock_server.scheduler import Request, Server, Step
from hack.mock_server.virtual import Noise, Rate, Users, Workload

KINDS = [cause for cause in Cause if cause is not Cause.UNKNOWN]
LEAST_SECONDS = 20


@dataclass(frozen=True)
class Case:
    truth: Cause
    server: Server
    workload: Workload
    loads: list[virtual.Load]  # one for each replica
    seconds: float
    noise: Noise
    is_cut_off: bool = False  # by a duration with no grace period, so that there is no drain
    delay: float = 0  # in a gateway, before each request reaches the server
    seed: int = 0
    requests: float = math.inf  # of each replica


def draw_case(seed: int) -> Case:
    """One resource is short by a clear margin. Lengths, pacing, replicas and the run's ending all vary."""
    random = Random(f"bottleneck {seed}")

    def spread(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    truth, users = KINDS[seed % len(KINDS)], round(spread(6, 200))
    prompt, answer, step_ms = round(spread(128, 4096)), round(spread(64, 512)), spread(4, 25)
    variety = random.uniform(0.1, 0.3) if random.random() < 0.7 else 0
    workload = Workload(prompt, answer, prompt * variety, answer * variety)
    # What the load adds to a step's fixed cost, and how much of that is for prompts.
    added, prefill = spread(0.2, 3), random.uniform(0.15, 0.85)
    if truth is Cause.NOT_SATURATED:
        added = spread(0.05, 0.5)
    elif truth in (Cause.PREFILL_BOUND, Cause.DECODE_BOUND):
        added, lesser = spread(2, 8), random.uniform(0.05, 0.3)
        prefill = lesser if truth is Cause.DECODE_BOUND else 1 - lesser
    each_ms, context = step_ms * added / users, prompt + answer / 2
    batch, kv_cache = users * spread(2, 4), users * (prompt + answer) * spread(2.5, 5)
    if truth is Cause.BATCH_LIMIT:
        batch = users * random.uniform(0.3, 0.85)
    elif truth is Cause.KV_CACHE_FULL:
        kv_cache = max(users * context * random.uniform(0.3, 0.8), 2.5 * (prompt + answer))
    step_tokens = max(random.choice((2048, 8192, 16384)), batch, 3 * users * (1 + prompt / answer))
    if truth is Cause.PREFILL_BOUND and random.random() < 0.3:  # prompts queue for a place in a step
        step_tokens = max(batch, users * (1 + prompt / answer) * random.uniform(0.4, 0.8))
    costs = step_ms, each_ms * (1 - prefill), each_ms * prefill * answer / prompt
    server = Server(*costs, int(batch), int(step_tokens), int(kv_cache))

    latency = answer * step_ms * (1 + added) / 1000
    load: virtual.Load = Users(users, latency if random.random() < 0.5 else 0)
    if truth in (Cause.NOT_SATURATED, Cause.OUTSIDE_SERVER) and random.random() < 0.3:
        load = Rate(0.8 * users / latency)
    elif truth in (Cause.BATCH_LIMIT, Cause.KV_CACHE_FULL) and random.random() < 0.3:
        load = Rate(1.2 * users / latency)
    loads = [load] * random.choice((1, 1, 2, 3))
    if truth is Cause.UNEVEN_REPLICAS:
        loads = [*loads, Users(int(users * random.uniform(0, 0.45)))]
    delay = latency * spread(1, 4) if truth is Cause.OUTSIDE_SERVER else 0
    seconds = max((latency + delay) * random.uniform(8, 14), LEAST_SECONDS)
    noise = Noise(random.uniform(0.02, 0.1), random.uniform(0.002, 0.01))
    return Case(truth, server, workload, loads, seconds, noise, random.random() < 0.2, delay, seed)


def _scraped(case: Case, replica: int, readings: list[Reading]) -> Iterator[tuple[Request, float, float]]:
    """Takes a reading about once a second, in the middle of whichever step is then running.

    With each request come the seconds that its first and its last gaps took.
    """
    seed = case.seed * 10 + replica
    load = case.loads[replica]
    stop = {"seconds": case.seconds, "requests": case.requests}
    run = virtual.Run(case.server, case.workload, load, **stop, noise=case.noise, seed=seed)
    scheduler, end_step, random = run.scheduler, run.scheduler.end_step, Random(seed)
    due, ended, ended_seconds = 0.0, 0, 0.0
    step_ends = [0.0]

    def read_until(now: float) -> None:
        nonlocal due
        while due < now:
            kv_cache = scheduler.kv_tokens / case.server.kv_cache_tokens
            gauges = scheduler.running, len(scheduler.waiting), kv_cache
            readings.append(Reading(due, *gauges, scheduler.preemptions, None, None, ended, ended_seconds))
            due += random.uniform(0.7, 1.3)

    def read_and_end(step: Step, now: float, repeats: int = 1) -> list[Request]:
        read_until(now)
        each = (now - max(step_ends[-1], now - 2 * step.seconds * repeats)) / repeats
        step_ends.extend(now - each * left for left in reversed(range(repeats)))
        return end_step(step, now, repeats)

    scheduler.end_step = read_and_end  # type: ignore[method-assign]
    for request in run:
        ended, ended_seconds = ended + 1, ended_seconds + request.ended - request.sent
        first = bisect.bisect_left(step_ends, request.first_token)
        head = step_ends[min(first + EDGE_GAPS, len(step_ends) - 1)] - request.first_token
        tail = request.ended - step_ends[max(len(step_ends) - 1 - EDGE_GAPS, first)]
        yield replace(request, sent=request.sent - case.delay), head, tail
    read_until(case.seconds if math.isfinite(case.seconds) else run.now)


def observe(case: Case) -> tuple[Run, Activity]:
    return watch(case)[1:]


def watch(case: Case) -> tuple[RequestTable, Run, Activity]:
    readings: list[list[Reading]] = [[] for _ in case.loads]
    requests = [each for number, into in enumerate(readings) for each in _scraped(case, number, into)]
    table = table_of((request for request, _, _ in requests), case.seconds if case.is_cut_off else None)
    for row in table.ending_as(Ending.SUCCEEDED, range(len(table))):
        _, table.heads[row], table.tails[row] = requests[row]
    users = [load for load in case.loads if isinstance(load, Users)]
    shape = (
        Load(Pacing.USERS, sum(u.count for u in users), users[0].ramp_seconds) if users else Load(Pacing.RATE)
    )
    window = find_window(table, "load", shape)
    seen = find_activity(table, [window], readings)
    steady = Steady(span.start, span.end, measure(table, [span])) if (span := window.span) else None
    sent = Activity.from_json(replace(seen, engine="vllm", keeps_connections=True).to_json())
    assert sent
    return table, Run(summary=measure(table, whole_spans(table)), steady=steady), sent


def named(case: Case) -> Bottleneck:
    return find_bottleneck(*observe(case))


def main(first: int, count: int) -> None:
    answers: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}
    for case in map(draw_case, range(first, first + count)):
        reason = named(case).reason
        answers[case.truth]["right" if reason == case.truth else reason] += 1
    answers["All"] = sum(answers.values(), Counter[str]())
    for kind, counts in answers.items():
        print(f"{kind:15} {dict(counts.most_common())}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

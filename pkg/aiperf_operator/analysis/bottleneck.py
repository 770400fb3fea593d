"""Names what limited the server, from what it and our requests did in the steady window."""

import math
from typing import NamedTuple

from aiperf_operator.analysis.step_time import StepTime, split_step_time
from aiperf_operator.model.bottleneck import Bottleneck, Cause
from aiperf_operator.model.run import Run
from aiperf_operator.model.server import Engine, flags_of
from aiperf_runner.measure.activity import FEWEST_READINGS, FULL_BATCH, Activity
from aiperf_runner.measure.requests import LATENCY, OUTPUT_TOKENS, TTFT

MIN_SEEN = 0.8  # of our requests; with fewer, some replicas were not scraped
MIN_QUEUED = 0.25  # of the readings
KV_CACHE_FULL, KV_CACHE_ROOMY = 0.9, 0.7
MIN_PREEMPTED = 0.02  # of the requests
BATCH_FULL, BATCH_ROOMY = 0.5, 0.2  # of the readings with a queue
STANDING_QUEUE = 0.7  # of the readings
UNEVEN_RATIO = 1.5
OUTSIDE, SOME_OUTSIDE = 0.4, 0.25  # of a request's time
MIN_READINGS_FOR_GAUGES = 8
SATURATED = 0.5  # of a step's time is owed to the load: a tenth more users then add under 5% of throughput
CONNECTION_REUSE = "benchmark.endpoint.connectionReuse"


class _Flags(NamedTuple):
    batch: str
    memory: str
    step_tokens: str
    decode: str
    decode_advice: str = "spread the model over more GPUs with {}, quantize it, or add replicas"


_FLAGS: dict[str, _Flags] = {
    Engine.VLLM: _Flags(
        "--max-num-seqs", "--gpu-memory-utilization", "--max-num-batched-tokens", "--tensor-parallel-size"
    ),
    Engine.SGLANG: _Flags(
        "--max-running-requests", "--mem-fraction-static", "--chunked-prefill-size", "--tp-size"
    ),
    Engine.TENSORRT_LLM: _Flags(
        "--max_batch_size", "--kv_cache_free_gpu_memory_fraction", "--max_num_tokens", "--tp_size"
    ),
    Engine.LLAMA_CPP: _Flags(
        "--parallel",
        "--ctx-size",
        "--ubatch-size",
        "--threads",
        "raise {} or --n-gpu-layers, use a smaller quantization, or add replicas",
    ),
}


class _Answer(NamedTuple):
    cause: Cause
    message: str
    setting: str | None = None


def find_bottleneck(run: Run, seen: Activity) -> Bottleneck:
    if seen.readings < FEWEST_READINGS or seen.engine not in _FLAGS:
        return Bottleneck(reason=Cause.UNKNOWN.value, message=seen.note or "the server's engine is not known")
    step, flags = split_step_time(seen.pace, _own_prompt_share(run, seen), seen.replicas), _FLAGS[seen.engine]
    answer = (
        _partly_seen(run, seen)
        or _uneven(seen)
        or _queue(run, seen, step, flags)
        or _outside(seen)
        or _compute(seen, step, flags)
    )
    return Bottleneck(
        reason=answer.cause.value,
        message=answer.message,
        setting=answer.setting,
        evidence=_evidence(seen, step),
    )


def foreign_share(seen: Activity) -> float:
    """Of the requests that the server ended, the share that cannot have been ours."""
    extra = (seen.served or 0) - seen.most_ended
    return extra / seen.served if seen.served and extra >= 3 else 0


def _own_prompt_share(run: Run, seen: Activity) -> float:
    first, whole = run.value(TTFT), run.value(LATENCY)
    if not first or not whole or seen.running < 2 * seen.replicas:  # alone, a prompt delays nobody
        return 0
    not_running = max(seen.waiting / max(seen.running + seen.waiting, 1), _outside_share(seen) or 0)
    return max(first / whole - not_running, 0) / (1 - not_running) if first < whole and not_running < 1 else 0


def _partly_seen(run: Run, seen: Activity) -> _Answer | None:
    if run.summary.error_rate > 1 - MIN_SEEN:
        return _Answer(Cause.UNKNOWN, f"{run.summary.error_rate:.0%} of the requests failed")
    if seen.served is None or seen.served + 1 >= MIN_SEEN * seen.fewest_ended:
        return None
    return _Answer(
        Cause.UNKNOWN,
        f"the metrics cover only {seen.served / seen.fewest_ended:.0%} of our requests, so other replicas "
        "served the rest; name the server's pods in spec.server, and fix their number",
    )


def _uneven(seen: Activity) -> _Answer | None:
    turns = seen.most_ended / max(seen.in_flight, 1)
    chance = 3 * math.sqrt((seen.busiest + seen.idlest) / max(min(seen.readings, turns), 1))
    differs = seen.busiest >= max(UNEVEN_RATIO * seen.idlest, seen.idlest + chance, 1.5)
    if not differs or seen.idlest_queued > STANDING_QUEUE:  # if each has a queue, spreading gains nothing
        return None
    held = f"the busiest of {seen.replicas:.0f} replicas held {seen.busiest:.1f} requests"
    held += f", and the idlest {seen.idlest:.1f}"
    if seen.keeps_connections:
        advice = f"set {CONNECTION_REUSE} to never, or balance by request in a gateway"
        return _Answer(Cause.UNEVEN_REPLICAS, f"{held}; {advice}", CONNECTION_REUSE)
    return _Answer(Cause.UNEVEN_REPLICAS, f"{held}; check the balancer, and whether one replica is slower")


def _queue(run: Run, seen: Activity, step: StepTime, flags: _Flags) -> _Answer | None:
    waited = f"{seen.waiting:.1f} requests waited on average"
    # What arrives during a step waits for the next one, however much room there is. llama.cpp counts only
    # those that found no free slot.
    arrivals_a_step = seen.running / max(run.value(OUTPUT_TOKENS) or 1, 1)
    has_queue = seen.queued >= MIN_QUEUED and (
        seen.engine == Engine.LLAMA_CPP or seen.waiting > 2 * arrivals_a_step
    )
    is_batch_full, kv_cache = _is_batch_full(run, seen, step, flags), seen.queued_kv_cache
    # With room for few requests, the cache is full as soon as one more does not fit.
    no_room = min(KV_CACHE_FULL, 1 - seen.replicas / max(seen.running, 1))
    full = KV_CACHE_FULL if is_batch_full else max(no_room, KV_CACHE_ROOMY)
    was_preempting = seen.preemptions >= max(MIN_PREEMPTED * (seen.served or seen.most_ended), 2)
    if was_preempting or (has_queue and kv_cache is not None and kv_cache >= full):
        return _Answer(
            Cause.KV_CACHE_FULL,
            f"the KV cache was full: {waited}, and {seen.preemptions:.0f} were preempted; "
            f"raise {flags.memory}, or quantize the KV cache",
            flags.memory,
        )
    if not has_queue:
        return None
    if is_batch_full and (kv_cache is None or kv_cache < max(no_room, 0.5)):
        message = f"{waited} while the batch stayed at {seen.largest_batch:.0f}; raise {flags.batch}"
        return _Answer(Cause.BATCH_LIMIT, message, flags.batch)
    if is_batch_full is False and kv_cache is not None and kv_cache < KV_CACHE_ROOMY:
        if seen.queued < STANDING_QUEUE:  # one that comes and goes is a wave of prompts
            return None
        return _Answer(
            Cause.PREFILL_BOUND,
            f"{waited} though the batch and the KV cache had room, so prompts were not read fast enough; "
            f"raise {flags.step_tokens}, or add replicas",
            flags.step_tokens,
        )
    return _Answer(Cause.UNKNOWN, f"{waited}, but neither the batch nor the KV cache was clearly the cause")


def _is_batch_full(run: Run, seen: Activity, step: StepTime, flags: _Flags) -> bool | None:
    """While requests waited. None if that is not clear."""
    if seen.engine == Engine.LLAMA_CPP:
        return True
    stated = flags_of(run.server).get(flags.batch, "") if run.server else ""
    if stated.isdecimal() and seen.largest_batch < FULL_BATCH * int(stated[:9]):
        return False
    if not BATCH_ROOMY <= seen.queued_at_full_batch < BATCH_FULL:
        return seen.queued_at_full_batch >= BATCH_FULL
    # A batch that keeps refilling is held back by its prompts only if they take most of the time.
    if step.prefill.is_above(SATURATED):
        return False
    return True if step.prefill.is_below(SATURATED) else None


def _outside_share(seen: Activity) -> float | None:
    """Of a request's time, the share that the server knew nothing of."""
    if foreign_share(seen):
        return None
    if seen.latency and seen.our_latency:
        return max(1 - seen.latency / seen.our_latency, 0)
    if seen.readings >= MIN_READINGS_FOR_GAUGES and seen.in_flight >= 1:
        return max(1 - (seen.running + seen.waiting) / seen.in_flight, 0)
    return None


def _outside(seen: Activity) -> _Answer | None:
    share = _outside_share(seen) or 0
    spent = f"requests spent {share:.0%} of their time outside the server"
    if share >= OUTSIDE:
        advice = "check the gateway's limits, the network, and the load generator's CPU"
        return _Answer(Cause.OUTSIDE_SERVER, f"{spent}, which had no queue; {advice}")
    return _Answer(Cause.UNKNOWN, f"{spent}, and the rest in it") if share >= SOME_OUTSIDE else None


def _compute(seen: Activity, step: StepTime, flags: _Flags) -> _Answer:
    if foreign_share(seen) > 1 - MIN_SEEN:
        return _Answer(Cause.UNKNOWN, "there was no queue, and other load hides where the server's time went")
    is_saturated = step.load.is_above(SATURATED)
    if step.prefill.is_above(SATURATED) or (is_saturated and step.prefill_lead.is_above(0)):
        return _Answer(
            Cause.PREFILL_BOUND,
            f"reading prompts took {min(step.prefill.value, 1):.0%} of the server's time; raise "
            f"{flags.step_tokens} for throughput or lower it for smoother tokens, "
            "cache prefixes, or add replicas",
            flags.step_tokens,
        )
    if is_saturated and step.prefill_lead.is_below(0):
        return _Answer(
            Cause.DECODE_BOUND,
            f"the batch of {seen.running / seen.replicas:.0f} took {min(step.decode.value, 1):.0%} of the "
            f"server's time; {flags.decode_advice.format(flags.decode)}",
            flags.decode,
        )
    if step.load.is_below(SATURATED):
        owed = f"the load caused only {max(step.load.value, 0):.0%} of a request's time"
        return _Answer(Cause.NOT_SATURATED, f"there was no queue, and {owed}; raise the load")
    if seen.in_flight <= 1.05 and seen.queued < MIN_QUEUED:
        return _Answer(Cause.NOT_SATURATED, "the server had one request at a time; raise the load")
    if is_saturated:
        return _Answer(Cause.UNKNOWN, "the server was busy, with prompts and with decoding about equally")
    return _Answer(
        Cause.UNKNOWN,
        "there was no queue, and the run does not show how much the load slows each token; stream the "
        "answers, and give the phase more requests, a concurrencyRamp or a gracePeriod",
    )


def _evidence(seen: Activity, step: StepTime) -> dict[str, float]:
    figures = {
        "inFlight": seen.in_flight,
        "running": seen.running,
        "waiting": seen.waiting,
        "largestBatch": seen.largest_batch,
        "kvCacheShare": seen.kv_cache,
        "preemptions": None if seen.kv_cache is None else seen.preemptions,
        "outsideShare": _outside_share(seen),
    }
    if seen.replicas > 1:
        figures |= {"busiestReplica": seen.busiest, "idlestReplica": seen.idlest}
    for name, share in (("prefillShare", step.prefill), ("decodeShare", step.decode)):
        figures[name] = min(max(share.value, 0), 1) if share.doubt < 0.25 else None
    return {name: round(value, 2) for name, value in figures.items() if value is not None}

"""What could make a run's figures mislead, each with what to change."""

import math
from collections.abc import Iterator
from dataclasses import replace

from aiperf_operator.analysis.judge import too_few_samples
from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.api.metrics import samples_needed
from aiperf_operator.model.findings import Finding, Flaw
from aiperf_operator.model.run import Run
from aiperf_runner.measure.figures import Figure
from aiperf_runner.measure.requests import LATENCY, TTFT
from aiperf_runner.measure.symptoms import Symptoms

MAX_REPEATED = 0.01
MAX_THROTTLED = 0.10
MAX_START_LAG_MS = 50
# A request waits for its worker two or three times before its first token is timed.
MIN_WORKER_LAG_MS, MAX_WORKER_LAG_SHARE = 10, 0.05
MAX_RATE_SHORTFALL = 0.05
MAX_LENGTH_MISSED = 0.10
MAX_UNTIMED, ALWAYS_UNTIMED = 0.25, 0.95
MAX_TRUNCATED = 0.01
MAX_COUNT_DIFFERENCE = 0.10
MIN_OUTAGE_SECONDS, MIN_OUTAGE_FAILURES = 3, 5


def findings(run: Run, symptoms: Symptoms, thresholds: Thresholds) -> Iterator[Finding]:
    if overloaded := _generator_overloaded(run, symptoms):
        # A generator that falls behind sees a queue, waves and merged chunks that are not the server's.
        untimed = symptoms.untimed if symptoms.untimed > ALWAYS_UNTIMED else 0
        symptoms = replace(symptoms, backlog=0, convoy_seconds=0, untimed=untimed)
    messages = {
        **_causes(symptoms),
        Flaw.QUEUE_GROWING: _queue_growing(symptoms),
        Flaw.PROMPTS_REPEATED: _prompts_repeated(symptoms),
        Flaw.GENERATOR_OVERLOADED: overloaded,
        **_token_findings(symptoms),
        Flaw.NOT_SETTLED: _not_settled(symptoms, thresholds),
        Flaw.USERS_IN_STEP: _users_in_step(symptoms, thresholds),
        Flaw.OUTPUT_LENGTH_MISSED: _length_missed(symptoms),
        Flaw.TOO_FEW_SAMPLES: _too_few_samples(run, thresholds),
        Flaw.OUTAGE: _outage(symptoms) if run.summary.error_rate <= thresholds.max_error_rate else None,
    }
    return (Finding(flaw.value, message) for flaw, message in messages.items() if message)


def _causes(seen: Symptoms) -> dict[Flaw, str]:
    found = {}
    if seen.restarted_at:
        found[Flaw.SERVER_RESTARTED] = (
            f"the server went away or restarted {seen.restarted_at:.0f} s into the run; see its pod's last "
            "state and `kubectl logs --previous`; under load the usual causes are a lack of memory, "
            "and a liveness probe that times out"
        )
    if seen.over_context:
        found[Flaw.CONTEXT_EXCEEDED] = (
            f"{seen.over_context:.0f} requests did not fit the server's context, so the figures leave out "
            "the longest; lower isl or osl, or raise the server's limit (--max-model-len in vLLM)"
        )
    if seen.unchecked:
        found[Flaw.ANSWERS_NOT_CHECKED] = (
            "the runner's plugin does not fit this engine, so an error or a cut under HTTP 200 counts as a "
            "success, and requests open at the end are not counted; use an image with AIPerf 0.13"
        )
    return found


def _prompts_repeated(seen: Symptoms) -> str | None:
    if seen.repeated <= MAX_REPEATED:
        return None
    hits = f", and the server read {seen.cache_hits:.0%} of prompt tokens from its cache"
    return (
        f"{seen.repeated:.0%} of the prompts had been sent before{hits if seen.cache_hits else ''}; "
        "unless reuse is what you measure, give the dataset more entries or set cacheBust"
    )


def _generator_overloaded(run: Run, seen: Symptoms) -> str | None:
    evidence = []
    if seen.throttled > MAX_THROTTLED:
        evidence.append(f"hit its CPU limit in {seen.throttled:.0%} of the time")
    if seen.start_lag_ms > MAX_START_LAG_MS:
        evidence.append(f"sent requests {seen.start_lag_ms:.0f} ms late")
    shortest = run.summary.value(TTFT, "p50") or run.summary.value(LATENCY, "p50") or 0
    if seen.worker_lag_ms > max(MIN_WORKER_LAG_MS, MAX_WORKER_LAG_SHARE * shortest):
        evidence.append(f"was short of CPU, and timed the answers {seen.worker_lag_ms:.0f} ms late")
    if seen.rate_shortfall > MAX_RATE_SHORTFALL:
        evidence.append(f"fell {seen.rate_shortfall:.0%} short of the rate")
    advice = "give it more CPU in spec.resources, or more runtime.workers"
    return f"the load generator {' and '.join(evidence)}; {advice}" if evidence else None


def _queue_growing(seen: Symptoms) -> str | None:
    if not seen.backlog:
        return None
    return (
        f"the queue never stopped growing, and {seen.backlog:.0f} requests were waiting at the end; "
        "the server cannot keep up with this rate, so its latencies depend on how long the run lasts"
    )


def _not_settled(seen: Symptoms, thresholds: Thresholds) -> str | None:
    if not seen.turn_requests or seen.backlog or thresholds.window == "whole":
        return None
    samples = max((samples_needed(each.stat) for _, each in thresholds.figures()), default=1)
    needed = seen.unsteady_requests + max(2 * seen.turn_requests, samples)
    return (
        "the run was too short to settle, so its figures are mostly those of the load's own start and drain; "
        f"send at least {needed:.0f} requests"
    )


def _users_in_step(seen: Symptoms, thresholds: Thresholds) -> str | None:
    if not seen.convoy_seconds or thresholds.window == "whole":
        return None
    return (
        "the users started together and still send in waves, which lengthens the time to first token; "
        f"give the phase concurrencyRamp: {math.ceil(seen.convoy_seconds)}, or vary the output length"
    )


def _token_findings(seen: Symptoms) -> dict[Flaw, str]:
    found = {}
    if seen.untimed > MAX_UNTIMED:
        found[Flaw.NO_TOKEN_TIMINGS] = (
            f"{seen.untimed:.0%} of the answers came in one piece, so they have no token timings; "
            "a proxy buffers the stream, or the server does not stream these requests; "
            "turn the proxy's buffering off, or set `stream: true` in raw payloads"
        )
    if seen.hidden_reasoning > MAX_COUNT_DIFFERENCE / 2:
        found[Flaw.HIDDEN_REASONING] = (
            f"{seen.hidden_reasoning:.0%} of the output tokens were reasoning that is never streamed; "
            "they count "
            "in throughput and in the time to first token, and not in the inter-token latency"
        )
    if seen.not_streamed > MAX_COUNT_DIFFERENCE:
        found[Flaw.TOKENS_NOT_STREAMED] = (
            f"{seen.not_streamed:.0%} of the output tokens that the server counted never came in the stream, "
            "so the time between tokens is not known; have the server stream its reasoning, "
            "and check that the tokenizer is the model's"
        )
    elif seen.output_ratio and abs(seen.output_ratio - 1) > 1.5 * MAX_COUNT_DIFFERENCE:
        found[Flaw.TOKENIZER_MISMATCH] = (
            f"the server counted {seen.output_ratio:.2f} times our output tokens; "
            "the figures use its counts, "
            "but prompts were sized by ours; set tokenizer.name to the model's"
        )
    if seen.truncated > MAX_TRUNCATED:
        found[Flaw.PROMPTS_TRUNCATED] = (
            f"the server cut {seen.truncated:.0%} of the prompts short, "
            f"and read {seen.input_ratio:.0%} of the "
            "tokens sent; raise its context length, or send shorter prompts"
        )
    elif seen.input_ratio and abs(seen.input_ratio - 1) > MAX_COUNT_DIFFERENCE:
        template = "its chat template adds tokens (tokenizer.applyChatTemplate allows for them), or "
        found[Flaw.INPUT_LENGTH_DIFFERS] = (
            f"the server counted {seen.input_ratio:.2f} times our input tokens, "
            "and the figures use its count; "
            f"{template if seen.input_ratio > 1 else ''}tokenizer.name is not the model's"
        )
    return found


def _length_missed(seen: Symptoms) -> str | None:
    if seen.length_missed <= MAX_LENGTH_MISSED:
        return None
    if seen.too_long > seen.length_missed / 2:
        cause = "the server ignores the limit; unset endpoint.useLegacyMaxTokens, or use endpoint.extra"
    else:
        cause = (
            "the server stops early, and does not take ignore_eos; "
            "try endpoint.extra.min_tokens, or raise its context length"
        )
    return f"{seen.length_missed:.0%} of the answers missed the asked length; {cause}"


def _too_few_samples(run: Run, thresholds: Thresholds) -> str | None:
    figures = [Figure(each.metric_tag, each.stat) for _, each in thresholds.figures()]
    rarest = max(figures, key=lambda figure: samples_needed(figure.stat), default=None)
    return too_few_samples(rarest, run) if rarest else None


def _outage(seen: Symptoms) -> str | None:
    if seen.outage_seconds < MIN_OUTAGE_SECONDS or seen.outage_failures < MIN_OUTAGE_FAILURES:
        return None
    return (
        f"most requests failed for {seen.outage_seconds:.0f} s, "
        f"starting {seen.outage_at:.0f} s into the run, which the overall error rate hides; "
        "see the server's log for that time"
    )

"""What can be told beforehand about a run whose figures would mislead."""

from collections.abc import Iterable, Iterator

from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.common_spec import CommonSpec
from aiperf_operator.api.cost import Cost
from aiperf_operator.api.errors import Note, Problem
from aiperf_operator.api.metric_tags import Need, likely_tag, needs_of
from aiperf_operator.api.metrics import is_timed, samples_needed
from aiperf_operator.api.phases import Phase

ENGINE_ENTRIES = 100
LOAD_NOT_REACHED = "LoadNotReached"


def unmeasurable(
    figures: Iterable[tuple[str, str]], benchmark: Benchmark, cost: Cost | None
) -> Iterator[Problem]:
    """`figures` are the path and the metric of each limit."""
    for path, metric in figures:
        if (needs := needs_of(metric)) is None:
            meant = likely_tag(metric)
            fix = f"Did you mean {meant}?" if meant else "Use a tag such as request_latency."
            yield Problem(path, f"there is no metric {metric[:100]}", fix)
        elif lack := next(filter(None, (_lack(need, benchmark, cost) for need in needs)), None):
            yield Problem(path, f"{metric} {lack[0]}", lack[1])


def _lack(need: Need, benchmark: Benchmark, cost: Cost | None) -> tuple[str, str] | None:
    """What the run lacks, and the cure."""
    endpoint, instead = benchmark.endpoint, "Use request_latency or request_throughput."
    match need:
        case Need.OUTPUT_TOKENS if not endpoint.supports.produces_tokens:
            return f"needs generated tokens, and an endpoint of type {endpoint.type} has none", instead
        case Need.STREAMING if not (endpoint.streaming or benchmark.scenario):  # which may turn it on
            return "is measured only with streaming", "Set endpoint.streaming: true."
        case Need.SLOS if not benchmark.slos:
            return "counts the requests within benchmark.slos", "Set it, as in slos: {request_latency: 2000}."
        case Need.PRICE if cost is None:
            return "needs a price", "Set spec.cost.perReplicaHour or perGpuHour."
        case Need.SCHEDULE if all(phase.type != "fixed_schedule" for phase in benchmark.phases):
            return "is measured only in a replayed trace", "Use a phase of type fixed_schedule."
        case Need.ROUND_TRIP if not benchmark.network_latency or _is_off(benchmark.network_latency):
            return "needs the network's round trip", "Set benchmark.networkLatency.enabled: true."
        case Need.GPUS if _is_off(benchmark.gpu_telemetry):
            return "needs GPU telemetry", "Set benchmark.gpuTelemetry.enabled: true."
        case Need.ACCURACY if not benchmark.accuracy:
            return "needs graded answers", "Set benchmark.accuracy."
    return None


def _is_off(section: object) -> bool:
    return section is False or (isinstance(section, dict) and section.get("enabled") is False)


def _has_a_burst(phase: Phase) -> bool:
    return phase.kind != "warmup" and phase.type == "concurrency" and (phase.concurrency or 1) > 1


def predicted_findings(spec: CommonSpec, benchmark: Benchmark) -> Iterator[Note]:
    counts = [phase.requests for phase in benchmark.phases if phase.kind != "warmup"]
    requests = sum(filter(None, counts))
    # The steady window leaves out a request of each user at either end, and needs one more of each.
    users = sum(phase.concurrency or 0 for phase in benchmark.phases if _has_a_burst(phase))
    left_out, turn = (2 * users - 1, users) if users and spec.thresholds.window == "steady" else (0, 0)
    for path, figure in spec.thresholds.figures():
        needed = left_out + max(samples_needed(figure.stat), turn)
        if all(counts) and is_timed(figure.metric_tag) and requests < needed:
            what = f"a steady {figure.stat}" if left_out else f"a {figure.stat}"
            cause = f"{requests} requests cannot show {what}, so the run cannot pass"
            yield Note("TooFewSamples", f"{path}: {cause}; send at least {needed}")
    for phase in benchmark.phases:
        sent = phase.requests or phase.sessions
        if (
            phase.kind != "warmup"
            and phase.type == "concurrency"
            and sent
            and sent < (phase.concurrency or 0)
        ):
            cause = f"the phase {phase.name} sends {sent}, so it never has {phase.concurrency} at once"
            yield Note(LOAD_NOT_REACHED, f"spec.benchmark: {cause}; send more, or set a duration")

    dataset = benchmark.dataset
    entries = dataset.entries or ENGINE_ENTRIES
    left_as_written = dataset.prefix_prompts or dataset.cache_bust_target is not None
    marked = str(dataset.cache_bust_target).lower().endswith("prefix")
    one_turn = "turns" not in (dataset.model_extra or {})
    if dataset.type == "synthetic" and left_as_written and not marked and one_turn and requests > entries:
        cause = f"{requests} requests will reuse {entries} prompts, which a prefix cache serves faster"
        yield Note(
            "PromptsRepeated", f"spec.benchmark: {cause}; unless that is meant, raise the dataset's entries"
        )

    cpu = str(spec.resources.limits.get("cpu", "") if spec.resources else "")
    if (cpu.endswith("m") and float(cpu[:-1]) <= 1000) or cpu.startswith(("0.", ".")) or cpu == "1":
        cause = "one core or less throttles the load generator, which inflates every latency"
        yield Note("GeneratorOverloaded", f"spec.resources.limits.cpu: {cause}; raise or remove it")

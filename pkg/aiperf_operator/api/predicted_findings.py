"""What can be told beforehand about a run whose figures would mislead."""

from collections.abc import Iterable, Iterator

from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.common_spec import CommonSpec
from aiperf_operator.api.cost import Cost, is_cost
from aiperf_operator.api.errors import Note, Problem
from aiperf_operator.api.metrics import is_timed, needs_streaming, samples_needed
from aiperf_operator.api.phases import Phase

ENGINE_ENTRIES = 100
LOAD_NOT_REACHED = "LoadNotReached"


def unmeasurable(
    figures: Iterable[tuple[str, str]], benchmark: Benchmark, cost: Cost | None
) -> Iterator[Problem]:
    """`figures` are the path and the metric of each limit."""
    may_stream = benchmark.endpoint.streaming or benchmark.scenario  # which may turn it on
    for path, metric in figures:
        if needs_streaming(metric) and not may_stream:
            yield Problem(path, f"{metric} is measured only with streaming", "Set endpoint.streaming: true.")
        if is_cost(metric) and cost is None:
            yield Problem(path, f"{metric} needs a price", "Set spec.cost.perReplicaHour or perGpuHour.")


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

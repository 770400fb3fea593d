"""How many workers and pods a load needs, and how big. It follows from the spec, never from the node."""

import math
from dataclasses import dataclass
from typing import Any

from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.api.job_spec import AIPerfJobSpec
from aiperf_operator.api.normalize import PATH
from aiperf_operator.api.phases import Phase
from aiperf_operator.api.size_limits import MAX_PROCESSES
from controller_runtime import Object

MIB, GIB, EIB = 2**20, 2**30, 2**60
WORKERS_PER_POD = 10
# What one worker process carries with room to spare.
REQUESTS_PER_WORKER_SECOND = 200
TOKENS_PER_WORKER_SECOND = 10_000
# For guessing how many requests a duration holds: a fast server, so that the guess errs on the high side.
FIRST_TOKEN_SECONDS = 0.2
TOKEN_SECONDS = 0.01
# No server is quicker than this.
QUICKEST_FIRST_TOKEN_SECONDS, QUICKEST_TOKEN_SECONDS = 0.01, 0.002
ENDLESS_SECONDS = 24 * 3600
USUAL_INPUT_TOKENS, USUAL_OUTPUT_TOKENS = 550, 256

REQUEST_MEMORY, TOKEN_MEMORY = 2000, 16
REQUEST_DISK, TOKEN_DISK = 2500, 18
PROMPT_TOKEN_BYTES = 16  # a prepared prompt is held in memory, in the dataset file and in inputs.json
PROCESS_MEMORY = 256 * MIB
# With a worker and a processor, this leaves a sixth to spare over the 1,092 MiB that NVIDIA's image takes.
ONE_POD_MEMORY = 768 * MIB


@dataclass(frozen=True)
class PodSize:
    millicores: int
    memory: int
    scratch: int = 0

    def at_least(self, other: "PodSize") -> "PodSize":
        return PodSize(*map(max, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Sizing:
    worker_pods: int  # 0: everything runs in one pod
    workers_per_pod: int
    processors_per_pod: int
    leader: PodSize  # or the only pod
    worker: PodSize
    digest_latencies: bool
    results_bytes: int

    @property
    def workers(self) -> int:
        return self.workers_per_pod * max(self.worker_pods, 1)


def size(spec: AIPerfJobSpec, benchmark: Benchmark, entries: int) -> Sizing:
    """`entries` is the number of prompts that the engine prepares."""
    runtime, tokens = benchmark.runtime, output_tokens(benchmark)
    chunks = tokens if benchmark.endpoint.streaming else 0
    demand = max(
        _busy_workers(phase, spec.connections_per_worker, chunks, quickest_seconds(benchmark))
        for phase in benchmark.phases
    )
    workers = runtime.workers or max(math.ceil(demand), runtime.workers_min or 1)
    if workers >= MAX_PROCESSES:
        cause = f"needs {workers:,} workers, and a job must have fewer than {MAX_PROCESSES:,}"
        raise SpecError([Problem(PATH, cause, "Lower the load, or raise connectionsPerWorker.")])
    pods = math.ceil(workers / (runtime.workers_per_pod or WORKERS_PER_POD))
    per_pod = math.ceil(workers / pods)  # the engine needs equal pods
    processors = runtime.record_processors_per_pod or math.ceil((runtime.record_processors or workers) / pods)

    requests = expected_requests(benchmark)
    digest = requests * chunks * TOKEN_MEMORY > GIB
    prompts = entries * input_tokens(benchmark) * PROMPT_TOKEN_BYTES
    records_memory = requests * (REQUEST_MEMORY + (0 if digest else chunks * TOKEN_MEMORY))
    results = requests * (REQUEST_DISK + chunks * TOKEN_DISK)
    raw = requests * (input_tokens(benchmark) * 5 + tokens * 250) if benchmark.artifacts.raw else 0
    stored = raw + (0 if benchmark.artifacts.records is False else results)
    results += raw
    if results + prompts > EIB:
        cause = "its prompts and records would take more than 1 EiB"
        raise SpecError([Problem(PATH, cause, "Send fewer or shorter requests.")])

    workers_millicores = math.ceil(min(demand, workers) / pods * 1000)
    workers_memory = (per_pod + processors) * PROCESS_MEMORY
    if pods == 1:
        leader = PodSize(
            500 + workers_millicores,
            ONE_POD_MEMORY + workers_memory + records_memory + prompts,
            results + prompts,
        )
    else:  # each service is a process of its own, and shares no memory with the others
        millicores = 500 + min(math.ceil(demand) * 25, 3500)
        leader = PodSize(millicores, 8 * PROCESS_MEMORY + records_memory + prompts, results + prompts)
    worker = PodSize(250 + workers_millicores, PROCESS_MEMORY + workers_memory, prompts)
    return Sizing(0 if pods == 1 else pods, per_pod, processors, leader, worker, digest, stored)


def resources(spec: AIPerfJobSpec, pod: PodSize) -> Object:
    """A container's `resources`. What the user gave wins, resource by resource."""
    guaranteed = spec.resource_mode == "guaranteed"
    estimate = {
        # In a concurrency phase the engine spins on a core of its own. A limit must leave room for that,
        # or it throttles the workers too and inflates every latency.
        "cpu": str(math.ceil(pod.millicores / 1000) + 1) if guaranteed else f"{pod.millicores}m",
        "memory": f"{math.ceil(pod.memory / MIB)}Mi",
    }
    given_requests = spec.resources.requests if spec.resources else {}
    given_limits = spec.resources.limits if spec.resources else {}
    # Only when it matters: Kueue never admits a request for a resource that its queue does not list.
    if pod.scratch > GIB:
        estimate["ephemeral-storage"] = f"{math.ceil(pod.scratch / GIB)}Gi"
    ours = (
        {} if spec.resource_mode == "none" else {k: v for k, v in estimate.items() if k not in given_limits}
    )
    requests: Object = ours | given_requests
    limits: Object = {
        k: v for k, v in requests.items() if guaranteed and k in ("cpu", "memory")
    } | given_limits
    return {name: values for name, values in (("requests", requests), ("limits", limits)) if values}


def expected_requests(benchmark: Benchmark, seconds_each: float | None = None) -> int:
    """Exact for phases that give a count; else a generous guess."""
    seconds_each = seconds_each or FIRST_TOKEN_SECONDS + output_tokens(benchmark) * TOKEN_SECONDS
    turns = _mean((benchmark.dataset.model_extra or {}).get("turns"), 1)
    total = 0.0
    for phase in benchmark.phases:
        rate = _reachable_rate(phase, seconds_each) or (phase.concurrency or 1) / seconds_each
        seconds = ENDLESS_SECONDS if phase.duration == math.inf else phase.duration
        bounds = (phase.requests, phase.sessions and phase.sessions * turns, seconds and seconds * rate)
        total += min(filter(None, bounds), default=0)
    return math.ceil(total)


def quickest_seconds(benchmark: Benchmark) -> float:
    tokens = output_tokens(benchmark) if benchmark.endpoint.supports.streaming else 0
    return QUICKEST_FIRST_TOKEN_SECONDS + tokens * QUICKEST_TOKEN_SECONDS


def _reachable_rate(phase: Phase, seconds_each: float) -> float:
    """In a rate phase, `concurrency` is a cap."""
    return min(peak_rate(phase), (phase.concurrency or math.inf) / seconds_each)


def peak_rate(phase: Phase) -> float:
    series: Any = phase.rate_series
    points = series.get("points") if isinstance(series, dict) else series
    rates = (
        [point.get("qps") for point in points if isinstance(point, dict)] if isinstance(points, list) else []
    )
    return max((rate for rate in (phase.rate, *rates) if isinstance(rate, int | float)), default=0)


def input_tokens(benchmark: Benchmark) -> int:
    return _mean(benchmark.dataset.prompts.get("isl"), USUAL_INPUT_TOKENS)


def output_tokens(benchmark: Benchmark) -> int:
    return _mean(benchmark.dataset.prompts.get("osl"), USUAL_OUTPUT_TOKENS)


def _mean(distribution: Any, default: int) -> int:
    if isinstance(distribution, dict):
        distribution = distribution.get("mean", distribution.get("value"))
    return math.ceil(distribution) if isinstance(distribution, int | float) and distribution > 0 else default


def _busy_workers(phase: Phase, connections_per_worker: int, chunks: int, seconds_each: float) -> float:
    rate = _reachable_rate(phase, seconds_each)
    return max(
        (phase.concurrency or phase.users or 1) / connections_per_worker,
        rate / REQUESTS_PER_WORKER_SECOND,
        rate * chunks / TOKENS_PER_WORKER_SECOND,
    )

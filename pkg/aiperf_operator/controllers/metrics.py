"""What Prometheus learns of jobs and sweeps. Only the leader reports, so a sum over replicas is right."""

import heapq
import itertools
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from aiperf_operator.api import names, sweep_status
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.api.sweep_status import TERMINAL_PHASES as SWEEP_TERMINAL_PHASES
from aiperf_operator.compat.nvidia import leftovers as nvidia
from aiperf_operator.controllers.edits import SPEC_CHANGED
from aiperf_operator.controllers.job.state import Job
from aiperf_operator.controllers.stores import Stores, slim_resource
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.model.run import Run
from aiperf_operator.workload.observed import created_at
from aiperf_runner.outcome import Reason
from controller_runtime import Change, Clock, Manager, Object, Rule, Store
from controller_runtime.meta import key_of, labels_of, status_of

RBAC = (Rule(AIPERF_SWEEP, "list watch"),)

# Not `namespace`, which Prometheus gives to the scraped pod's.
NAMESPACE = "resource_namespace"
JOB_PHASES = ("Pending", "Queued", "Initializing", "Running", *TERMINAL_PHASES)
SWEEP_PHASES = get_args(sweep_status.Phase)
# A closed list: each counter then starts at 0, without which `increase` misses its first failure, and a pod
# cannot invent labels.
FAILURE_REASONS = frozenset((
    *(reason.value for reason in Reason if reason not in (Reason.FINISHED, Reason.INTERRUPTED)),
    *("InvalidSpec", SPEC_CHANGED, nvidia.REASON, "NameTaken", "WorkloadRefused", "WorkloadDeleted"),
    *("QuotaExceeded", "PodRefused", "PodSecurityViolation", "ServiceAccountMissing", "SecretMissing"),
    *("VolumeMissing", "VolumeMountFailed", "ImagePullFailed", "ContainerConfigError"),
    *("InitContainerFailed", "SidecarFailed", "PodFailed", "Evicted", "TimedOut"),
    *("ErrorRateExceeded", "NothingMeasured", "SLAViolated", "Inconclusive", "Other"),
    *("Regression", "BaselineMissing", "PodSandboxFailed", "InternalError"),
    *("RolloutFailed", "RolloutNotOver"),
))  # fmt: skip
START_BUCKETS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600)

MAX_BENCHMARKS = 200
RATES = {"request_throughput": "requests", "output_token_throughput": "output_tokens"}
LATENCIES = ("time_to_first_token", "inter_token_latency", "request_latency")  # in ms
STATS = ("avg", "p50", "p90", "p99")


def setup(manager: Manager, stores: Stores) -> None:
    sweeps = manager.cache.store(AIPERF_SWEEP, transform=slim_resource)
    register(manager.metrics.registry, stores.jobs, sweeps, manager.elected.is_set, manager.clock)


def register(
    registry: CollectorRegistry, jobs: Store, sweeps: Store, leads: Callable[[], bool], clock: Clock
) -> None:
    registry.register(_Census(jobs, sweeps, leads))
    transitions = _Transitions(registry, clock)

    def on_new_phase(count: Callable[[Object], None]) -> Callable[[Change], None]:
        def handle(change: Change) -> None:
            if leads() and change.old and change.new and _phase(change.old) != _phase(change.new):
                count(change.new)

        return handle

    jobs.subscribe(on_new_phase(transitions.count_job))
    sweeps.subscribe(on_new_phase(transitions.count_sweep))


class _Transitions:
    """Counted as they happen, since a resource may be deleted before the next scrape."""

    def __init__(self, registry: CollectorRegistry, clock: Clock) -> None:
        def counters(name: str, text: str, label: str, values: Iterable[str]) -> dict[str, Counter]:
            family = Counter(name, text, [label], registry=registry)
            return {value: family.labels(value) for value in sorted(values)}

        self._clock = clock
        self._jobs = counters("aiperf_jobs_finished", "Jobs that ended.", "phase", TERMINAL_PHASES)
        self._sweeps = counters(
            "aiperf_sweeps_finished", "Sweeps that ended.", "phase", SWEEP_TERMINAL_PHASES
        )
        self._failures = counters("aiperf_job_failures", "Jobs that failed.", "reason", FAILURE_REASONS)
        self._start = Histogram(
            "aiperf_job_start_duration_seconds",
            "Time from a job's creation until it first runs.",
            buckets=START_BUCKETS,
            registry=registry,
        )

    def count_job(self, job: Object) -> None:
        status = Job.model_validate(job).status
        if status.phase in self._jobs:
            self._jobs[status.phase].inc()
        if status.phase == "Failed":
            self._failures.get(status.reason or "", self._failures["Other"]).inc()
        if status.phase == "Running" and len(status.attempts or ()) <= 1:
            self._start.observe(max(0, self._clock.now() - created_at(job)))

    def count_sweep(self, sweep: Object) -> None:
        if counter := self._sweeps.get(_phase(sweep)):
            counter.inc()


class _Census(Collector):
    """Read from the caches at each scrape, so a series cannot outlive its resource."""

    def __init__(self, jobs: Store, sweeps: Store, leads: Callable[[], bool]) -> None:
        self._jobs, self._sweeps, self._leads = jobs, sweeps, leads

    def collect(self) -> Iterator[Metric]:
        if self._leads():
            jobs = self._jobs.all()
            yield _by_phase("aiperf_jobs", jobs, JOB_PHASES)
            yield _by_phase("aiperf_sweeps", self._sweeps.all(), SWEEP_PHASES)
            yield _blocked(jobs)
            yield from _benchmarks(jobs)


def _phase(resource: Object) -> str:
    return str(status_of(resource).get("phase", "Pending"))


def _by_phase(name: str, resources: list[Object], phases: tuple[str, ...]) -> Metric:
    family = GaugeMetricFamily(name, "Resources that exist, by phase.", labels=[NAMESPACE, "phase"])
    counts = Tally((each["metadata"]["namespace"], _phase(each)) for each in resources)
    for namespace in sorted({namespace for namespace, _ in counts}):
        for phase in phases:
            family.add_metric([namespace, phase], counts[namespace, phase])
    return family


def _blocked(jobs: list[Object]) -> Metric:
    family = GaugeMetricFamily("aiperf_jobs_blocked", "Jobs that cannot start.", labels=[NAMESPACE, "reason"])
    counts = Tally(
        (job["metadata"]["namespace"], issue.get("reason", ""))
        for job in jobs
        if (issue := status_of(job).get("startupIssue")) and _phase(job) not in TERMINAL_PHASES
    )
    for labels, count in counts.items():
        family.add_metric(labels, count)
    return family


def _benchmarks(jobs: list[Object]) -> Iterable[Metric]:
    """The figures of the running jobs, then of those that ended last."""

    def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"aiperf_benchmark_{name}", text, labels=[NAMESPACE, "job_name", *labels])

    info = gauge("info", "Always 1.", "phase", "partial", "sweep", "variation")
    errors = gauge("error_ratio", "Share of the measured requests that failed.")
    rates = {tag: gauge(f"{name}_per_second", f"The mean {tag}.") for tag, name in RATES.items()}
    latencies = {tag: gauge(f"{tag}_seconds", f"The {tag}.", "stat") for tag in LATENCIES}
    for job in heapq.nlargest(MAX_BENCHMARKS, filter(_has_figures, jobs), key=_recency):
        try:
            run = Run.from_status(status_of(job))
        except (ValueError, TypeError, LookupError):  # another operator's figures must not spoil the scrape
            continue
        key, labels, partial = key_of(job), labels_of(job), run.partial or run.phase not in TERMINAL_PHASES
        origin = (labels.get(names.SWEEP_LABEL, ""), labels.get(names.VARIATION_LABEL, ""))
        info.add_metric((*key, run.phase, str(partial).lower(), *origin), 1)
        errors.add_metric(key, run.summary.error_rate)
        for tag, family in rates.items():
            if (rate := run.summary.value(tag)) is not None:
                family.add_metric(key, rate)
        for (tag, family), stat in itertools.product(latencies.items(), STATS):
            if (milliseconds := run.summary.value(tag, stat)) is not None:
                family.add_metric((*key, stat), milliseconds / 1000)
    return info, errors, *rates.values(), *latencies.values()


def _has_figures(job: Object) -> bool:
    return "summary" in status_of(job) or "liveSummary" in status_of(job)


def _recency(job: Object) -> tuple[bool, str]:
    time = status_of(job).get("completionTime") or job["metadata"]["creationTimestamp"]
    return _phase(job) not in TERMINAL_PHASES, time

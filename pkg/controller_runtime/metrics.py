"""Prometheus metrics under the names that Go's controller-runtime uses, so its dashboards work."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

RECONCILE_BUCKETS = (
    *(0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1),
    *(1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60),
)
QUEUE_BUCKETS = tuple(10.0**power for power in range(-8, 4))


class Metrics:
    """One manager's metrics. Register your own collectors with `registry`."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def family(prefix: str, *labels: str) -> dict[str, Any]:
            return {"namespace": prefix, "labelnames": labels, "registry": registry}

        by_result = family("controller_runtime", "controller", "result")
        self.reconciles = Counter("reconcile_total", "Reconciles, by result.", **by_result)
        each = family("controller_runtime", "controller")
        self.errors = Counter("reconcile_errors_total", "Reconciles that failed.", **each)
        self.terminal_errors = Counter("terminal_reconcile_errors_total", "Failures not retried.", **each)
        self.panics = Counter("reconcile_panics_total", "Reconciles that hit a bug.", **each)
        self.timeouts = Counter("reconcile_timeouts_total", "Reconciles that timed out.", **each)
        self.max_workers = Gauge("max_concurrent_reconciles", "Workers in all.", **each)
        self.active_workers = Gauge("active_workers", "Workers that are busy.", **each)
        each["buckets"] = RECONCILE_BUCKETS
        self.reconcile_time = Histogram("reconcile_time_seconds", "Time per reconcile.", **each)

        by_priority = family("workqueue", "name", "controller", "priority")
        self.depth = Gauge("depth", "Keys that are ready for a worker.", **by_priority)
        each = family("workqueue", "name", "controller")
        self.adds = Counter("adds_total", "Keys that became ready.", **each)
        self.retries = Counter("retries_total", "Keys added with a delay.", **each)
        self.unfinished_work = Gauge("unfinished_work_seconds", "Time spent on the keys now held.", **each)
        self.longest_running = Gauge("longest_running_processor_seconds", "Age of the oldest hold.", **each)
        each["buckets"] = QUEUE_BUCKETS
        self.queue_time = Histogram("queue_duration_seconds", "Time a key waited for a worker.", **each)
        self.work_time = Histogram("work_duration_seconds", "Time a worker held a key.", **each)

        calls = family("rest_client", "code", "method", "host")
        self.requests = Counter("requests_total", "Apiserver calls.", **calls)
        self.leader = Gauge("master_status", "1 on the leader.", **family("leader_election", "name"))

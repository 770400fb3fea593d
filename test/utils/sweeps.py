"""Sweep specs, and the summaries of imagined runs."""

from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.plan import resolve_sweep
from hack.bench.simulation import simulate

CONCURRENCY = "phases.profiling.concurrency"
WARMUP = {"warmup": {"type": "concurrency", "requests": 2}}


def sweep_spec(sweep, *, benchmark=None, **spec):
    base = {
        "model": "mock",
        "endpoint": {"urls": ["http://server:8000"], "streaming": True},
        "dataset": {"isl": 32, "osl": 8},
        "profiling": {"type": "concurrency", "concurrency": 1, "requests": 20},
    }
    merged = {key: value for key, value in (base | (benchmark or {})).items() if value is not None}
    return {"benchmark": merged, "sweep": sweep, **spec}


def grid(parameters=None, **fields):
    return {"type": "grid", "parameters": parameters or {"concurrency": [1, 2, 4]}, **fields}


def ttft_under(threshold, stat="p95"):
    return {"metricTag": "time_to_first_token", "stat": stat, "op": "le", "threshold": threshold}


def search(planner="monotonic_sla", *, lo=1, hi=256, **fields):
    return {
        "type": "adaptive_search",
        "planner": planner,
        "searchSpace": [{"path": "concurrency", "lo": lo, "hi": hi, "kind": "int"}],
        "objectives": [{"metric": "request_throughput", "direction": "maximize"}],
        "slaFilters": [ttft_under(100)],
        "maxIterations": 30,
        **fields,
    }


def summary(throughput=10.0, latency=50.0, error_rate=0.0):
    spread = {"unit": "ms", **dict.fromkeys(("avg", "min", "p50", "p90", "p95", "p99", "max"), latency)}
    return {
        "request_throughput": {"unit": "requests/sec", "avg": throughput},
        "time_to_first_token": spread,
        "request_latency": spread,
        "total_requests": 100,
        "failed_requests": round(100 * error_rate),
        "error_rate": error_rate,
    }


def measured(*args, **kwargs):
    return {"summary": summary(*args, **kwargs)}


def failed(reason, **fields):
    return {"phase": "Failed", "reason": reason, **fields}


def server_with_capacity(capacity):
    """Keeps a 100 ms SLA up to `capacity`, and no further."""

    def server(variation, trial):
        load = variation.values[CONCURRENCY]
        return measured(load, 100 * load / (capacity + 0.5))

    return server


def benchmarks(spec):
    plan = resolve_sweep(spec)
    return [plan.child_spec(variation, 0)["benchmark"] for variation in plan.variations]


def finding(reason, message):
    return {"validity": [{"reason": reason, "message": message}]}


def simulated(spec, server):
    """The sweep as it would be stored at its end."""
    progress, _ = simulate(resolve_sweep(spec, "uid"), server)
    return Snapshot(progress, ended=True).whole(namespace="team", name="sweep", uid="uid", phase="Succeeded")

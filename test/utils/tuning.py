"""A workload to tune, and sweeps that tune it in virtual time."""

from aiperf_operator.server.flags import flag_value
from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.plan import resolve_sweep
from hack.bench.tuning.simulation import Copy, simulate_tuning
from test.utils.inference import server_pod
from test.utils.sweeps import search, server_with_capacity, sweep_spec

BATCH = "--max-num-seqs"
COPY_OF = {"kind": "Deployment", "name": "qwen"}


def workload(*, pod=None, labels=None, gpus=1, **container):
    """A Deployment that runs with --max-num-seqs 64. Other keywords are fields of its container."""
    spec = {k: v for k, v in server_pod(gpus=gpus, **container)["spec"].items() if k != "nodeName"}
    template = {"metadata": {"labels": {"app": "qwen", **(labels or {})}}, "spec": spec | (pod or {})}
    return {
        "metadata": {"name": "qwen"},
        "spec": {"selector": {"matchLabels": {"app": "qwen"}}, "template": template},
    }


def tuned_spec(values=(32, 64, 128, 256), sweep=None, *, server=None, **spec):
    server = {"copyOf": COPY_OF, "tune": [{"arg": BATCH, "values": list(values)}], **(server or {})}
    server = {key: value for key, value in server.items() if value is not None}
    return sweep_spec(sweep or search(), server=server, **spec)


def by_batch(capacities, seconds=120):
    """Copies that hold so many users at each batch size. With None, one runs out of memory."""

    def start(container):
        capacity = capacities[int(flag_value(container, BATCH))]
        return Copy(seconds, capacity and _with_all_in_flight(server_with_capacity(capacity)))

    return start


def _with_all_in_flight(server):
    """Its throughput is its load, so by Little's law a request takes a second."""

    def serve(variation, trial):
        status = server(variation, trial)
        status["summary"]["request_latency"]["avg"] = 1000
        return status

    return serve


def tuned(spec, start, original=None):
    return simulate_tuning(resolve_sweep(spec, "uid"), original or workload(), start)[0]


def tuned_sweep(spec=None, start=None, original=None):
    """As it would be stored. By default 128 wins, and 256 runs out of memory."""
    progress = tuned(spec or tuned_spec(), start or by_batch({32: 30, 64: 60, 128: 100, 256: None}), original)
    return Snapshot(progress, ended=True).whole(namespace="team", name="sweep", uid="uid", phase="Succeeded")

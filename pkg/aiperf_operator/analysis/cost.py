"""What a server costs an hour, and how much of it a demand needs. The pod works out what its tokens cost."""

import math

from aiperf_operator.api.cost import Cost, Provision
from aiperf_operator.model.findings import Finding, Flaw
from aiperf_operator.model.server import Server
from aiperf_runner.measure.cost import Price

HOURS_A_MONTH = 730


def replicas_billed(cost: Cost, server: Server | None) -> int | None:
    return cost.replicas or (server and server.replicas) or None


def per_replica_hour(cost: Cost, server: Server | None) -> float | None:
    if cost.per_gpu_hour is None:
        return cost.per_replica_hour
    found = server.gpus / server.replicas if server and server.gpus and server.replicas else None
    gpus = cost.gpus_per_replica or found
    return gpus * cost.per_gpu_hour if gpus else None


def per_hour(cost: Cost, server: Server | None) -> float | None:
    replicas, each = replicas_billed(cost, server), per_replica_hour(cost, server)
    return replicas * each if replicas and each else None


def price_of(cost: Cost, server: Server | None) -> Price | None:
    hourly = per_hour(cost, server)
    return Price(hourly, cost.currency, cost.output_token_weight) if hourly else None


def cost_unknown(cost: Cost, server: Server | None, was_resized: bool = False) -> Finding | None:
    """`server` is as it was at the launch, when the price was set."""
    missing = {"replicas": replicas_billed(cost, server), "gpusPerReplica": per_replica_hour(cost, server)}
    if fields := [f"spec.cost.{name}" for name, known in missing.items() if not known]:
        what = "replicas" if not missing["replicas"] else "GPUs"
        why = f" ({server.notes[0]})" if server and server.notes else ""
        message = f"the cost is not known, as none of the server's {what} were found{why}"
        return Finding(Flaw.COST_UNKNOWN.value, f"{message}; set {' and '.join(fields)}")
    if was_resized and not cost.replicas:
        message = "the cost is that of the replicas at the launch, and they changed after it"
        return Finding(Flaw.COST_UNKNOWN.value, f"{message}; run it again, or set spec.cost.replicas")
    return None


def provision(cost: Cost, server: Server | None, users: float | None, rate: float | None) -> Provision:
    """For `cost.demand`, given that `server` held `users` at `rate` requests a second within the SLA."""
    assert cost.demand
    wanted, held = (
        (cost.demand.users, users) if cost.demand.users else (cost.demand.requests_per_second, rate)
    )
    replicas, each = replicas_billed(cost, server), per_replica_hour(cost, server)
    if not (wanted and held):
        return Provision(unknown="the search does not count users; state the demand as requestsPerSecond")
    if not replicas:
        return Provision(unknown="the server's replicas are not known; set spec.cost.replicas")
    needed = math.ceil(round(wanted * replicas / held, 9))
    if not each:
        return Provision(replicas=needed, unknown="its GPUs are not known; set spec.cost.gpusPerReplica")
    return Provision(
        replicas=needed, cost_per_month=round(needed * each * HOURS_A_MONTH, 2), currency=cost.currency
    )

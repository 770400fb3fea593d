"""From a capacity search's answer to the replicas that `spec.cost.demand` needs."""

from collections.abc import Sequence

from aiperf_operator.analysis.cost import provision
from aiperf_operator.analysis.stats import mean
from aiperf_operator.api.cost import Cost, Provision
from aiperf_operator.model.findings import Flaw
from aiperf_operator.sweep.variation import VariationState, runs_of

_USERS = ("concurrency", "users")  # the last step of a path that counts them


def provision_for(cost: Cost | None, passing: Sequence[VariationState]) -> Provision | None:
    """`passing` are the probes of the highest load that kept the SLA."""
    if cost is None or cost.demand is None:
        return None
    if not (runs := [run for run in runs_of(passing) if run.passed]):
        return Provision(unknown="no load kept the SLA")
    sizes = {run.server.replicas if run.server else None for run in runs}
    if not cost.replicas and (len(sizes) > 1 or any(run.finding(Flaw.REPLICAS_CHANGED) for run in runs)):
        return Provision(unknown="the server's replicas changed during the search")
    values = passing[0].variation.values
    users = next((value for path, value in values.items() if path.rpartition(".")[2] in _USERS), None)
    rates = [rate for run in runs if (rate := run.value("request_throughput"))]
    return provision(cost, runs[-1].server, users, mean(rates) if rates else None)

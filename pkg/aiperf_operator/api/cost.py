"""`spec.cost`: what the server costs an hour, from which a run works out what its tokens cost."""

from pydantic import Field

from aiperf_operator.api.base import Model, Rule, StatusModel, optional


def is_cost(metric: str) -> bool:
    return metric.startswith("cost_per_")


class Demand(Model):
    users: int | None = optional("Concurrent users to serve.", ge=1)
    requests_per_second: float | None = optional("Requests a second to serve.", gt=0)

    rules = (
        Rule(
            "has(self.users) != has(self.requestsPerSecond)",
            "cost.demand needs exactly one of users and requestsPerSecond",
            lambda demand: ("users" in demand) != ("requestsPerSecond" in demand),
        ),
    )


class Cost(Model):
    per_replica_hour: float | None = optional("The price of one replica for an hour.", gt=0)
    per_gpu_hour: float | None = optional("The price of one GPU for an hour.", gt=0)
    currency: str = Field("USD", pattern="^[A-Z]{3}$", description="Of the price. Nothing is converted.")
    replicas: int | None = optional("The server's replicas, in place of those that are looked up.", ge=1)
    gpus_per_replica: float | None = optional("GPUs of each, in place of those that are looked up.", gt=0)
    output_token_weight: float = Field(
        4, gt=0, description="How many input tokens one output token counts as, when the bill is split."
    )
    demand: Demand | None = optional("The load for which a capacity search works out replicas and cost.")

    rules = (
        Rule(
            "has(self.perReplicaHour) != has(self.perGpuHour)",
            "cost needs exactly one of perReplicaHour and perGpuHour",
            lambda cost: ("perReplicaHour" in cost) != ("perGpuHour" in cost),
        ),
    )


class Provision(StatusModel):
    """A capacity search's answer to `demand`."""

    replicas: int | None = optional("Replicas that hold the demand within the SLA, with none to spare.")
    cost_per_month: float | None = optional("What they cost in 730 hours.")
    currency: str | None = optional("Of that cost.")
    unknown: str | None = optional("Why a figure is missing.")

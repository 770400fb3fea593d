"""The bill, its split, and what a demand needs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_operator.analysis.cost import cost_unknown, per_hour, provision
from aiperf_operator.analysis.judge import Verdict, judge
from aiperf_operator.api.cost import Cost
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.metrics import better
from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.model.findings import Finding, Flaw
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.run import Run
from aiperf_operator.model.server import Server
from aiperf_runner.measure.cost import COSTS, INPUT_COST, OUTPUT_COST, REQUEST_COST, Price
from aiperf_runner.measure.figures import Figures
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

amounts = st.floats(0.01, 1e6)
TWO = Server(replicas=2, gpus=2)


def averages(costs):
    return {tag: metric.stats["avg"] for tag, metric in costs.items()}


@given(amounts, amounts, amounts, amounts, st.none() | amounts)
def test_input_and_output_add_up_to_the_bill(hourly, weight, requests, inputs, outputs):
    cost = averages(Price(hourly, "USD", weight).costs(requests, inputs, outputs))
    by_tokens = (cost[INPUT_COST] * inputs + cost.get(OUTPUT_COST, 0) * (outputs or 0)) / 1e6
    assert [by_tokens, cost[REQUEST_COST] * requests / 1e3] == pytest.approx([hourly / 3600] * 2, rel=1e-4)


def test_the_manuals_examples():
    cost = averages(Price(3.6, "USD", Cost(perGpuHour=1).output_token_weight).costs(10, 6000, 1000))
    assert cost == {INPUT_COST: 0.1, OUTPUT_COST: 0.4, REQUEST_COST: 0.1}
    found = provision(Cost(perGpuHour=2.5, demand={"users": 2000}), TWO, 350, 40)
    assert (found.replicas, found.cost_per_month) == (12, 21900)


@pytest.mark.parametrize(
    ("cost", "server", "hourly", "advice"),
    [
        ({"perReplicaHour": 3}, TWO, 6, None),
        ({"perGpuHour": 3, "replicas": 5}, Server(replicas=2, gpus=8), 60, None),
        ({"perGpuHour": 4, "replicas": 2, "gpusPerReplica": 0.5}, None, 4, None),
        ({"perGpuHour": 3}, Server(replicas=2, gpus=0), None, "set spec.cost.gpusPerReplica"),
        ({"perGpuHour": 3}, None, None, "set spec.cost.replicas and spec.cost.gpusPerReplica"),
        ({"perReplicaHour": 3}, Server(replicas=0), None, "set spec.cost.replicas"),
    ],
)
def test_the_hourly_price_or_what_it_lacks(cost, server, hourly, advice):
    unknown = cost_unknown(Cost(**cost), server)
    assert (per_hour(Cost(**cost), server), unknown and unknown.message.rpartition("; ")[2]) == (
        hourly,
        advice,
    )


@pytest.mark.parametrize(
    ("demand", "server", "users", "replicas"),
    [
        ({"requestsPerSecond": 0.9}, TWO, None, 6),  # exactly three times what it held
        ({"requestsPerSecond": 0.91}, TWO, None, 7),
        ({"users": 10}, TWO, None, None),
        ({"users": 10}, None, 5, None),
    ],
)
def test_a_demand_is_rounded_up_or_says_what_is_missing(demand, server, users, replicas):
    found = provision(Cost(perReplicaHour=1, demand=demand), server, users, 0.3)
    assert (found.replicas, bool(found.unknown)) == (replicas, replicas is None)


@pytest.mark.parametrize(
    ("flaw", "verdict"),
    [
        (Flaw.TOKENIZER_MISMATCH, Verdict.MET),  # the server's own counts are used
        (Flaw.QUEUE_GROWING, Verdict.MET),  # like a throughput, it asks only what got through
        (Flaw.NOT_SETTLED, Verdict.CANNOT_TELL),
        (Flaw.COST_UNKNOWN, Verdict.CANNOT_TELL),
    ],
)
@pytest.mark.parametrize("metric", COSTS)
def test_a_cost_is_judged_as_a_throughput_is(metric, flaw, verdict):
    figures = Figures(100, metrics=Price(3.6, "USD", 4).costs(10, 6000, 1000))
    run = Run(summary=figures, findings=(Finding(flaw, "why"),))
    assert (judge(Limit(metric, "avg", "<", 1), run).verdict, better(metric)) == (verdict, "lower")


def test_a_limit_on_cost_needs_a_price():
    thresholds = {"sla": [{"metricTag": OUTPUT_COST, "op": "lt", "threshold": 1}]}
    with pytest.raises(SpecError, match=r"spec\.cost"):
        resolve_job(job_spec(thresholds=thresholds))
    priced = resolve_job(job_spec(thresholds=thresholds, cost={"perGpuHour": 1}))
    assert priced.spec.thresholds.sla[0].stat == "avg"

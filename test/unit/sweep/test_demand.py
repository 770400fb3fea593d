"""A sweep keeps each run's server, and a search says what a demand needs."""

import orjson
import pytest

from aiperf_operator.cli.output.sheets import gate_of, stored_sweep_sheet
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.run import Run
from aiperf_operator.report.sweep import sweep_view
from aiperf_operator.sweep.ledger import Finished, decode, encode
from test.unit.report.test_pages import shown
from test.utils.sweeps import search, server_with_capacity, simulated, sweep_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

SERVER = {"replicas": 2, "gpus": 4, "image": "vllm:1", "pods": [{"name": "a", "uid": "a"}]}


def searched(demand, server=SERVER, capacity=8):
    holds = server_with_capacity(capacity)
    spec = sweep_spec(search(), cost={"perGpuHour": 2, "demand": demand})
    sweep = simulated(spec, lambda *run: holds(*run) | {"server": server})
    return Sweep.parse(orjson.dumps(sweep.to_json()))


@pytest.mark.parametrize("demand", [{"users": 41}, {"requestsPerSecond": 41}])
def test_a_search_says_how_many_replicas_the_demand_needs(demand):
    sweep = searched(demand)  # four users a replica, at one request a second each
    [answer] = sweep.to_status()["searches"]
    assert answer["demand"] == {"replicas": 11, "costPerMonth": 11 * 2 * 2 * 730, "currency": "USD"}
    said = "The demand needs 11 replicas, at $32,120 a month"
    assert said in stored_sweep_sheet(sweep, "", gate_of(None)).answer
    assert (said in (page := shown(sweep_view(sweep)).text), "vllm:1" in page) == (True, True)


def test_it_says_why_it_cannot():
    assert "spec.cost.replicas" in searched({"users": 9}, server=None).searches[0].demand.unknown
    assert searched({"users": 9}, capacity=0).searches[0].demand.unknown == "no load kept the SLA"


def test_the_ledger_keeps_the_server_and_not_its_pods():
    server = decode(encode(Finished(0, 0, 1, Run.from_status({"server": SERVER})))).run.server
    assert server.to_json() == {"replicas": 2, "gpus": 4, "image": "vllm:1"}

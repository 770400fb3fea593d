import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from aiperf_operator.controllers import metrics
from controller_runtime import Clock, Store
from controller_runtime.meta import format_time
from test.conftest import ROOT
from test.utils.sweeps import summary

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


class Replica:
    def __init__(self, leads=True):
        self.jobs, self.registry, self._versions = Store(), CollectorRegistry(), itertools.count(1)
        metrics.register(self.registry, self.jobs, Store(), lambda: leads, Clock())

    def see(self, name="bench", *, deleted=False, **status):
        metadata = {"namespace": "team", "name": name, "creationTimestamp": format_time(0)}
        job = {"metadata": metadata | {"resourceVersion": str(next(self._versions))}, "status": status}
        self.jobs.observe(job, deleted=deleted)

    def scrape(self, name, by):
        families = text_string_to_metric_families(generate_latest(self.registry).decode())
        samples = (each for family in families for each in family.samples if each.name == name)
        return {each.labels.get(by): each.value for each in samples if each.value}


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from((*metrics.JOB_PHASES, None)))))
def test_the_gauges_show_exactly_the_jobs_that_exist(changes):
    replica, phases = Replica(), {}
    for name, phase in changes:
        replica.see(name, phase=phase, summary=summary(), deleted=phase is None)
        phases[name] = phase
    alive = [phase for phase in phases.values() if phase]
    assert replica.scrape("aiperf_jobs", "phase") == {phase: alive.count(phase) for phase in alive}
    assert replica.scrape("aiperf_benchmark_info", "job_name").keys() == set(filter(phases.get, phases))


@pytest.mark.parametrize("leads", [True, False])
def test_only_the_leader_counts_and_only_what_it_saw_happen(leads):
    replica = Replica(leads)
    replica.see("old", phase="Failed", reason="TimedOut")
    replica.see("old", phase="Failed", reason="TimedOut", results={})
    for name, reason in (("a", "Evicted"), ("b", "made up by a pod")):
        replica.see(name)
        for attempts in (1, 2):
            replica.see(name, phase="Pending")
            replica.see(name, phase="Running", attempts=[{"podUID": "p"}] * attempts)
        replica.see(name, phase="Failed", reason=reason)
        replica.see(name, deleted=True)
    seen = [
        replica.scrape("aiperf_job_failures_total", "reason"),
        replica.scrape("aiperf_job_start_duration_seconds_count", None),
        replica.scrape("aiperf_jobs", "phase"),
    ]
    assert seen == ([{"Evicted": 1, "Other": 1}, {None: 2}, {"Failed": 1}] if leads else [{}, {}, {}])


def test_figures_are_bounded_to_the_running_jobs_and_the_latest():
    replica, limit = Replica(), metrics.MAX_BENCHMARKS
    replica.see("live", phase="Running", liveSummary=summary())
    for number in range(limit + 50):
        replica.see(str(number), phase="Completed", summary=summary(), completionTime=format_time(1 + number))
    shown = replica.scrape("aiperf_benchmark_requests_per_second", "job_name")
    assert shown.keys() == {"live", *map(str, range(51, limit + 50))}


def test_one_odd_summary_does_not_spoil_the_scrape():
    replica = Replica()
    replica.see("odd", summary={"request_latency": 3, "time_to_first_token": {"avg": "?"}, "error_rate": []})
    replica.see("odder", summary={"total_requests": []})
    replica.see("good", summary=summary(latency=250))
    assert replica.scrape("aiperf_benchmark_time_to_first_token_seconds", "job_name") == {"good": 0.25}


def test_each_reason_that_the_job_controller_spells_out_has_a_counter():
    source = "".join(path.read_text() for path in ROOT.glob("pkg/aiperf_operator/controllers/job/*.py"))
    spelled = set(re.findall(r'(?:Ending|Obstacle)\(\s*"(\w+)"', source))
    assert spelled - metrics.FAILURE_REASONS == {
        "Completed",
        "Cancelled",
        "Unschedulable",
        "NoQueue",
    }  # never failures

"""Deciding needs no apiserver: a job, what was seen of it and the time go in, and a decision comes out."""

import copy
import itertools

import pytest

from aiperf_operator.api.names import WORKLOAD_LABEL
from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.controllers.job.decide import decide
from aiperf_operator.controllers.job.monitor import Chores, decide_chores, may_have_chores
from aiperf_operator.controllers.job.observer import Observation
from aiperf_operator.controllers.job.state import Job, State
from aiperf_operator.controllers.job.status import Action, Obstacle
from aiperf_operator.workload.options import WorkloadOptions
from aiperf_operator.workload.pod import CONTAINER
from aiperf_operator.workload.render import render
from controller_runtime.kinds import JOB
from controller_runtime.meta import format_time, merge_patch
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

NOW, PATIENCE = 1000, 90
WORKLOAD = {"kind": "Job", "name": "aiperf-bench", "uid": "w", "workerPods": 0, "workersPerPod": 1}
LAUNCHED = {"specHash": "h", "observedGeneration": 1, "phase": "Pending", "workload": WORKLOAD}


def job(status=None, **spec):
    metadata = {"namespace": "team", "name": "bench", "uid": "u", "generation": 1}
    metadata["creationTimestamp"] = format_time(NOW)
    return Job.model_validate({"metadata": metadata, "spec": job_spec(**spec), "status": status or {}})


@pytest.mark.parametrize(
    ("status", "state"),
    [
        ({}, State.NEW),
        ({"phase": "Running"}, State.NEW),
        ({"phase": "Pending", "specHash": "h"}, State.UNLAUNCHED),
        (LAUNCHED, State.LAUNCHED),
        (LAUNCHED | {"stop": {"reason": "TimedOut", "message": "", "time": format_time(0)}}, State.STOPPING),
        (LAUNCHED | {"summary": {"total_requests": 1}}, State.GATING),
        (LAUNCHED | {"phase": "Failed"}, State.ENDED),
        ({"phase": "Completed", "results": {"files": ["a"]}, "workers": 3}, State.ENDED_ELSEWHERE),
    ],
)
def test_the_state_follows_from_the_status(status, state):
    assert job(status).state is state


def test_a_launch_is_prepared_then_created_then_recorded_and_released():
    new = job()
    rendering = render(new.stored, resolve_job(new.stored["spec"]), "h", 0, WorkloadOptions())
    created = {"metadata": rendering.workload["metadata"] | {"uid": "w"}, "spec": {"suspend": True}}
    steps = [
        Observation(new),
        Observation(new, rendering=rendering),
        Observation(new, created, rendering=rendering),
    ]
    decisions = [decide(seen, NOW, PATIENCE) for seen in steps]
    assert [each.action for each in decisions] == [Action.PREPARE, Action.CREATE, Action.RELEASE]
    assert decisions[-1].status.to_json()["workload"] == WORKLOAD


def test_an_obstacle_is_tried_again_until_patience_runs_out():
    quota = Obstacle("QuotaExceeded", "no room", "Workload", PATIENCE)
    first = decide(Observation(job(), setback=quota), NOW, PATIENCE)
    assert (first.status.phase, first.look_again_at) == ("Pending", NOW + 5)
    waiting = Observation(job(first.status.to_json()), setback=quota)
    assert decide(waiting, NOW + 89, PATIENCE).look_again_at == NOW + 90
    assert decide(waiting, NOW + 90, PATIENCE).status.reason == "QuotaExceeded"


def test_a_failure_is_confirmed_and_changes_neither_its_input_nor_other_writers_fields():
    theirs = {"later": {"x": 1}, "results": {"runId": "r", "more": 2}, "phases": ["odd"], "resultsPath": "/r"}
    lost = job(LAUNCHED | theirs | {"attempts": [{"podUID": "p"}]})
    before = copy.deepcopy(lost.status.to_json())
    assert decide(Observation(lost), NOW, PATIENCE).action is Action.CONFIRM
    decision = decide(Observation(lost, done=frozenset({Action.CONFIRM})), NOW, PATIENCE)
    assert (decision.status.reason, lost.status.to_json()) == ("WorkloadDeleted", before)
    assert merge_patch(before, decision.status.to_json()).keys().isdisjoint(theirs)


def test_the_monitor_stops_a_run_at_its_timeout_and_not_before():
    running = job(LAUNCHED | {"admissionTime": format_time(NOW)}, timeoutSeconds=60)
    workloads = [(JOB, {"metadata": {"name": "aiperf-bench", "uid": "w"}, "spec": {}})]
    early, due = (decide_chores(running, workloads, [], NOW + seconds) for seconds in (59, 60))
    assert (early.stop, early.look_again_at, due.stop.reason) == (None, NOW + 60, "TimedOut")


def test_the_monitor_is_woken_for_every_job_that_has_a_chore():
    stop = {"reason": "TimedOut", "message": "", "time": format_time(0)}
    statuses = [
        {},
        {"stop": stop},
        {"retries": 1, "workload": WORKLOAD | {"name": "next", "uid": "next"}},
        {"workload": WORKLOAD | {"workerPods": 2}},
        {"phase": "Failed", "completionTime": format_time(0)},
    ]
    leader = {
        "metadata": {"name": "leader", "labels": {WORKLOAD_LABEL: "aiperf-bench"}},
        "spec": {"nodeName": "node"},
        "status": {"phase": "Running", "containerStatuses": [{"name": CONTAINER, "state": {"running": {}}}]},
    }
    workload = {"metadata": {"name": "aiperf-bench", "uid": "w"}, "spec": {}, "status": {"failed": 1}}
    launched = LAUNCHED | {"admissionTime": format_time(NOW)}
    woken = []
    for status, spec in itertools.product(statuses, [{}, {"cancel": True}, {"timeoutSeconds": 60}]):
        each = job(launched | status, **spec)
        has_a_chore = decide_chores(each, [(JOB, workload)], [leader], NOW) != Chores(None, [], [], None)
        woken.append(may_have_chores(each.stored))
        assert woken[-1] == has_a_chore, (status, spec)
    assert woken.count(False) == 1

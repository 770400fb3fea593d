import asyncio
import json
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiperf_operator.analysis.bottleneck import find_bottleneck
from aiperf_operator.analysis.load_findings import load_findings
from aiperf_operator.model.aggregate import outcome_json
from aiperf_operator.model.bottleneck import Bottleneck, commonest
from aiperf_operator.model.run import Run
from aiperf_operator.model.server import Server
from aiperf_operator.report.job import job_view
from aiperf_operator.report.page import as_report
from aiperf_operator.report.series import read_series
from aiperf_runner.measure.activity import Activity, Reading, find_activity
from aiperf_runner.measure.window import Load, Pacing, find_window
from aiperf_runner.outcome import TERMINATION_BYTES, Outcome
from hack.bench.bottleneck import draw_case, observe
from hack.bench.virtual_job import table_of
from hack.mock_server import virtual

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]

QUEUED = Activity(
    "vllm", readings=30, replicas=1, running=8, waiting=8, largest_batch=8, queued=1, queued_at_full_batch=1
)


@pytest.fixture(scope="module")
def drawn():
    return [(case.truth, *observe(case)) for case in map(draw_case, range(42))]


def test_drawn_servers_are_named_or_left_unknown(drawn):
    reasons = [(truth, find_bottleneck(run, seen).reason) for truth, run, seen in drawn]
    assert all(reason in (truth, "Unknown") for truth, reason in reasons)
    right = Counter(truth for truth, reason in reasons if reason == truth)
    assert len(right) == 7
    assert right.total() >= 0.95 * len(reasons)


def test_only_uneven_replicas_give_a_finding(drawn):
    found = {(truth, each.reason) for truth, run, seen in drawn for each in load_findings(run, seen)}
    assert found == {("UnevenReplicas", "ConnectionsPinned")}


def test_the_digest_fits_a_termination_message_beside_the_figures(drawn):
    for _, run, seen in drawn:
        outcome = Outcome("Finished", summary=run.summary, steady=run.steady, activity=seen)
        assert len(text := outcome.encode()) <= TERMINATION_BYTES
        assert Outcome.decode(text) == outcome


def seen_when(counted):
    """`counted` gives the server's count of ended requests from ours."""
    requests = list(
        virtual.Run(virtual.Server(), virtual.Workload(256, 64, 30, 10), virtual.Users(8), seconds=20)
    )
    table = table_of(requests)
    readings = [Reading(at, 8, 0, ended=counted(sum(r.ended <= at for r in requests))) for at in range(21)]
    window = find_window(table, "load", Load(Pacing.USERS, 8))
    return replace(find_activity(table, [window], [readings]), engine="vllm")


@pytest.mark.parametrize(("factor", "expected"), [(1, []), (1.4, ["OtherLoad"])])
def test_load_that_was_not_ours_is_a_finding(factor, expected):
    assert [each.reason for each in load_findings(Run(), seen_when(lambda ours: factor * ours))] == expected


@pytest.mark.parametrize(
    ("counted", "why"), [(lambda ours: ours / 2, "cover only"), (lambda ours: ours % 100, "counters fell")]
)
def test_metrics_of_a_part_of_the_server_decide_nothing(counted, why):
    found = find_bottleneck(Run(), seen_when(counted))
    assert found.reason == "Unknown"
    assert why in found.message


@pytest.mark.parametrize(
    ("engine", "flag"),
    [("sglang", "--max-running-requests"), ("tensorrt-llm", "--max_batch_size"), ("llama.cpp", "--parallel")],
)
def test_the_setting_is_the_engines_own(engine, flag):
    found = find_bottleneck(Run(), replace(QUEUED, engine=engine, waiting=20))
    assert (found.reason, found.setting) == ("BatchLimit", flag)


def test_a_batch_below_its_stated_limit_is_not_the_limit():
    run = Run(server=Server(args=["--max-num-seqs", "64"]))
    assert find_bottleneck(run, replace(QUEUED, waiting=20, queued_kv_cache=0.2)).reason == "PrefillBound"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data())
def test_no_digest_that_a_pod_may_send_breaks_the_verdict(drawn, data):
    _, run, seen = data.draw(st.sampled_from(drawn))
    sent = seen.to_json()
    numbers = st.sampled_from([0, -1, 1, 1e-300, 1e14])
    for part in (sent, sent["pace"]):
        names = [name for name, value in part.items() if isinstance(value, int | float)]
        part |= data.draw(st.dictionaries(st.sampled_from(names), numbers, max_size=3))
    if outcome := Outcome.decode(json.dumps({"reason": "Finished", "activity": sent})):
        json.dumps(find_bottleneck(run, outcome.activity).to_json(), allow_nan=False)
        list(load_findings(run, outcome.activity))


def test_trials_keep_their_bottleneck_and_the_commonest_known_one_stands_for_them():
    runs = [Run(bottleneck=Bottleneck(reason=each)) for each in ("Unknown", "Unknown", "BatchLimit")]
    stored = [Run.from_status(outcome_json(run)) for run in [*runs, Run()]]
    assert commonest(run.bottleneck for run in stored).reason == "BatchLimit"


def test_a_report_names_the_limit_and_plots_the_servers_series():
    async def chunks():
        series = {"seconds": [1, 2], "running": [8, 8], "waiting": [3, 4], "kvCache": [0.5, None]}
        yield json.dumps({"replicas": [{"name": "<b>pod", **series}]}).encode()

    run = Run(phase="Completed", bottleneck=find_bottleneck(Run(), replace(QUEUED, waiting=20)))
    view = job_view(run, None, series=asyncio.run(read_series(chunks())))
    plots = {plot.title: plot.traces[0]["y"] for plot in view.data["timelines"]}
    assert plots == {"Server's queue": [3, 4], "Server's batch": [8, 8], "KV cache in use": [50, None]}
    page = as_report(view)
    assert "raise --max-num-seqs" in page
    assert "KV cache in use" in page
    assert "<b>pod" not in page

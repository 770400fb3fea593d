"""The figures are worked out after the load, where an exception would cost the run."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.controllers.job.verdict import measured_run, verdict
from aiperf_runner.measure.compute import measure, metrics_to_keep, stretches, whole_spans
from aiperf_runner.measure.convoy import convoy_period
from aiperf_runner.measure.figures import Steady
from aiperf_runner.measure.requests import (
    GOOD,
    ITL,
    LATENCY,
    OUTPUT_TOKENS,
    TTFT,
    Ending,
    Request,
    RequestTable,
)
from aiperf_runner.measure.unfinished import unanswered
from aiperf_runner.measure.window import Load, Pacing, find_window
from aiperf_runner.outcome import Outcome

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

WANTED = [TTFT, LATENCY, "goodput", "good_request_fraction"]
SLA = Thresholds.model_validate(
    {"maxErrorRate": 1, "sla": [{"metricTag": tag, "op": "lt", "threshold": 5} for tag in WANTED]}
)

seconds = st.sampled_from([0, 0.5, 1, 60])
values = st.dictionaries(
    st.sampled_from([TTFT, ITL, LATENCY, OUTPUT_TOKENS, GOOD]), st.sampled_from([0, 1, 900])
)
requests = st.tuples(st.sampled_from("ab"), st.sampled_from(Ending), seconds, seconds, values, st.booleans())
loads = st.builds(Load, st.sampled_from(Pacing), st.integers(1, 5), seconds, st.booleans())


@given(st.lists(requests, min_size=1, max_size=8), st.integers(1, 8), loads)
def test_any_requests_give_figures_that_survive_the_trip_and_get_a_verdict(kinds, repeats, load):
    table = RequestTable(metrics_to_keep(WANTED))
    for number, (phase, ending, gap, length, found, opens) in enumerate(kinds * repeats):
        start = number * gap
        table.add(
            Request(phase, True, ending, start, start, start + length, found, (), "" if opens else None)
        )
    spans = [span for phase in table.phases if (span := find_window(table, phase, load).span)]
    sent = Outcome("Finished", summary=measure(table, whole_spans(table), WANTED))
    if spans:
        sent = replace(sent, steady=Steady(0, 1, measure(table, spans, WANTED)))
    got = Outcome.decode(sent.encode())

    assert got.summary.total + len(table.ending_as(Ending.UNFINISHED, range(len(table)))) == len(table)
    assert got.summary.to_json() == sent.summary.to_json()
    assert verdict(measured_run(got, SLA), got, SLA).phase in ("Completed", "Failed")
    assert {len(stretches(table, each, WANTED)) for each in (spans, whole_spans(table))} <= {0, 8}
    assert all(convoy_period(table, span) >= 0 for span in spans)
    assert all(table.endings[row] == Ending.UNFINISHED for row in unanswered(table))

import random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from aiperf_runner.checks import Throttling, longest_outage
from aiperf_runner.engine.config import to_yaml
from aiperf_runner.engine.output import Log, file_names
from aiperf_runner.measure.figures import ALL_STATS, Figures, Metric
from aiperf_runner.measure.requests import Ending, Request, RequestTable
from aiperf_runner.measure.symptoms import Symptoms
from aiperf_runner.outcome import TERMINATION_BYTES, Outcome

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

text = st.text(st.characters(exclude_categories=["Cs"]))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text
documents = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=10)


@given(documents)
def test_the_engines_parser_reads_the_config_as_it_was(document):
    assert yaml.safe_load(to_yaml(document)) == document


@settings(max_examples=15)
@given(text, st.integers(0, 200))
def test_an_outcome_fits_a_termination_message_and_keeps_the_first_metrics(message, count):
    chance = random.Random(count)
    metrics = {
        f"metric_{n}": Metric("ms", {stat: round(chance.uniform(1, 999), 3) for stat in ALL_STATS})
        for n in range(count)
    }
    encoded = Outcome("Stalled", message * 100, Figures(3, metrics=metrics)).encode()
    decoded = Outcome.decode(encoded)
    assert len(encoded.encode()) <= TERMINATION_BYTES
    assert (decoded.reason, decoded.summary.succeeded) == ("Stalled", 3)
    assert list(decoded.summary.metrics.items())[:15] == list(metrics.items())[:15]


def test_the_outcome_of_a_pod_of_the_first_release_is_read():
    written = (
        '{"reason":"Finished","succeeded":7,"failed":1,"cancelled":2,"signs":{"startLagMs":60},'
        '"metrics":{"request_latency":{"unit":"ms","avg":9.5}}}'
    )
    summary = Figures(7, 1, 2, {"request_latency": Metric("ms", {"avg": 9.5})})
    assert Outcome.decode(written) == Outcome("Finished", summary=summary, symptoms=Symptoms(start_lag_ms=60))


@pytest.mark.parametrize(
    "message",
    ["", "Killed", "[]", "7", "{}", '{"reason": 1}', '{"reason": "x", "failed": "1"}', '{"reason": "Fini'],
)
def test_other_termination_messages_are_no_outcome(message):
    assert Outcome.decode(message) is None


def test_the_longest_outage_is_found():
    def table(by_second):
        made = RequestTable([])
        for second, (requests, failed) in by_second.items():
            for number in range(requests):
                ending = Ending.FAILED if number < failed else Ending.SUCCEEDED
                made.add(Request("p", True, ending, second, second, second + 0.5, {}))
        return made

    by_second = {100: [9, 0], 101: [9, 9], 102: [9, 1], 103: [4, 3], 107: [5, 5], 108: [9, 0]}
    assert longest_outage(table(by_second)) == (3, 5, 8)
    assert longest_outage(table({100: [2, 1]})) == (0, 0, 0)


def test_throttling_counts_from_the_start_of_the_load_in_the_worst_pod():
    throttling = Throttling()
    throttling.sample({0: (80, 80), 1: (50, 80)})
    throttling.sample({0: (80, 180), 1: (75, 180)})
    assert throttling.share == 0.25


def test_a_refusal_is_told_without_the_value_that_the_engine_prints():
    log = Log()
    for line in (
        "╭─ Error Running AIPerf System ─╮",
        "│ 1 validation error for AIPerfConfig │",
        "│ benchmark.endpoint.apiKye │",
        "│ Extra inputs are not permitted [type=extra_forbidden, input_value='literal', input_type=str] │",
        "╰─╯",
    ):
        log.read(line)
    failure = log.failure(1)
    assert (failure.reason, "apiKye" in str(failure), "literal" in str(failure)) == (
        "ConfigRejected",
        True,
        False,
    )


@pytest.mark.parametrize("prefix", ["run", "run.json", "run_raw.jsonl"])
def test_a_prefix_renames_the_files(prefix):
    assert file_names({"benchmark": {"artifacts": {"prefix": prefix}}}) == ("run.json", "run.jsonl")


@pytest.mark.parametrize(("cancelled", "cut_off"), [("0", []), ("4", ["p"]), ("1,024", ["p"])])
def test_a_phase_is_cut_off_only_if_it_cancelled_requests(cancelled, cut_off):
    log = Log()
    log.read(f"Phase p (profiling) complete | completed=1,000, cancelled={cancelled}, errors=0")
    assert list(log.cut_off) == cut_off

import pytest

from aiperf_operator.model.run import Run
from aiperf_operator.sweep.ledger import FORMAT, Finished, LaterFormat, decode, encode
from test.utils.sweeps import finding, measured, summary

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]


def test_a_run_keeps_its_window_and_its_findings():
    window = {"startSeconds": 1, "endSeconds": 5} | summary(latency=7)
    status = {"phase": "Completed", "steady": window} | measured() | finding("Outage", "see the log")
    entry = Finished(1, 2, 3.0, Run.from_status(status), attempts=2)
    assert (entry.run.value("request_latency"), len(entry.run.findings)) == (7, 1)
    assert decode(encode(entry)) == entry


def test_a_later_format_is_not_taken_for_damage():
    with pytest.raises(LaterFormat, match=f"format {FORMAT + 1}"):
        decode(f'{{"format": {FORMAT + 1}, "Unheard": 1}}')


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"Finished": {}}', '{"format": "x"}', '{"Chosen": {"a": 1}}']
)
def test_damage_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011 - orjson words some of the messages
        decode(text)

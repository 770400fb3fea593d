"""What ran and what changed, wherever it is shown."""

from dataclasses import replace

import pytest

from aiperf_operator.api.baseline import GateStatus
from aiperf_operator.cli.output.sheets import job_sheet
from aiperf_operator.compare.comparison import compare_sides
from aiperf_operator.compare.sides import Side
from aiperf_operator.model.server import Server
from aiperf_operator.report.comparison import comparison_view
from aiperf_operator.report.job import job_view
from aiperf_operator.report.listing import Paging, history_view
from test.unit.report.test_pages import RUN, figures, shown

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

WORKLOAD = {"kind": "Deployment", "name": "qwen"}
OLD = Server(engine="vllm", version="1", workload=WORKLOAD, replicas=2, image="a", args=["--max-num-seqs=64"])
NEW = OLD.model_copy(update={"image": "<b>b</b>", "args": ["--max-num-seqs", "8"]})


def trials(server, *ttfts):
    return [replace(RUN, run_id=str(ms), summary=figures(ms), server=server) for ms in ttfts]


def test_a_report_and_the_command_show_the_server_as_text():
    [run] = trials(NEW, 50)
    for text in (shown(job_view(run, None)).text, " ".join(job_sheet(run, GateStatus()).notes)):
        assert "vllm 1, 2 replicas of the Deployment qwen" in text
        assert ("<b>b</b>" in text, "--max-num-seqs 8" in text) == (True, True)


def test_a_comparison_names_the_change_and_its_effect():
    before = Side("a", trials(OLD, 99, 100, 101))
    slower = compare_sides(before, Side("b", trials(NEW, 130, 131, 132)))
    assert slower.what_changed.startswith("image and --max-num-seqs changed; TTFT")
    assert "31% worse" in slower.what_changed
    assert slower.what_changed in shown(comparison_view([slower])).text
    same = compare_sides(before, Side("b", trials(NEW, 98, 100, 102)))
    assert same.what_changed.endswith("changed; no figure moved by more than noise")
    mixed = compare_sides(before, Side("b", trials(OLD, 99) + trials(NEW, 101)))
    assert [each.reason for each in mixed.caveats] == ["ServersDiffer"]


def test_the_history_names_the_run_at_which_the_server_changed():
    runs = [*trials(NEW, 132, 131), *trials(None, 110), *trials(OLD, 100)]
    text = shown(history_view("ns", "bench", runs, Paging(1, 50, 4))).text
    assert (text.count("image and --max-num-seqs changed; TTFT"), "31% worse" in text) == (1, True)

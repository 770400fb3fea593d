import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from aiperf_operator.cli.output.display import Sheet, Table, cell_text, emit, markdown
from aiperf_operator.cli.output.sheets import gate_of, resource_sheet, stored_sweep_sheet
from aiperf_operator.cli.text import for_terminal
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.model.aggregate import Sweep
from hack.bench.invented_runs import sweep_files
from test.utils.node import METRICS
from test.utils.sweeps import grid, measured, sweep_spec

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

HOSTILE = st.text(st.sampled_from("\\`*_[]()<>|~&#!:-+=.1 ab\n\r\t\x1b\x9b"))


@given(HOSTILE)
@example("[a](b) <img> **c** | &amp;")
def test_markdown_shows_a_cell_as_it_was_written(text):
    tokens = (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .parse(markdown(Sheet(tables=[Table(["h"], [[text]])])))
    )
    _, cell = (token for token in tokens if token.type == "inline")
    assert {part.type for part in cell.children} <= {"text"}
    assert "".join(part.content for part in cell.children) == cell_text(text)


@given(st.text())
def test_no_control_character_reaches_a_terminal(text):
    assert not any(
        (char < " " and char not in "\n\t") or "\x7f" <= char <= "\x9f" for char in for_terminal(text)
    )


def test_the_gates_changes_are_shown():
    change = {
        "metricTag": "request_latency",
        "stat": "p50",
        "baseline": 100,
        "current": 112.5,
        "change": 0.125,
    }
    changes = [change | {"low": 0.1, "high": 0.15, "verdict": "Regression"}, change]
    shown = markdown(
        resource_sheet(
            AIPERF_JOB, "b", {"phase": "Failed", "gate": {"baseline": "monday", "changes": changes}}, {}
        )
    )
    assert "Against the baseline monday" in shown
    assert "| 100.00 | 112.50 | +12.5% | +10.0% to +15.0% | Regression |" in shown


def test_each_csv_row_says_that_a_run_is_partial(capsys):
    status = {"phase": "Cancelled", "partial": True, "summary": METRICS, "validity": [{"reason": "@x"}]}
    emit("csv", None, resource_sheet(AIPERF_JOB, "b", status, {}))
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [(row["partial"], row["validity"], row["avg"]) for row in rows] == [
        ("true", "'@x", "20.0"),
        ("true", "'@x", "100.0"),
    ]


def test_the_steady_window_stands_beside_the_whole_run(capsys):
    window = {"startSeconds": 2, "endSeconds": 9, "request_throughput": {"avg": 25}, "total_requests": 30}
    status = {"phase": "Completed", "summary": METRICS | {"total_requests": 40}, "steady": window}
    shown = markdown(sheet := resource_sheet(AIPERF_JOB, "b", status, {}))
    assert shown.index("2.0 s to 9.0 s, 30 requests") < shown.index("25.00") < shown.index("Whole run")
    assert "judged on the steady window" in shown
    assert "from a cache: not reported" in shown
    emit("csv", None, sheet)
    first = next(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert (first["avg"], first["steady_avg"]) == ("20.0", "25.0")


def test_a_sweeps_csv_is_its_stored_one_with_the_phase(capsys):
    files = sweep_files("ns", "sweep", "uid", sweep_spec(grid()), lambda *_: measured())
    emit("csv", None, stored_sweep_sheet(Sweep.parse(files["aggregate.json"]), "", gate_of(None)))
    printed = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    stored = list(csv.DictReader(io.StringIO(files["aggregate.csv"].decode())))
    assert len(stored) == 3
    assert printed == [{"phase": "Succeeded"} | row for row in stored]

import json
import shlex

import pytest

from aiperf_operator.api.baseline import GateStatus
from aiperf_operator.cli.errors import CommandError
from aiperf_operator.cli.exit_codes import sweep_code
from aiperf_operator.cli.output.display import markdown
from aiperf_operator.cli.output.sheets import lead_sheet, stored_sweep_sheet
from aiperf_operator.cli.tune_flags import tuned_server
from aiperf_operator.report.sweep import sweep_view
from aiperf_operator.server.flags import flag_value
from hack.bench.tuning.simulation import Copy
from test.utils.sweeps import CONCURRENCY, server_with_capacity
from test.utils.tuning import BATCH, by_batch, tuned_spec, tuned_sweep

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]


def test_the_page_opens_with_the_winner_and_lists_every_setting():
    sweep = tuned_sweep()
    lead = sweep_view(sweep).lead
    assert (lead.answer.tone, lead.answer.headline[:26]) == ("good", f"Use {BATCH}=128: +6")
    assert f"One replica then holds {sweep.best.values[CONCURRENCY]} users" in lead.answer.detail
    assert 97 <= sweep.best.values[CONCURRENCY] <= 100
    rows = {row[0]: dict(zip(lead.standings.columns, row, strict=True)) for row in lead.standings.rows}
    assert next(iter(rows)) == f"{BATCH}=128"
    assert rows["present settings"]["Capacity (users)"].startswith("60")
    assert rows[f"{BATCH}=256"]["Outcome"] == "Out of memory"
    *command, patch = shlex.split(lead.command)
    assert command == ["kubectl", "patch", "-n", "team", "deployment/qwen", "--patch"]
    assert json.loads(patch) == json.loads(sweep.recommendation.patch)
    for sheet in (lead_sheet(sweep_view(sweep)), stored_sweep_sheet(sweep, "", GateStatus())):
        assert f"\n    {lead.command}" in markdown(sheet)


def test_settings_that_are_no_better_give_no_winner_and_no_command():
    lead = sweep_view(tuned_sweep(start=by_batch({32: 60, 64: 60, 128: 60, 256: 60}))).lead
    assert lead.answer.headline.startswith("Keep the present settings")
    assert (lead.standings.leaders, lead.command) == (0, "")


def test_the_flags_of_capacity_name_flags_variables_and_images():
    server = tuned_server("sts/qwen", ["max-num-seqs=32, 64", "-np=2", "USE_X=0,1", "image=a:1,a:2"], 4)
    assert server == {
        "copyOf": {"kind": "StatefulSet", "name": "qwen"},
        "tune": [
            {"arg": BATCH, "values": [32, 64]},
            {"arg": "-np", "values": [2]},
            {"env": "USE_X", "values": ["0", "1"]},
            {"image": "$value", "values": ["a:1", "a:2"]},
        ],
        "budget": {"gpuHours": 4},
    }
    with pytest.raises(CommandError, match="add --copy-of"):
        tuned_server(None, ["a=1"], None)


def exit_code(sweep):
    return sweep_code({"phase": "Succeeded", "aggregate": sweep.to_status()})


def test_a_winner_passes_though_the_present_settings_keep_the_sla_under_no_load():
    def start(container):
        return Copy(120, server_with_capacity(0.1 if flag_value(container, BATCH) == "64" else 50))

    sweep = tuned_sweep(start=start)
    assert (sweep.recommendation.action, exit_code(sweep)) == ("Change", 0)


def test_a_budget_that_ends_before_any_confirmation_settles_nothing():
    sweep = tuned_sweep(tuned_spec(server={"budget": {"gpuHours": 0.09}}))
    assert (sweep.recommendation.action, exit_code(sweep)) == ("Keep", 4)
    assert sweep_view(sweep).lead.answer.tone == "warn"


def test_runs_that_cannot_be_judged_do_not_count_against_the_present_settings():
    def start(container):
        server = server_with_capacity(50)
        doubt = {"validity": [{"reason": "GeneratorOverloaded", "message": "no CPU"}]}
        return Copy(120, lambda *run: server(*run) | (doubt if flag_value(container, BATCH) == "64" else {}))

    sweep = tuned_sweep(start=start)
    assert (sweep.recommendation.action, exit_code(sweep)) == ("Keep", 4)

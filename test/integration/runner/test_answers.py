"""Servers that misbehave, through the runner as it is shipped and the real engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from aiperf_operator.analysis.findings import MIN_WORKER_LAG_MS, findings
from aiperf_operator.api.common_spec import Thresholds
from aiperf_operator.model.run import Run
from aiperf_runner.plan import UNFINISHED_FILE
from controller_runtime.envtest import ManagedProcess
from hack.tools import smol_tokenizer, tool
from test.utils.llama import MODEL, running_llama
from test.utils.mock_server import MockTenant, running_mock

pytestmark = [pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(300)]

OSL = 16
NEIGHBOURS = 24
SPIN = "import os; os.setsid()\nwhile True: pass"  # the kernel may share CPU out by session


def found(outcome):
    listed = findings(Run(summary=outcome.summary), outcome.symptoms, Thresholds())
    return {each.reason: each.message for each in listed}


def lengths(outcome):
    return [outcome.summary.value("output_sequence_length", stat) for stat in ("min", "max")]


@pytest.fixture
def run(runner):
    def to_the_end(url, **fields):
        with runner(url, **fields) as process:
            return process.outcome()

    return to_the_end


@pytest.fixture
def run_on_each(run, mock_server):
    """One run, whose requests go in turn to a server with each fault."""

    def start(faults, each, endpoint=None, **fields):
        mocks = [MockTenant(mock_server, fault=fault) for fault in faults]
        endpoint = {"urls": [mock.url for mock in mocks], **(endpoint or {})}
        load = {"concurrency": 2, "requests": each * len(mocks)}
        return run("", endpoint=endpoint, load=load, **fields), mocks

    return start


@pytest.fixture
def result_file(tmp_path):
    return lambda name: next((tmp_path / "scratch").rglob(name)).read_text()


@pytest.mark.parametrize(
    "endpoint",
    [
        pytest.param({}, marks=pytest.mark.pre_merge, id="chat"),
        pytest.param({"streaming": False}, marks=pytest.mark.post_merge, id="unstreamed"),
        pytest.param({"type": "completions"}, marks=pytest.mark.post_merge, id="completions"),
    ],
)
def test_a_bad_answer_fails_and_an_unusual_one_passes(run_on_each, result_file, endpoint):
    bad = [
        {"kind": "error_event"},
        {"kind": "error_event", "tokens": 0},
        {"kind": "error_field"},
        {"kind": "cut"},
        {"kind": "gives_up"},
        {"kind": "gives_up", "finish_reason": "timeout"},
    ]
    whole = [{"kind": "odd_finish", "finish_reason": each} for each in ("eos_token", "tool_calls", None)]
    outcome, _ = run_on_each([*bad, *whole, {"kind": "no_done"}], 3, endpoint)

    assert (outcome.reason, outcome.summary.succeeded, outcome.summary.failed) == ("Finished", 12, 18)
    assert outcome.commonest_error == "ErrorInAnswer (9 times): engine died"
    assert (lengths(outcome), "AnswersNotChecked" in found(outcome)) == ([OSL, OSL], False)
    engines = json.loads(result_file("profile_export_aiperf.json"))
    assert engines["request_latency"]["count"] == 12
    assert sorted((each["error_details"]["type"], each["count"]) for each in engines["error_summary"]) == [
        ("AnswerCut", 3),
        ("ErrorInAnswer", 9),
        ("ServerGaveUp", 3),
        ("ServerGaveUp", 3),
    ]


@pytest.mark.pre_merge
def test_every_server_gives_the_asked_length(run_on_each):
    lenient = [{"kind": kind} for kind in ("ignores_max_completion_tokens", "stops_early", "ollama")]
    strict = [
        {"kind": "refuses_unknown_fields", "fields": fields}
        for fields in ([], ["max_tokens"], ["max_completion_tokens"])
    ]
    outcome, mocks = run_on_each(lenient + strict, 8, skipEndpointCheck=True)

    assert (outcome.summary.succeeded, outcome.summary.failed, lengths(outcome)) == (48, 0, [OSL, OSL])
    assert [mock.stats()["completed"] for mock in mocks] == [8] * 6
    assert [mock.stats()["errors"] for mock in mocks[:3]] == [0] * 3
    assert max(mock.stats()["errors"] for mock in mocks[3:]) <= 2 * 5  # only the first requests are refused


@pytest.mark.post_merge
def test_the_users_own_length_settings_win(run, mock_server):
    mock = MockTenant(mock_server, fault={"kind": "stops_early"})
    outcome = run(mock.url, endpoint={"useLegacyMaxTokens": False, "extra": {"ignore_eos": False}})
    sent = mock.stats()["last_fields"]
    assert (sent["ignore_eos"], "max_tokens" in sent, lengths(outcome)) == (False, False, [8, 8])
    assert "OutputLengthMissed" not in found(outcome)


@pytest.mark.post_merge
def test_real_prompts_may_end_under_their_ceiling(run, mock_server):
    mock = MockTenant(mock_server, fault={"kind": "stops_early"})
    records = [{"text": f"Name {count} rivers.", "output_length": OSL} for count in range(40)]
    outcome = run(mock.url, benchmark={"dataset": {"type": "file", "records": records}})
    assert (lengths(outcome), mock.stats()["last_fields"]["max_tokens"]) == ([8, 8], OSL)
    assert "OutputLengthMissed" not in found(outcome)


@pytest.mark.post_merge
def test_a_kept_connection_that_the_server_closed_is_no_failure(run, mock_server):
    mock = MockTenant(mock_server, fault={"kind": "drops_connection"})
    outcome = run(mock.url, load={"concurrency": 2, "requests": 20})
    assert (outcome.summary.succeeded, outcome.summary.failed, mock.stats()["requests"]) == (20, 0, 20)


@pytest.mark.pre_merge
def test_requests_open_at_the_end_are_all_accounted_for(run, mock_server, result_file):
    mocks = [MockTenant(mock_server, fault={"kind": kind, "share": 0.1}) for kind in ("silent", "hangs")]
    load = {"type": "constant", "rate": 20, "duration": 5}
    outcome = run("", endpoint={"urls": [mock.url for mock in mocks]}, load=load)

    unfinished = [json.loads(line) for line in result_file(UNFINISHED_FILE).splitlines()]
    ended = result_file("profile_export.jsonl").splitlines()
    assert len(ended) + len(unfinished) == pytest.approx(
        sum(mock.stats()["requests"] for mock in mocks), abs=2
    )
    old = [each for each in unfinished if seconds_open(each) > 1.2]
    hung = [each for each in old if each["unfinished"]["chunks"]]
    assert [each["unfinished"]["chunks"] for each in hung] == [3] * len(hung)
    assert all(0 < each["metrics"]["time_to_first_token"]["value"] < 1000 for each in hung)
    assert (len(hung), len(old)) == (pytest.approx(3.5, abs=1), pytest.approx(7, abs=2))
    assert (outcome.reason, outcome.summary.failed) == ("Finished", pytest.approx(3.5, abs=1))
    assert outcome.commonest_error.startswith("NoAnswer")


def seconds_open(record):
    return (record["metadata"]["request_end_ns"] - record["metadata"]["request_start_ns"]) / 1e9


@pytest.mark.post_merge
def test_requests_cut_by_a_stop_are_no_failures(runner, mock_server):
    mock = MockTenant(mock_server, fault={"kind": "silent", "share": 0.1})
    load = {"type": "constant", "rate": 20, "duration": 100}
    with runner(mock.url, load=load, ready=lambda: mock.stats()["requests"] > 80) as process:
        process.stop(grace=60)
    outcome = process.outcome()
    assert (outcome.reason, outcome.summary.failed, outcome.summary.succeeded > 50) == (
        "Interrupted",
        0,
        True,
    )


@pytest.mark.post_merge
@pytest.mark.parametrize(
    "edits",
    [
        {
            "transports/aiohttp_transport.py": (
                "        *,\n        first_token_c",
                "        *, new=0, first_token_c",
            )
        },
        {
            "transports/aiohttp_transport.py": ("AioHttpTransport", "Renamed"),
            "plugin/plugins.yaml": ("AioHttpTransport", "Renamed"),
        },
    ],
    ids=["another signature", "another class"],
)
def test_an_engine_that_the_plugin_does_not_fit_runs_and_says_so(run, mock_server, tmp_path, edits):
    [engine] = tool("aiperf").resolve().parents[1].glob("lib/*/site-packages/aiperf")
    other = shutil.copytree(engine, tmp_path / "other" / "aiperf", copy_function=os.symlink)
    for name, (old, new) in edits.items():
        (other / name).unlink()
        (other / name).write_text((engine / name).read_text().replace(old, new))
    outcome = run(MockTenant(mock_server).url, env={"PYTHONPATH": str(other.parent)})
    assert (outcome.reason, outcome.summary.succeeded) == ("Finished", 40)
    assert "AnswersNotChecked" in found(outcome)


@pytest.mark.post_merge
@pytest.mark.parametrize(
    ("settings", "fields", "advice"),
    [
        ({"max_model_len": 70}, {}, "lower isl or osl"),
        ({"models": ["other"]}, {"skipEndpointCheck": True}, "use a name that its /v1/models lists"),
    ],
)
def test_a_refusal_comes_with_its_fix(run, mock_server, settings, fields, advice):
    mock = MockTenant(mock_server, **settings)
    outcome = run(mock.url, **fields)
    assert (outcome.summary.failed, mock.stats()["requests"]) == (40, 40)
    assert advice in outcome.commonest_error
    assert ("ContextExceeded" in found(outcome)) == ("max_model_len" in settings)


@pytest.mark.post_merge
@pytest.mark.parametrize("name", ["/no/such/folder", "served-name"])
def test_a_tokenizer_that_cannot_be_loaded_is_named_with_the_fix(run, mock_server, name):
    outcome = run(
        MockTenant(mock_server).url, benchmark={"tokenizer": {"name": name}}, env={"HF_HUB_OFFLINE": "1"}
    )
    assert outcome.reason == "ConfigRejected"
    assert outcome.message.startswith(f"cannot load the tokenizer {name!r}; set benchmark.tokenizer.name")


@pytest.mark.post_merge
def test_a_restart_shows_in_the_servers_metrics(runner, mock_server):
    mock = MockTenant(mock_server)
    load = {"type": "constant", "rate": 10, "duration": 6}
    with runner(mock.url, load=load, ready=lambda: mock.stats()["requests"] > 20) as process:
        mock.restart()
        outcome = process.outcome()
    assert outcome.symptoms.restarted_at == pytest.approx(2.5, abs=1.5)
    assert "ServerRestarted" in found(outcome)


@pytest.mark.post_merge
def test_a_server_that_goes_away_shows_in_its_connections(runner, logs):
    with ExitStack() as server:
        mock = MockTenant(server.enter_context(running_mock(logs / "mock.log")))
        load = {"type": "constant", "rate": 10, "duration": 6}
        with runner(mock.url, load=load, ready=lambda: mock.stats()["requests"] > 20) as process:
            server.close()
            outcome = process.outcome()
    assert outcome.symptoms.restarted_at == pytest.approx(2.5, abs=1.5)
    assert "ServerRestarted" in found(outcome)


@pytest.mark.post_merge
@pytest.mark.parametrize(("ttft_ms", "overloaded"), [(20, True), (3000, False)])
def test_a_generator_with_busy_neighbours_is_found_if_that_matters(
    runner, mock_server, logs, ttft_ms, overloaded
):
    mock = MockTenant(mock_server, ttft_ms=ttft_ms, itl_ms=5)
    with (
        runner(
            mock.url,
            load={"type": "constant", "rate": 6, "duration": 10},
            ready=lambda: mock.stats()["requests"],
        ) as process,
        ExitStack() as neighbours,
    ):
        core = {max(os.sched_getaffinity(0))}
        for number in range(NEIGHBOURS):
            busy = ManagedProcess(
                [sys.executable, "-c", SPIN],
                log=logs / f"busy-{number}.log",
                ready=lambda: True,
            )
            os.sched_setaffinity(neighbours.enter_context(busy).pid, core)
        for pid in workers_of(process.pid):
            os.sched_setaffinity(pid, core)
        outcome = process.outcome()
    assert outcome.symptoms.worker_lag_ms > MIN_WORKER_LAG_MS
    assert ("short of CPU" in found(outcome).get("GeneratorOverloaded", "")) == overloaded


def workers_of(runner_pid):
    """The engine has a session of its own, whose leader is the runner's child."""
    listing = subprocess.run(
        ["ps", "-eo", "pid=,ppid=,sid=,args="], capture_output=True, text=True, check=True
    )
    rows = [line.split(maxsplit=3) for line in listing.stdout.splitlines()]
    sessions = {pid for pid, parent, _, _ in rows if int(parent) == runner_pid}
    return [
        int(pid) for pid, _, sid, title in rows if sid in sessions and re.match(r"aiperf worker_(?!m)", title)
    ]


@pytest.mark.post_merge
def test_llama_cpp_gives_whole_answers_and_explains_a_long_prompt(run, logs):
    def workload(isl):
        dataset = {"prompts": {"isl": isl, "osl": OSL}}
        return {"model": MODEL, "tokenizer": {"name": str(smol_tokenizer())}, "dataset": dataset}

    with running_llama(logs / "llama.log") as url:
        fits = run(url, benchmark=workload(8), load={"concurrency": 2, "requests": 8})
        too_long = run(url, benchmark=workload(1500), load={"concurrency": 1, "requests": 3})
    assert (fits.summary.succeeded, fits.summary.failed, lengths(fits)) == (8, 0, [OSL, OSL])
    assert (too_long.summary.failed, "lower isl or osl" in too_long.commonest_error) == (3, True)

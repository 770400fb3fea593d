"""The runner as it is shipped, with the real engine and the mock server, outside any pod."""

import json

import psutil
import pytest

from aiperf_runner.endpoint import Endpoint
from controller_runtime.envtest import free_port
from test.utils.mock_server import MockTenant

pytestmark = [pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(240)]


def from_secret(*variables):
    return {
        "env": [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": "s", "key": name}}} for name in variables
        ]
    }


@pytest.mark.pre_merge
def test_injected_credentials_a_prefix_and_a_quiet_log(runner, mock_server):
    mock = MockTenant(mock_server, api_key="sk-injected", error_seconds=(0, 1e6), error_rate=0.25)
    env = {"OPENAI_API_KEY": "sk-injected", "AIPERF_INJECTED_ENDPOINT_URLS": json.dumps([mock.url])}
    benchmark = {
        "artifacts": {"prefix": "mine", "summary": False},
        "logging": {"level": "ERROR"},
        "warmup": {"type": "concurrency", "requests": 4},
    }
    sla = {"sla": [{"metricTag": "time_to_second_token", "op": "lt", "threshold": 1}]}
    with runner(
        "http://placeholder",
        env=env,
        benchmark=benchmark,
        endpoint={"apiKey": "x"},
        podTemplate=from_secret(*env),
        thresholds=sla,
    ) as process:
        outcome = process.outcome()
    assert (outcome.reason, outcome.summary.succeeded, outcome.summary.failed, mock.stats()["requests"]) == (
        "Finished",
        30,
        10,
        44,
    )
    assert "p5" in outcome.summary.metrics["time_to_second_token"].stats
    assert outcome.commonest_error.startswith("HTTP 500")


@pytest.mark.pre_merge
def test_a_stop_while_the_engine_starts_sends_no_load(runner, mock_server, logs):
    mock = MockTenant(mock_server)
    with runner(
        mock.url, ready=lambda: "Starting AIPerf System" in (logs / "runner.log").read_text()
    ) as process:
        assert process.stop(grace=60) == 1
    assert (process.outcome().reason, mock.stats()["requests"]) == ("Interrupted", 0)


@pytest.mark.post_merge
def test_a_kill_during_a_slow_stop_still_leaves_the_figures(runner, mock_server):
    mock = MockTenant(mock_server)
    load = {"concurrency": 2, "duration": 120}
    with runner(mock.url, load=load, ready=lambda: mock.stats()["requests"] > 150) as process:
        engine = psutil.Process(process.pid).children(recursive=True)
        for each in engine:
            each.suspend()
        exit_code = process.stop(grace=3)
        for each in engine:
            each.kill()
    outcome = process.outcome()
    assert (exit_code, outcome.reason) == (-9, "Interrupted")
    assert outcome.summary.succeeded > 0


@pytest.mark.post_merge
@pytest.mark.parametrize(
    ("endpoint", "prompts", "reused"),
    [("chat", {}, False), ("completions", {}, False), ("chat", {"cacheBust": {"target": "none"}}, True)],
)
def test_a_second_trial_is_faster_only_when_reuse_is_asked_for(
    runner, mock_server, endpoint, prompts, reused
):
    mock = MockTenant(mock_server, prefix_cache=True, ttft_ms=300, itl_ms=0)
    dataset = {"dataset": {"prompts": {"isl": 400, "osl": 2, **prompts}}}
    trials = []
    for _ in range(2):
        load = {"concurrency": 8, "requests": 120}
        with runner(
            mock.url, load=load, endpoint={"type": endpoint}, benchmark=dataset, randomSeed=42
        ) as process:
            trials.append(process.outcome())
    first, second = (trial.summary.value("time_to_first_token", "p50") for trial in trials)
    assert (second < first / 2) == reused
    # Without a marker, two prompts can coincide by chance.
    assert mock.stats()["distinct_prompts"] == pytest.approx(
        100 if reused else 240, abs=2 * (endpoint != "chat")
    )
    assert [trials[1].symptoms.repeated > 0.1, trials[1].symptoms.cache_hits > 0.1] == [reused, reused]
    assert trials[0].summary.value("input_sequence_length", "avg") == pytest.approx(400, rel=0.01)


@pytest.mark.post_merge
@pytest.mark.parametrize(
    ("stall_after", "limit", "reason"),
    [(30, {}, "Stalled"), (30, {"requests": 33}, "Stalled"), (None, {}, "Finished")],
)
def test_a_server_that_hangs_before_a_duration_ends_is_no_pass(
    runner, mock_server, stall_after, limit, reason
):
    with runner(
        MockTenant(mock_server, stall_after=stall_after).url, load={"concurrency": 4, "duration": 9, **limit}
    ) as process:
        assert process.outcome().reason == reason


@pytest.mark.post_merge
def test_a_phase_that_got_no_answer_at_all_is_no_pass(runner, mock_server):
    phase = {"kind": "profiling", "type": "concurrency", "concurrency": 2}
    phases = [phase | {"name": "low", "requests": 10}, phase | {"name": "high", "duration": 2}]
    mock = MockTenant(mock_server, stall_after=10)
    with runner(mock.url, benchmark={"profiling": None, "phases": phases}) as process:
        outcome = process.outcome()
    assert (outcome.reason, "phase high" in outcome.message) == ("Stalled", True)


@pytest.mark.post_merge
def test_a_grace_period_spent_on_one_open_request_is_no_hang(runner, mock_server):
    mock = MockTenant(mock_server, stall_after=19)
    with runner(mock.url, load={"type": "constant", "rate": 10, "duration": 3, "gracePeriod": 8}) as process:
        outcome = process.outcome()
    assert (outcome.reason, outcome.summary.succeeded) == ("Finished", 19)


@pytest.mark.post_merge
def test_a_scratch_volume_keeps_no_secret_and_lends_nothing_to_the_next_attempt(
    runner, mock_server, tmp_path
):
    env, counts = {"AIPERF_INJECTED_API_KEY": "sk-canary-1234"}, []
    for error_rate in (0, 0.5):
        mock = MockTenant(mock_server, error_rate=error_rate)
        with runner(mock.url, env=env, podTemplate=from_secret(*env)) as process:
            counts.append((process.outcome().summary.succeeded, process.outcome().summary.failed))
    assert counts == [(40, 0), (20, 20)]
    left = [path for path in (tmp_path / "scratch").rglob("*") if path.is_file()]
    assert sum(path.name == "profile_export.jsonl" for path in left) == 2
    assert not [path for path in left if b"sk-canary" in path.read_bytes()]


@pytest.mark.post_merge
def test_an_outage_is_measured(runner, mock_server):
    mock = MockTenant(mock_server, error_rate=1, error_seconds=(2, 7))
    with runner(mock.url, load={"type": "constant", "rate": 10, "duration": 9}) as process:
        seen = process.outcome().symptoms
    assert (seen.outage_seconds, seen.outage_failures) == (
        pytest.approx(5, abs=1),
        pytest.approx(50, abs=8),
    )
    assert not seen.rate_shortfall


@pytest.mark.post_merge
def test_a_rate_that_the_generator_cannot_reach_is_noticed(runner, mock_server):
    load, one_worker = {"type": "constant", "rate": 100_000, "requests": 1500}, {"runtime": {"workers": 1}}
    with runner(MockTenant(mock_server, itl_ms=0).url, load=load, benchmark=one_worker) as process:
        assert process.outcome().symptoms.rate_shortfall > 0.5


@pytest.mark.pre_merge
def test_an_engine_with_no_service_command_is_refused_for_a_fleet(runner, tmp_path):
    # Hides the one module from the real engine, as a build without it would.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.modules['aiperf.cli_commands.service'] = None"
    )
    env = {"PYTHONPATH": str(tmp_path), "JOB_COMPLETION_INDEX": "1"}
    with runner(
        "http://unused", env=env, benchmark={"runtime": {"workers": 2, "workersPerPod": 1}}
    ) as process:
        outcome = process.outcome()
    assert (outcome.reason, "aiperf service" in outcome.message) == ("EngineUnsupported", True)


@pytest.mark.pre_merge
@pytest.mark.parametrize(
    ("settings", "model", "cause", "probes"),
    [
        ({}, "mock", None, 0),
        ({}, "an-alias-that-is-not-listed", None, 1),
        ({"api_key": "k"}, "mock", None, 0),
        ({"not_ready_seconds": 600}, "mock", "HTTP 503", 0),
        ({"models": ["other"]}, "mock", "it lists ['other']", 1),
        ({"fault": {"kind": "ollama"}, "models": ["llama3"]}, "llama3", None, 0),
        ({"fault": {"kind": "ollama"}, "models": []}, "llama3", "ollama pull", 0),
        ({"models": ["other", "org/mock"]}, "mock", "['org/mock', 'other']; set benchmark.model", 1),
        (None, "mock", "does not answer", 0),
    ],
)
def test_when_an_endpoint_counts_as_ready(mock_server, settings, model, cause, probes):
    mock = MockTenant(mock_server, **(settings or {}))
    url = f"127.0.0.1:{free_port()}" if settings is None else f"{mock.url}/v1/chat/completions"
    found = Endpoint(
        {"endpoint": {"urls": [url]}, "models": {"items": [{"name": model}]}}, {}
    ).why_not_ready()
    assert found is None if cause is None else cause in found
    assert mock.stats()["requests"] == probes

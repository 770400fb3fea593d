import asyncio
import json
import os
import subprocess
import time
from dataclasses import asdict
from functools import partial
from statistics import mean

import aiohttp
import pytest

from hack.mock_server.scheduler import Server
from hack.mock_server.truth import Latency
from hack.mock_server.virtual import Run, Users, Workload
from hack.tools import gpt2_tokenizer, tool
from test.utils.mock_server import MockTenant, running_mock

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(60)]

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"


@pytest.fixture(scope="module")
def new_tenant(run_logs):
    with running_mock(run_logs / "mock-server.log") as server:
        yield partial(MockTenant, server)


async def ask(tenant, path=CHAT, prompt="one two three", headers=None, **fields):
    question = {"messages": [{"role": "user", "content": prompt}]} if path == CHAT else {"prompt": prompt}
    body = {"model": "mock", "max_tokens": 3, **question, **fields}
    async with aiohttp.request("POST", tenant.url + path, json=body, headers=headers) as response:
        return response.status, await response.text()


async def status_of(tenant, path, method="GET", **options):
    async with aiohttp.request(method, tenant.url + path, **options) as response:
        return response.status


async def until_in_flight(tenant, count):
    while tenant.stats()["in_flight"] != count:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (CHAT, {"message": {"role": "assistant", "content": " the quick brown"}}),
        (TEXT, {"text": " the quick brown"}),
    ],
)
async def test_whole_answer(new_tenant, path, content):
    answer = json.loads((await ask(new_tenant(), path, prompt="a b c d"))[1])
    assert answer["choices"] == [{"index": 0, **content, "finish_reason": "length"}]
    assert (answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]) == (4, 3)


@pytest.mark.parametrize("path", [CHAT, TEXT])
async def test_stream_is_one_chunk_a_token_then_usage(new_tenant, path):
    _, text = await ask(new_tenant(), path, stream=True, stream_options={"include_usage": True})
    *chunks, usage, done = [event.removeprefix("data: ") for event in text.strip().split("\n\n")]
    choices = [json.loads(chunk)["choices"][0] for chunk in chunks]
    assert [c["delta"]["content"] if path == CHAT else c["text"] for c in choices] == [
        " the",
        " quick",
        " brown",
    ]
    assert json.loads(usage)["usage"]["completion_tokens"] == 3
    assert done == "[DONE]"


async def test_tenants_count_apart(new_tenant):
    busy, idle = new_tenant(), new_tenant()
    for prompt in "aab":
        await ask(busy, prompt=prompt, headers={"X-Team": prompt})
    stats = busy.stats()
    assert (stats["requests"], stats["completed"], stats["distinct_prompts"]) == (3, 3, 2)
    assert stats["by_client"] == {"127.0.0.1": 3}
    assert stats["last_headers"]["x-team"] == "b"
    assert stats["first_request_at"] < stats["last_request_at"]
    assert idle.stats()["requests"] == 0


async def test_injected_errors(new_tenant):
    tenant = new_tenant(error_rate=0.5, error_status=429, error_echoes_headers=True)
    answers = [await ask(tenant, headers={"X-Team": "canary"}) for _ in range(4)]
    assert [(status, "canary" in text) for status, text in answers] == [(200, False), (429, True)] * 2
    assert tenant.stats()["errors"] == 2


async def test_stall_lasts_until_the_settings_change_or_the_client_leaves(new_tenant):
    tenant = new_tenant(stall_after=1, ttft_ms=0, itl_ms=0)
    await ask(tenant)
    patient, impatient = (asyncio.create_task(ask(tenant)) for _ in range(2))
    await until_in_flight(tenant, 2)
    impatient.cancel()
    await until_in_flight(tenant, 1)
    assert not patient.done()
    tenant.configure()
    assert (await patient)[0] == 200
    assert tenant.stats()["peak_concurrency"] == 2


async def test_latency_climbs_beyond_capacity(new_tenant):
    tenant = new_tenant(capacity=2, ttft_ms=100, itl_ms=20)
    start = time.monotonic()
    await asyncio.gather(*(ask(tenant, max_tokens=6) for _ in range(8)))
    assert time.monotonic() - start > 0.4  # within capacity: 0.2


async def test_not_ready(new_tenant):
    tenant = new_tenant(not_ready_seconds=600)
    assert [await status_of(tenant, path) for path in ("/health", "/v1/models")] == [503, 503]
    assert (await ask(tenant))[0] == 503
    tenant.configure(not_ready_seconds=0.05)
    await asyncio.sleep(0.06)
    assert await status_of(tenant, "/health") == 200


async def test_api_key_and_model_list(new_tenant):
    tenant, key = new_tenant(api_key="k", models=["llama"]), {"Authorization": "Bearer k"}
    assert await status_of(tenant, "/v1/models") == (await ask(tenant, model="llama"))[0] == 401
    assert [(await ask(tenant, model=model, headers=key))[0] for model in ("llama", "other")] == [200, 404]
    async with aiohttp.request("GET", tenant.url + "/v1/models", headers=key) as response:
        assert [model["id"] for model in (await response.json())["data"]] == ["llama"]


async def test_prefix_cache_removes_ttft_until_it_is_reset(new_tenant):
    tenant = new_tenant(prefix_cache=True)

    async def cached_tokens():
        _, text = await ask(tenant, prompt=" word" * 16)
        return json.loads(text)["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert await cached_tokens() == 0
    tenant.configure(prefix_cache=True, ttft_ms=3_600_000)
    assert await cached_tokens() == 16
    tenant.configure(prefix_cache=True)
    await status_of(tenant, "/reset_prefix_cache", "POST")
    assert await cached_tokens() == 0
    assert tenant.stats()["cache_resets"] == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"ttft": 1}', "ttft"),
        ('{"error_rate": 2}', "error_rate"),
        ("{", "Invalid JSON"),
        ('{"fault": {"kind": "melts"}}', "fault.kind"),
        ('{"max_num_batched_tokens": 8}', "at least max_num_seqs"),
    ],
)
async def test_bad_settings_are_refused(new_tenant, body, cause):
    async with aiohttp.request("PUT", new_tenant().url + "/settings", data=body) as response:
        assert response.status == 400
        assert cause in await response.text()


async def test_a_prompt_is_counted_in_tokens_and_refused_beyond_the_context(new_tenant):
    tenant, prompt = new_tenant(max_model_len=10), "Unbelievably, antidisestablishment!"  # 9 gpt2 tokens
    status, text = await ask(tenant, prompt=prompt)
    assert status == 400
    assert "maximum context length is 10 tokens. However, you requested 12 tokens (9 in the messages" in text
    tenant.configure(max_model_len=12)
    assert json.loads((await ask(tenant, prompt=prompt))[1])["usage"]["prompt_tokens"] == 9


async def test_gauges_show_a_full_batch_and_clients_that_leave_free_it(new_tenant):
    tenant = new_tenant(max_num_seqs=2, kv_cache_tokens=20_000)

    def batch():
        return [tenant.metrics()[f"vllm:num_requests_{state}"] for state in ("running", "waiting")]

    clients = [asyncio.create_task(ask(tenant, max_tokens=9000)) for _ in range(5)]
    while batch() != [2, 3]:
        await asyncio.sleep(0.01)
    assert 0 < tenant.metrics()["vllm:kv_cache_usage_perc"] < 1
    for client in clients:
        client.cancel()
    while batch() != [0, 0]:
        await asyncio.sleep(0.01)
    assert tenant.metrics()["vllm:kv_cache_usage_perc"] == 0


async def test_counters_add_up_and_a_restart_clears_them(new_tenant):
    tenant = new_tenant(kv_cache_tokens=80, prefix_cache=True)
    await asyncio.gather(*(ask(tenant, prompt=" a" * 20, max_tokens=50) for _ in range(2)))
    before = tenant.metrics()
    expected = {
        "prompt_tokens_total": 40,
        "generation_tokens_total": 100,
        "prefix_cache_queries_total": 40,
        "prefix_cache_hits_total": 16,
        "num_preemptions_total": 1,
        "request_success_total": 2,
        "request_queue_time_seconds_count": 2,
    }
    assert {name: before[f"vllm:{name}"] for name in expected} == expected
    parts = sum(before[f"vllm:request_{part}_time_seconds_sum"] for part in ("queue", "prefill", "decode"))
    assert parts == pytest.approx(before["vllm:e2e_request_latency_seconds_sum"])
    tenant.restart()
    after = tenant.metrics()
    assert after["vllm:generation_tokens_total"] == 0
    assert after["process_start_time_seconds"] > before["process_start_time_seconds"]


async def test_vllms_flags_set_the_defaults(logs):
    flags = "--max-num-seqs 3 --max-num-batched-tokens=64 --max_model_len=99 --num-gpu-blocks-override 10"
    with running_mock(logs / "mock.log", *flags.split(), "--enable-prefix-caching") as server:
        async with aiohttp.request("PUT", server + "/settings", json={}) as response:
            settings = await response.json()
    names = ("max_num_seqs", "max_num_batched_tokens", "max_model_len", "kv_cache_tokens", "prefix_cache")
    assert [settings[name] for name in names] == [3, 64, 99, 160, True]


def outline(stream):
    """A word for each event: T for a token, then its finish reason; usage, error, DONE."""
    words = []
    for event in stream.strip().split("\n\n"):
        field, _, data = event.partition(": ")
        body = {} if data == "[DONE]" else json.loads(data)
        if body.get("choices"):
            (choice,) = body["choices"]
            words += ["T" * len(choice["delta"]["content"].split()), choice["finish_reason"]]
        elif "usage" in body:
            words.append("usage:{prompt_tokens}+{completion_tokens}".format(**body["usage"]))
        else:
            words.append(f"{field}:{body.get('error', body)['message']}" if body else "DONE")
    return " ".join(filter(None, words))


@pytest.mark.parametrize(
    ("fault", "fields", "expected"),
    [
        ({"kind": "error_event"}, {}, "T T T data:engine died DONE"),
        ({"kind": "error_event", "tokens": 0, "message": "no"}, {}, "data:no DONE"),
        ({"kind": "error_field", "tokens": 1}, {}, "T error:engine died DONE"),
        ({"kind": "cut", "tokens": 99}, {}, "T T T"),
        ({"kind": "gives_up", "tokens": 2}, {}, "T T abort usage:3+2 DONE"),
        ({"kind": "gives_up", "tokens": 0, "finish_reason": "timeout"}, {}, "timeout usage:3+0 DONE"),
        ({"kind": "odd_finish", "finish_reason": "eos_token"}, {}, "T T T T eos_token usage:3+4 DONE"),
        ({"kind": "odd_finish", "finish_reason": None}, {}, "T T T T usage:3+4 DONE"),
        ({"kind": "no_done"}, {}, "T T T T length usage:3+4"),
        ({"kind": "buffered"}, {}, "T T T T length usage:3+4 DONE"),
        ({"kind": "double_text"}, {}, "TT TT TT TT length usage:3+4 DONE"),
        ({"kind": "no_usage"}, {}, "T T T T length DONE"),
        ({"kind": "hidden_reasoning"}, {}, "T T length usage:3+4 DONE"),
        ({"kind": "truncates_prompt", "tokens": 2}, {}, "T T T T length usage:2+4 DONE"),
        ({"kind": "chat_template"}, {}, "T T T T length usage:33+4 DONE"),
        ({"kind": "ignores_max_completion_tokens", "tokens": 6}, {}, "T T T T T T stop usage:3+6 DONE"),
        ({"kind": "ignores_max_completion_tokens"}, {"max_tokens": 2}, "T T length usage:3+2 DONE"),
        ({"kind": "stops_early"}, {}, "T T stop usage:3+2 DONE"),
        ({"kind": "stops_early"}, {"min_tokens": 3}, "T T T stop usage:3+3 DONE"),
        ({"kind": "stops_early"}, {"ignore_eos": True}, "T T T T length usage:3+4 DONE"),
    ],
)
async def test_what_each_fault_streams(new_tenant, fault, fields, expected):
    asked = {"max_tokens": None, "max_completion_tokens": 4, "stream_options": {"include_usage": True}}
    status, text = await ask(new_tenant(fault=fault), stream=True, **asked | fields)
    assert (status, outline(text)) == (200, expected)


async def test_faults_in_answers_that_are_not_streamed(new_tenant):
    status, text = await ask(new_tenant(fault={"kind": "error_event"}))
    assert (status, json.loads(text)["error"]["message"]) == (200, "engine died")
    _, text = await ask(new_tenant(fault={"kind": "unstreamed"}), stream=True)
    assert json.loads(text)["choices"][0]["message"]["content"] == " the quick brown"
    _, text = await ask(new_tenant(fault={"kind": "cut"}))
    with pytest.raises(json.JSONDecodeError):
        json.loads(text)


async def test_a_buffered_stream_starts_only_when_it_is_whole(new_tenant):
    tenant = new_tenant(fault={"kind": "buffered"}, itl_ms=50)
    body = {"model": "mock", "prompt": "a", "max_tokens": 5, "stream": True}
    async with aiohttp.request("POST", tenant.url + TEXT, json=body):
        assert tenant.stats()["completed"] == 1


@pytest.mark.parametrize("kind", ["silent", "hangs"])
async def test_a_share_of_requests_never_ends(new_tenant, kind):
    tenant = new_tenant(fault={"kind": kind, "share": 0.25})
    clients = [asyncio.create_task(ask(tenant, stream=True)) for _ in range(8)]
    while sum(client.done() for client in clients) < 6:
        await asyncio.sleep(0.01)
    _, hanging = await asyncio.wait(clients, timeout=0.2)
    assert len(hanging) == tenant.stats()["faults"] == 2
    for client in hanging:
        client.cancel()
    await until_in_flight(tenant, 0)


async def test_a_request_on_a_dropped_connection_is_never_read(new_tenant):
    tenant = new_tenant(fault={"kind": "drops_connection"})
    body = {"model": "mock", "prompt": "a", "stream": True}
    async with aiohttp.ClientSession() as session:
        async with session.post(tenant.url + TEXT, json=body) as response:
            assert "[DONE]" in await response.text()
        with pytest.raises(aiohttp.ClientConnectionError):
            await session.post(tenant.url + TEXT, json=body)
    assert tenant.stats()["requests"] == 1


async def test_unknown_fields_are_refused_by_name(new_tenant):
    tenant = new_tenant(fault={"kind": "refuses_unknown_fields", "fields": ["seed"]})
    assert (await ask(tenant, temperature=0))[0] == 200
    status, text = await ask(tenant, ignore_eos=True, seed=1)
    assert (status, "ignore_eos, seed" in text) == (400, True)


async def test_ollama(new_tenant):
    tenant = new_tenant(fault={"kind": "ollama"}, models=["llama"])
    paths = ("/health", "/metrics", "/version", "/api/version")
    assert [await status_of(tenant, path) for path in paths] == [404, 404, 404, 200]
    async with aiohttp.request("GET", tenant.url + "/v1/models") as response:
        assert [model["id"] for model in (await response.json())["data"]] == ["llama:latest"]
    assert [(await ask(tenant, model=name))[0] for name in ("llama", "llama:latest", "x")] == [200, 200, 404]


def run_engine(tenant, tmp_path, *, users, requests):
    benchmark = {
        "model": "mock",
        "endpoint": {"urls": [tenant.url], "streaming": True},
        "tokenizer": {"name": str(gpt2_tokenizer())},
        "dataset": {"type": "synthetic", "prompts": {"isl": 32, "osl": 20}},
        "phases": {"type": "concurrency", "concurrency": users, "requests": requests},
        "artifacts": {"dir": str(tmp_path)},
        "gpuTelemetry": {"enabled": False},
        "serverMetrics": {"enabled": False},
        "runtime": {"workers": 1},
    }
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"benchmark": benchmark}))
    env = os.environ | {"HOME": str(tmp_path)}
    subprocess.run([tool("aiperf"), "profile", "--config", config], check=True, cwd=tmp_path, env=env)
    return json.loads((tmp_path / "profile_export_aiperf.json").read_text())


@pytest.mark.timeout(600)  # the first run downloads the engine
def test_the_engine_measures_what_was_set(new_tenant, tmp_path):
    tenant = new_tenant(ttft_ms=300, itl_ms=30)
    summary = run_engine(tenant, tmp_path, users=4, requests=12)
    assert tenant.stats()["requests"] == summary["request_count"]["avg"] == 12
    assert summary["output_sequence_length"]["min"] == summary["output_sequence_length"]["max"] == 20
    assert tenant.metrics()["vllm:prompt_tokens_total"] == 12 * summary["input_sequence_length"]["avg"]
    assert summary["time_to_first_token"]["p50"] == pytest.approx(300, rel=0.25)
    assert summary["inter_token_latency"]["p50"] == pytest.approx(30, rel=0.25)


@pytest.mark.timeout(600)
def test_the_engine_measures_what_virtual_time_foretells(new_tenant, tmp_path):
    server = Server(step_ms=20, sequence_ms=3, prompt_token_ms=1, max_num_seqs=6)  # two of eight users wait
    summary = run_engine(new_tenant(**asdict(server)), tmp_path, users=8, requests=40)
    foretold = list(Run(server, Workload(32, 20), Users(8), requests=40))
    for latency in Latency:
        assert summary[latency]["avg"] == pytest.approx(mean(latency.of(foretold)), rel=0.15)

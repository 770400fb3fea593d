"""A newcomer's command line, prompts and tokenizer, all on their own machine."""

import json
import shutil

import pytest

from hack import cluster
from hack.tools import gpt2_tokenizer
from test.utils.command import Command
from test.utils.jobs import job_spec

pytestmark = [pytest.mark.gpu_0, pytest.mark.e2e, pytest.mark.k8s, pytest.mark.timeout(300)]


@pytest.fixture
async def command(namespace, tmp_path):
    async with Command(cluster.kubeconfig(), None, tmp_path) as command:
        yield lambda name, *arguments: command(name, f"--namespace={namespace}", *arguments)


@pytest.mark.pre_merge
async def test_a_command_line_runs_with_its_local_prompts_and_tokenizer(command, jobs, new_mock, tmp_path):
    mock = new_mock()
    shutil.copytree(gpt2_tokenizer(), tmp_path / "tokenizer")
    rows = "".join(f'{number};"Name {number} rivers, please";7\r\n' for number in range(12))
    (tmp_path / "prompts.csv").write_text(f"id;Prompt;max_tokens\r\n{rows}", "utf-8-sig")
    flags = f"--model mock --url {mock.cluster_url} --streaming --concurrency 2 --request-count 12"
    files = "--input-file prompts.csv --tokenizer ./tokenizer"
    await command("run", "--name=bench", "--", "aiperf", "profile", *flags.split(), *files.split())

    served = mock.stats()
    assert (served["completed"], served["distinct_prompts"]) == (12, 12)
    assert served["last_fields"]["max_completion_tokens"] == 7
    assert (await jobs.get())["spec"]["benchmark"]["dataset"]["path"].startswith("upload://")


def manifest(folder, spec):
    resource = {
        "apiVersion": "aiperf.nvidia.com/v1alpha1",
        "kind": "AIPerfJob",
        "metadata": {"name": "bench"},
    }
    (folder / "job.json").write_text(json.dumps(resource | {"spec": spec}))
    return "job.json"


@pytest.mark.post_merge
async def test_a_trace_in_seconds_keeps_its_pace(command, new_mock, tmp_path):
    mock = new_mock()
    (tmp_path / "trace.csv").write_text("timestamp,input_length,output_length\n0,40,5\n1.5,40,5\n4,40,5\n")
    spec = job_spec(
        mock.cluster_url,
        benchmark={"dataset": {"type": "file", "path": "trace.csv"}, "profiling": {"type": "fixed_schedule"}},
    )
    await command("run", manifest(tmp_path, spec), "--timestamp-unit=s")
    served = mock.stats()
    assert served["completed"] == 3
    assert served["last_request_at"] - served["first_request_at"] == pytest.approx(4, abs=0.7)


@pytest.mark.post_merge
async def test_worker_pods_stream_chats_with_the_endpoints_settings(command, new_mock, tmp_path):
    mock = new_mock()
    shutil.copytree(gpt2_tokenizer(), tmp_path / "tokenizer")
    history = [{"role": "system", "content": "Be brief."}]
    rows = ({"messages": [*history, {"role": "user", "content": f"Why {n}?"}]} for n in range(12))
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    benchmark = {
        "dataset": {"type": "file", "path": "chats.jsonl"},
        "tokenizer": {"name": "./tokenizer"},
        "runtime": {"workers": 2, "workersPerPod": 1},
    }
    load = {"concurrency": 2, "requests": 12}
    spec = job_spec(mock.cluster_url, load=load, benchmark=benchmark, resourceMode="none")
    await command("run", manifest(tmp_path, spec))
    served = mock.stats()
    assert (served["completed"], served["distinct_prompts"], len(served["by_client"])) == (12, 12, 2)
    assert served["last_fields"]["stream"] is True


@pytest.mark.post_merge
async def test_a_key_on_the_command_line_reaches_the_server_and_not_the_resource(command, jobs, new_mock):
    mock = new_mock(api_key="sk-canary-1234")
    flags = f"--model mock --url {mock.cluster_url} --tokenizer /opt/tokenizers/gpt2 --isl 32 --osl 4"
    await command(
        "run", "--name=bench", "--", "aiperf", "profile", *flags.split(), "--api-key=sk-canary-1234"
    )
    assert mock.stats()["completed"] == 10
    assert "canary" not in json.dumps(await jobs.get())


@pytest.mark.post_merge
async def test_what_a_secret_volume_holds_is_masked_in_the_stored_files(
    jobs, namespace, new_mock, open_store
):
    cluster.kubectl(
        f"-n={namespace}", "create", "secret", "generic", "key", "--from-literal=k=canary-12345678"
    )
    template = {
        "volumes": [{"name": "key", "secret": {"secretName": "key"}}],
        "volumeMounts": [{"name": "key", "mountPath": "/key"}],
    }
    mock = new_mock(error_rate=1, error_echoes_headers=True)
    spec = job_spec(
        mock.cluster_url, endpoint={"headers": {"A-Team": "canary-12345678"}}, podTemplate=template
    )
    await jobs.run(spec, "Failed")
    files = open_store().files()
    assert b"'A-Team': '<redacted>" in files["profile_export.jsonl"]
    assert [name for name, content in files.items() if b"canary-12345678" in content] == []

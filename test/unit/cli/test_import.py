import json
import shlex

import pytest
import yaml

from aiperf_operator.cli.errors import CommandError
from aiperf_operator.cli.importing.printing import manifests, to_run
from aiperf_operator.cli.manifest import Overrides

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]

AIPERF = "aiperf profile --model m --url http://server:8000"


def imported(line, **overrides):
    return yaml.safe_load(manifests(shlex.split(line), Overrides(**overrides)))


@pytest.mark.parametrize(
    "line",
    [
        f"{AIPERF} --streaming --isl 100 --osl 20 --concurrency 8 --request-count 64",
        "genai-perf profile -m m -u http://server:8000 --endpoint-type chat --streaming --concurrency 8 "
        "--synthetic-input-tokens-mean 100 --output-tokens-mean 20 --request-count 64",
        "uv run vllm bench serve --backend openai-chat --model m --base-url http://server:8000 "
        "--num-prompts=64 --random-input-len 100 --random_output_len 20 --max-concurrency 8 --save-result",
        "guidellm benchmark --target http://server:8000 --model m --rate-type concurrent --rate 8 "
        "--max-requests 64 --data prompt_tokens=100,output_tokens=20",
    ],
)
def test_each_tools_flags_give_the_same_load(line):
    benchmark = imported(line)["spec"]["benchmark"]
    assert (benchmark["model"], benchmark["endpoint"]["urls"]) == ("m", ["http://server:8000"])
    assert benchmark["endpoint"]["streaming"] is True
    assert benchmark["dataset"]["prompts"] == {"isl": {"mean": 100}, "osl": {"mean": 20}}
    assert benchmark["profiling"] == {"type": "concurrency", "concurrency": 8, "requests": 64}


def test_a_flag_with_no_equal_is_named_and_stops_a_run(capsys):
    words = shlex.split("vllm bench serve --model m --lora-modules private-name")
    manifest = manifests(words, Overrides())
    assert "# warning: --lora-modules has no equal" in manifest
    assert "private-name" not in manifest + capsys.readouterr().err
    with pytest.raises(CommandError, match="--lora-modules has no equal"):
        to_run(words)


def test_a_credential_is_never_printed(capsys):
    manifest = manifests(
        shlex.split(f"{AIPERF} --api-key sk-12345678 -H Authorization:tok-987654"), Overrides()
    )
    printed = manifest + capsys.readouterr().err
    assert "sk-12345678" not in printed
    assert "tok-987654" not in printed
    assert all(
        "secretKeyRef" in each["valueFrom"] for each in yaml.safe_load(manifest)["spec"]["podTemplate"]["env"]
    )


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_a_scripts_loop_is_one_sweep(tmp_path, ending, encoding):
    script = """#!/bin/bash
MODEL="my model"  # a comment
for users in 1 4 16; do
  echo "aiperf profile at $users"
  aiperf profile --model "$MODEL" --url ${NO_SUCH_URL:-http://server:8000} \\
    --concurrency $users --request-count 100 2>&1 | tee log
done
"""
    (tmp_path / "bench.sh").write_bytes(script.replace("\n", ending).encode(encoding))
    sweep = imported(str(tmp_path / "bench.sh"))
    assert sweep["kind"] == "AIPerfSweep"
    assert sweep["spec"]["benchmark"]["model"] == "my model"
    assert sweep["spec"]["benchmark"]["endpoint"]["urls"] == ["http://server:8000"]
    assert sweep["spec"]["sweep"]["parameters"] == {"profiling.concurrency": [1, 4, 16]}


def test_a_plain_job_keeps_its_image_its_secret_and_its_nodes(tmp_path):
    key = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "llm"}}}
    container = {
        "name": "bench",
        "image": "example.com/aiperf:0.13.0",
        "command": ["sh", "-c", f'{AIPERF} --api-key "$KEY" --concurrency $USERS --request-count 9'],
        "env": [key, {"name": "USERS", "value": "3"}],
    }
    pod = {"containers": [container], "nodeSelector": {"pool": "cpu"}}
    (tmp_path / "job.json").write_text(json.dumps({"kind": "Job", "spec": {"template": {"spec": pod}}}))
    spec = imported(str(tmp_path / "job.json"), name="mine")["spec"]
    assert (spec["image"], spec["podTemplate"]["nodeSelector"]) == (container["image"], {"pool": "cpu"})
    assert key in spec["podTemplate"]["env"]
    assert spec["benchmark"]["endpoint"]["apiKey"] == "${KEY}"
    assert spec["benchmark"]["profiling"]["concurrency"] == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("aiperf profile --url http://server:8000", "add --model"),
        (f"{AIPERF} --concurrency many", "'many' is not a number"),
        (f"{AIPERF} --input-file absent.jsonl", "there is no absent.jsonl"),
        ("curl http://server:8000", "a command of"),
    ],
)
def test_a_slip_is_named(line, cause):
    with pytest.raises(CommandError, match=cause):
        imported(line)


def test_a_traces_unit_is_asked_for_and_kept(tmp_path):
    (trace := tmp_path / "trace.csv").write_text("timestamp,input_length,output_length\n0,9,9\n2.5,9,9\n")
    line = f"{AIPERF} --input-file {trace} --fixed-schedule"
    with pytest.raises(CommandError, match="--timestamp-unit"):
        imported(line)
    assert imported(line, timestamp_unit="s")["spec"]["benchmark"]["dataset"]["timestampUnit"] == "s"

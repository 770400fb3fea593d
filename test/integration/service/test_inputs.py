"""Files that users upload for their runs."""

import asyncio
import hashlib
import io
import json
from dataclasses import replace

import pytest

from aiperf_operator.store.bucket import Bucket
from aiperf_operator.store.inputs import InputKey, InputStore
from aiperf_operator.store.refusal import OverLimit, Refused
from aiperf_operator.store.runs import RunStore
from aiperf_runner.inputs import Inputs
from aiperf_runner.outcome import Failure
from aiperf_runner.plan import MAX_INPUT_BYTES
from aiperf_runner.upload import PART_BYTES, Service, UploadError
from test.conftest import ROOT
from test.utils.command import Command
from test.utils.jobs import job_spec
from test.utils.results import call
from test.utils.uploads import Run

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

TWO_PARTS = b"a" * PART_BYTES + b"rest"


def digest(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
async def inputs(tmp_path):
    runs = RunStore(bucket := Bucket(str(tmp_path / "store")), 2**32)
    await runs.load()
    yield InputStore(bucket, runs)
    await runs.close()


async def put(inputs, key, offset, content):
    await inputs.put_part(key, offset, io.BytesIO(content), len(content))


async def test_an_upload_goes_on_where_it_stopped_and_then_never_changes(inputs):
    key = InputKey("team", digest(TWO_PARTS))
    await put(inputs, key, 0, TWO_PARTS[:PART_BYTES])
    assert (await inputs.open(key, len(TWO_PARTS))).size == PART_BYTES
    assert await inputs.part(key, 0) is None
    await put(inputs, key, PART_BYTES, b"rest")
    await inputs.commit(key)
    await put(inputs, key, PART_BYTES, b"else")
    assert [await inputs.part(key, at) for at in (PART_BYTES, len(TWO_PARTS))] == [b"rest", b""]
    assert await inputs.part(key._replace(namespace="other"), 0) is None
    await inputs.delete(key)
    assert await inputs.of_namespace("team") == []


async def test_what_does_not_match_its_hash_or_is_too_large_is_refused(inputs):
    key = InputKey("team", digest(b"meant"))
    await put(inputs, key, 0, b"other")
    with pytest.raises(Refused, match="does not match"):
        await inputs.commit(key)
    assert (await inputs.state(key)).size == 0
    with pytest.raises(OverLimit, match="2 GiB"):
        await inputs.open(key, MAX_INPUT_BYTES + 1)


@pytest.mark.parametrize("backend", ["volume", "s3"])
async def test_run_uploads_a_file_once_and_only_its_job_gets_it(results, apiserver, jobs, node, tmp_path):
    prompts = [f"{number} {'word ' * 200_000}end" for number in range(9)]  # more than one part
    (tmp_path / "my prompts.csv").write_text("\n".join(["prompt", *prompts]))
    (tmp_path / "model").mkdir()
    (tmp_path / "model/tokenizer.json").write_text("{}")
    (tmp_path / "model/weights.safetensors").write_text("not needed")
    local = {"dataset": {"type": "file", "path": "my prompts.csv"}, "tokenizer": {"name": "./model"}}
    async with Command(apiserver.kubeconfig, jobs.namespace, tmp_path) as command:
        flags = [command.manifest(job_spec(benchmark=local)), "--detach", f"--results-url={results.url}"]
        apiserver.kubectl("apply", "-n", jobs.namespace, "-f", ROOT / "config/samples/user-role.yaml")
        assert (await command("run", *flags, "--name=first")).err.count("is uploaded") == 2
        assert (await command("run", *flags, "--name=second")).err.count("was uploaded before") == 2
    spec = (await jobs.get("first"))["spec"]
    sha256 = digest((tmp_path / "my prompts.csv").read_bytes())
    assert spec["benchmark"]["dataset"]["path"] == f"upload://{sha256}/my_prompts.csv"

    plan = (await Run(jobs, node, tmp_path).start(spec)).plan
    benchmark = plan.config["benchmark"]
    await asyncio.to_thread(
        Inputs(plan, tmp_path / "scratch/pod", lambda: None).prepare, benchmark, leads=True
    )
    with open(benchmark["datasets"][0]["path"]) as converted:
        assert [json.loads(line)["text"] for line in converted] == prompts
    assert [each.name for each in (tmp_path / benchmark["tokenizer"]["name"]).iterdir()] == ["tokenizer.json"]

    other = (await Run(jobs, node, tmp_path, "other").start()).plan
    with pytest.raises(UploadError, match="does not name that file"):
        Service(other, other.results).request("GET", f"inputs/{sha256}/0")
    with pytest.raises(UploadError, match="does not belong"):
        Service(replace(plan, results=other.results), other.results).request("GET", f"inputs/{sha256}/0")
    assert call(f"{results.url}/api/v1/namespaces/{jobs.namespace}/inputs")[0] == 401


async def test_a_job_whose_upload_is_gone_says_so(results, jobs, node, tmp_path):
    dataset = {"type": "file", "path": f"upload://{digest(b'gone')}/a.jsonl"}
    plan = (await Run(jobs, node, tmp_path).start(job_spec(benchmark={"dataset": dataset}))).plan
    with pytest.raises(Failure, match=r"a\.jsonl is not stored"):
        Inputs(plan, tmp_path / "pod", lambda: None).prepare(plan.config["benchmark"], leads=True)

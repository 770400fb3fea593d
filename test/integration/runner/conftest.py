"""The runner as it is shipped, with the real engine and the mock server, outside any pod."""

import base64
import json
import os
from dataclasses import asdict, replace

import pytest

from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.workload.options import WorkloadOptions
from aiperf_operator.workload.render import render
from aiperf_operator.workload.runner_archive import runner_archive
from aiperf_runner.outcome import Outcome
from controller_runtime.envtest import ManagedProcess
from hack.tools import gpt2_tokenizer, tool
from test.unit.workload.test_render import METADATA
from test.utils.jobs import job_spec
from test.utils.mock_server import running_mock


@pytest.fixture(scope="module")
def mock_server(run_logs):
    with running_mock(run_logs / "runner-mock.log") as url:
        yield url


@pytest.fixture
def runner(tmp_path, logs):
    """Makes the process. Its `outcome()` waits for it to end."""
    (tmp_path / "runner.pyz").write_bytes(base64.b64decode(runner_archive(with_inputs=True)))
    engine = tool("aiperf").resolve().parent

    def make(url, *, env=None, benchmark=None, ready=lambda: True, replicas=(), **fields):
        spec = job_spec(
            url, benchmark={"tokenizer": {"name": str(gpt2_tokenizer())}, **(benchmark or {})}, **fields
        )
        plan = render(
            {"metadata": METADATA, "spec": spec}, resolve_job(spec), "hash", 0, WorkloadOptions()
        ).plan
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        (scratch / "plan.json").write_text(json.dumps(asdict(replace(plan, replicas=list(replicas)))))
        process = ManagedProcess(
            [engine / "python", tmp_path / "runner.pyz", scratch / "plan.json", scratch, scratch / "outcome"],
            log=logs / "runner.log",
            env={"PATH": f"{engine}{os.pathsep}{os.defpath}", "HOME": str(scratch), **(env or {})},
            ready=ready,
        )

        def outcome():
            process.wait(200)
            return Outcome.decode((scratch / "outcome").read_text())

        process.outcome = outcome
        return process

    return make

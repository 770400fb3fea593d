"""What the first release wrote must open whole for ever. Never rewrite the files in format_1.

Its manager, results service and `baseline` command wrote them: the job from a run of the real engine
against the mock server, and the sweep from invented figures.
"""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

from aiperf_operator.api.base import parse
from aiperf_operator.api.baseline import Measurement
from test.utils.pages import Page
from test.utils.results import StoredRuns, call
from test.utils.servers import COMMAND

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(240)]

OLD = Path(__file__).with_name("format_1")
PLURALS = {"nightly": "aiperfjobs", "loads": "aiperfsweeps"}
SHOWN = {
    "nightly": [
        "500 ms 24.7 ms met",
        "Prompts repeated 80%",
        "Error rate 10%",
        "2 HTTP 500",
        "18 successful",
    ],
    "loads": ["is highest with 2 users", "concurrency=8 misses the SLA", "Runs 4"],
}


def written(pattern):
    [path] = OLD.glob(pattern)
    return path.read_bytes()


def means(baseline):
    samples = baseline["samples"]
    return {(v, figure): statistics.fmean(each) for v in samples for figure, each in samples[v].items()}


@pytest.fixture
async def service(servers, tmp_path):
    shutil.copytree(OLD / "store", tmp_path / "store")
    return await servers.results()


@pytest.fixture
def command(service, apiserver, tmp_path):
    def run(*arguments):
        env = os.environ | {"KUBECONFIG": str(apiserver.kubeconfig), "AIPERF_RESULTS_URL": service.admin_url}
        done = subprocess.run([COMMAND, *arguments, "-nteam"], cwd=tmp_path, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    return run


def test_the_service_gives_every_field_file_and_page(service):
    store = StoredRuns(service.admin_url, "team")
    for name, plural in PLURALS.items():
        old = json.loads(written(f"store/records/team/{plural}/*/*/*.json"))
        assert old.items() <= store.record(name, plural=plural).items()
        for file in (each["name"] for each in old["files"]):
            assert store.file(file, name, plural=plural) == written(f"store/files/team/{plural}/*/*/*/{file}")
        page = "job" if plural == "aiperfjobs" else "sweep"
        text = Page(call(f"{service.admin_url}/ui/{page}?namespace=team&name={name}&report=1")[1]).text
        assert [each for each in SHOWN[name] if each not in text] == []
    assert "loads sweep Finished" in Page(call(f"{service.admin_url}/ui/")[1]).text
    children = json.loads(call(f"{service.admin_url}/api/v1/sweeps/team/loads/children")[1])["children"]
    assert sorted(each["variationIndex"] for each in children) == [0, 0, 1, 1]


def test_the_commands_print_report_and_compare_them(command):
    printed = command("results", "nightly", "-d", "nightly")
    assert "Job nightly: Completed, 20 requests, 2 failed" in printed
    assert "Validity, PromptsRepeated" in printed
    assert "Sweep loads: Succeeded, 4 runs completed" in command("results", "loads", "-d", "loads")
    for name, shown in SHOWN.items():
        text = Page(command("report", f"./{name}", "-f", "-")).text
        assert [each for each in shown if each not in text] == []
    [found] = json.loads(command("compare", "sweep/loads:0", "job/nightly", "-o", "json"))["comparisons"]
    [rate] = [each for each in found["metrics"] if each["metric"] == "request_throughput"]
    assert (rate["a"], rate["b"], found["window"]) == (10.25, 44.5479, "whole")


def test_a_baseline_file_opens_whole_and_agrees_with_its_stored_run(service):
    for name, plural in PLURALS.items():
        old = json.loads(written(f"{name}.baseline.json"))
        assert old.items() <= parse(Measurement, old, "").model_dump(by_alias=True).items()
        new = json.loads(
            StoredRuns(service.admin_url, "team").fetch(f"{plural}/{name}/runs/latest/measurement")
        )
        assert (new["spec"], new["findings"]) == (old["spec"], old["findings"])
        sure = {key: value for key, value in means(old).items() if key[1].endswith((".avg", ".p50"))}
        assert {key: means(new)[key] for key in sure} == pytest.approx(sure, rel=1e-4)

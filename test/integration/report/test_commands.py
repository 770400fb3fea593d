import csv
import json
import os
import shutil
import subprocess

import pytest
import yaml

from aiperf_operator.cli.download import RECORD_FILE
from hack.tools import gpt2_tokenizer, tool
from test.conftest import ROOT
from test.integration.report.conftest import LABEL
from test.utils.jobs import job_spec
from test.utils.mock_server import MockTenant, running_mock
from test.utils.pages import Page
from test.utils.servers import COMMAND

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]

FAST, SLOW = "nightly-0,nightly-1,nightly-2", "nightly-3,nightly-4,nightly-5"


@pytest.fixture
def offline(tmp_path):
    def run(*arguments, code=0, **env):
        env = os.environ | {"KUBECONFIG": str(tmp_path / "none")} | env
        done = subprocess.run([COMMAND, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if code else done.stdout

    return run


@pytest.fixture
async def online(offline, stored, servers, apiserver, namespace):
    apiserver.kubectl("apply", "-n", namespace, "-f", ROOT / "config/samples/user-role.yaml")
    env = {"KUBECONFIG": str(apiserver.kubeconfig), "AIPERF_RESULTS_URL": (await servers.results()).url}
    return lambda *arguments, code=0: offline(*arguments, "-n", namespace, code=code, **env)


def test_compare_says_the_same_in_every_format(online):
    [found] = (data := json.loads(online("compare", FAST, SLOW, "-o", "json")))["comparisons"]
    [ttft] = [
        each for each in found["metrics"] if (each["metric"], each["stat"]) == ("time_to_first_token", "p50")
    ]
    assert (ttft["a"], ttft["b"], ttft["verdict"]) == (50, 70, "worse")
    assert (ttft["ciLow"], ttft["ciHigh"]) == pytest.approx((17.733, 22.267), abs=0.001)
    assert yaml.safe_load(online("compare", FAST, SLOW, "-o", "yaml")) == data
    rows = csv.DictReader(online("compare", FAST, SLOW, "-o", "csv").splitlines())
    assert ("worse", str(ttft["ciLow"])) in [(row["verdict"], row["ci_low"]) for row in rows]
    for output in ("table", "markdown", "html"):
        assert "+35.5% to +44.5%" in online("compare", FAST, SLOW, "-o", output)


def test_report_ranks_several_as_a_page_and_as_markdown(online):
    names = "nightly-3", "nightly-0", "loads"
    said = online("report", *names, "-o", "markdown")
    assert "**nightly-3 and nightly-0 tie: each serves 320 tokens/s within the SLA." in said
    assert "| 3 | loads | met |" in said
    assert "nightly-3 and nightly-0 tie" in Page(online("report", *names, "--file", "-")).text


def test_compare_takes_sweeps_and_variations(online):
    def pairs(*names):
        found = json.loads(online("compare", *names, "-o", "json"))["comparisons"]
        return [(each["a"]["name"], each["b"]["name"]) for each in found]

    assert pairs("loads") == [("loads:0", "loads:1"), ("loads:0", "loads:2")]
    assert pairs("sweep/loads:2", FAST) == [("loads:2", FAST)]
    assert "One trial cannot tell" in online("compare", "nightly-0", "nightly-3")
    assert "name one of them" in online("compare", "loads", "odd", code=2)
    assert "no run of gone is stored" in online("compare", "gone", "odd", code=1)
    rows = list(csv.DictReader(online("compare", "named", "-o", "csv").splitlines()))
    assert {row["b_label"] for row in rows} == {f"'{LABEL}"}
    assert "<b" not in online("compare", "named", "-o", "markdown").replace("\\<", "")


def test_a_downloaded_folder_gives_the_same_report_with_no_cluster(online, offline, tmp_path):
    for name, plot in (("odd", "Requests ended"), ("loads", "Pareto front")):
        online("report", name, "-f", "stored.html")
        online("results", name, "--dir", f"saved, {name}")
        offline("report", f"saved, {name}")
        [written] = tmp_path.glob(f"{name}-*.html")
        assert written.read_bytes() == (tmp_path / "stored.html").read_bytes()
        page = Page(written.read_bytes())
        assert plot in page.plots
        assert set(page.links) <= {"data:,", "./compare"}
    assert "Partial: B is partial" in offline("compare", "saved, loads:1", "saved, odd")

    record = tmp_path / "saved, odd" / RECORD_FILE
    record.write_text(record.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert "Partial run" in offline("report", "saved, odd", "-f", "-")
    record.write_text("{")
    assert "is not a run's record" in offline("report", "saved, odd", code=2)
    (tmp_path / "saved, loads" / "aggregate.json").write_text('{"schemaVersion": 1}')
    assert "it lacks" in offline("report", "saved, loads", code=2)
    assert "is not a folder" in offline("report", "./nothing", code=2)
    assert "holds no" in offline("report", ".", code=2)


def test_a_report_of_the_real_engines_files_agrees_with_its_summary(offline, tmp_path, logs):
    with running_mock(logs / "mock.log") as server:
        mock = MockTenant(server, error_rate=0.25)
        settings = {"tokenizer": {"name": str(gpt2_tokenizer())}, "artifacts": {"dir": str(tmp_path / "out")}}
        warmup = {"warmup": {"type": "concurrency", "requests": 4}, "runtime": {"workers": 1, "ui": "none"}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(job_spec(mock.url, benchmark=settings | warmup)))
        subprocess.run([tool("aiperf"), "profile", "--config=config.yaml"], cwd=tmp_path, check=True)
    engine = json.loads((tmp_path / "out" / "profile_export_aiperf.json").read_text())["time_to_first_token"]
    page = Page(offline("report", "out", "-f", "-"))
    assert "Error rate 25%" in page.text
    assert "10 HTTP 500 Internal Server Error" in page.text
    assert "30 successful requests" in page.text
    [slowest] = [
        max(filter(None, t["y"]))
        for t in page.plots["Time to first token"]["data"]
        if t["name"] == "p99 of each slice"
    ]
    assert slowest == pytest.approx(engine["max"], rel=0.011)
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    assert json.loads(offline("compare", "out", "copy", "-o", "json"))["comparisons"][0]["config"] == []

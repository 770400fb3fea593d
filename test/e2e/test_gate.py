"""One line gates a pipeline, and the dashboard shows the series in a browser."""

import re

import pytest
from playwright.async_api import expect

from hack import cluster
from test.conftest import ROOT
from test.utils.browser import drawn, open_tab
from test.utils.command import Command
from test.utils.jobs import job_spec
from test.utils.waiting import eventually

pytestmark = [
    pytest.mark.post_merge,
    pytest.mark.gpu_0,
    pytest.mark.e2e,
    pytest.mark.k8s,
    pytest.mark.timeout(450),
]

METRICS = [
    {"metricTag": "time_to_first_token", "stat": "p50"},
    {"metricTag": "request_latency"},
    {"metricTag": "request_throughput"},
]


async def test_an_unchanged_server_passes_and_a_slowed_one_is_caught(
    new_mock, jobs, namespace, tmp_path, logs
):
    mock = new_mock()
    gate = {
        "baseline": {
            "labels": {"suite": "ci"},
            "startIfMissing": True,
            "runToRunNoise": 0.02,
            "metrics": METRICS,
        }
    }
    spec = job_spec(mock.cluster_url, load={"concurrency": 4, "requests": 64}, thresholds=gate)
    async with Command(cluster.kubeconfig(), namespace, tmp_path) as command:
        for name, ttft_ms, code in (("first", 300, 0), ("same", 300, 0), ("slow", 345, 3)):
            mock.configure(ttft_ms=ttft_ms, itl_ms=5)
            done = await command(
                "run", command.manifest(spec), f"--name={name}", "--label=suite=ci", code=code
            )
        assert re.search(r"time_to_first_token.*\+1\d\.\d%.*Regression", done.out), done.out
        assert (await jobs.status("slow"))["gate"]["baseline"].startswith("same ")

        dashboard = await command.start("dashboard", "--no-browser")
        await dashboard.says("/ui/")
        async with open_tab() as tab:
            await tab.goto(dashboard.out.strip())
            await expect(tab.locator("body")).to_contain_text("Regression")
            await tab.get_by_role("link", name="slow", exact=True).click()
            await drawn(tab)
            await tab.screenshot(path=logs / "dashboard.png")


async def test_the_sample_cron_job_raises_an_alarm_until_the_change_is_accepted(
    new_mock, namespace, tmp_path
):
    mock = new_mock()
    sample = (ROOT / "config/samples/nightly.yaml").read_text()
    sample = sample.replace("registry.example.com/aiperf-operator:v1", cluster.operator_image())
    sample = sample.replace(cluster.LLAMA_URL, mock.cluster_url).replace("tokenizers/smol", "tokenizers/gpt2")
    (tmp_path / "nightly.yaml").write_text(sample.replace("model: smol", "model: mock"))

    def kubectl(*arguments):
        return cluster.kubectl(f"-n={namespace}", *arguments)

    async def night(name, ttft_ms):
        """The exit code of its pod, and the log."""
        mock.configure(ttft_ms=ttft_ms, itl_ms=5)
        kubectl("create", "job", name, "--from=cronjob/nightly")
        path = "{.items[*].status.containerStatuses[0].state.terminated.exitCode}"
        code = await eventually(
            lambda: kubectl("get", "pods", f"-ljob-name={name}", f"-ojsonpath={path}"), timeout=150, every=1
        )
        return int(code), kubectl("logs", f"job/{name}")

    kubectl("apply", "-f", tmp_path / "nightly.yaml")
    code, log = await night("first", 200)
    assert code == 0, log
    code, log = await night("slower", 300)
    assert code == 3, log
    bad = re.search(r"first bad run is (nightly-[-\d]+)", " ".join(log.split()))[1]
    async with Command(cluster.kubeconfig(), namespace, tmp_path) as command:
        await command("accept", bad, "--note=a larger model")
    code, log = await night("accepted", 300)
    assert code == 0, log

"""A real Prometheus scrapes two managers and the results service, as the ServiceMonitor would have it."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from aiperf_operator.kinds import AIPERF_JOB
from controller_runtime.envtest import ManagedProcess, free_port, port_is_open
from hack.cluster.debian import KEYRING, _unpack
from hack.tools import built_once, cache_dir, tool
from test.conftest import ROOT
from test.utils.jobs import job_spec
from test.utils.node import METRICS, finished
from test.utils.results import call
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]

SHIPPED = ROOT / "config/prometheus"
RULES = yaml.safe_load((SHIPPED / "alerts.yaml").read_text())["spec"]
VARIABLES = {"$namespace": ".+", "$stat": "p50", "$__rate_interval": "1m"}
MORE_METRICS = {
    "output_token_throughput": {"unit": "tokens/sec", "avg": 320.0},
    "inter_token_latency": {"unit": "ms", "p50": 10.0},
    "request_latency": {"unit": "ms", "p50": 250.0},
}


@pytest.fixture
def promtool(tmp_path):
    """Debian's build where that can be had, and else the makers' own."""
    if found := shutil.which("promtool"):
        return found
    if not Path(KEYRING).exists() or not shutil.which("apt-get"):
        return tool("promtool")
    with built_once(folder := cache_dir() / "tools/promtool-bookworm") as missing:
        if missing:
            _unpack("prometheus", "bookworm", folder, tmp_path)
    return folder / "usr/bin/promtool"


def test_the_alerts_fire_when_they_should_and_only_then(promtool, tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULES))
    cases = shutil.copy(Path(__file__).with_name("alert_cases.yaml"), tmp_path)
    done = subprocess.run([promtool, "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def prometheus(apiserver, namespace, tmp_path, logs):
    """Has the shipped role and no other right. Gives the ports to serve metrics on, and a query function."""
    apiserver.kubectl("apply", "--server-side", "-k", ROOT / "config/rbac/users")
    apiserver.kubectl(f"-n={namespace}", "create", "serviceaccount", "scraper")
    rights = ("--clusterrole=aiperf-operator-metrics-reader", f"--serviceaccount={namespace}:scraper")
    apiserver.kubectl("create", "clusterrolebinding", namespace, *rights)
    token = apiserver.kubectl(f"-n={namespace}", "create", "token", "scraper").stdout.strip()
    ports = {"manager": [free_port(), free_port()], "results": [free_port()]}
    scrapes = [
        {
            "job_name": yaml.safe_load((ROOT / f"config/{part}/metrics_service.yaml").read_text())[
                "metadata"
            ]["name"],
            "scheme": "https",
            "tls_config": {"insecure_skip_verify": True},
            "authorization": {"credentials": token},
            "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports[part]]}],
        }
        for part in ports
    ]
    (tmp_path / "config.yaml").write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": scrapes})
    )
    port = free_port()

    def query(expression):
        status, body = call(f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, body
        return [float(each["value"][1]) for each in json.loads(body)["data"]["result"]]

    flags = (f"--config.file={tmp_path}/config.yaml", f"--storage.tsdb.path={tmp_path}/tsdb")
    with ManagedProcess(
        [tool("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"],
        log=logs / "prometheus.log",
        ready=lambda: port_is_open(port) and call(f"http://127.0.0.1:{port}/-/ready")[0] == 200,
    ):
        yield ports, query


async def test_each_dashboard_query_has_data_and_a_standby_adds_nothing(
    prometheus, servers, election, jobs, node, start_job, create_sweep
):
    ports, query = prometheus
    await servers.results(f"--metrics-bind-address=127.0.0.1:{ports['results'][0]}")
    leader, _ = [
        await servers.manager(*election, f"--metrics-bind-address=127.0.0.1:{port}")
        for port in ports["manager"]
    ]

    async def shows(expression, *values):
        await eventually(lambda: query(expression) == list(values), timeout=30, every=0.2)

    await shows("sum(up)", 3)
    outcome = finished(metrics=METRICS | MORE_METRICS)
    await create_sweep("sweep")
    await node.end_pod(await start_job("sweep-v00"), outcome)
    await jobs.create(job_spec())
    await node.end_pod(await start_job(), replace(outcome, summary=replace(outcome.summary, failed=10)))
    await jobs.create(job_spec(), "waits")
    pod = await node.create_pod(await jobs.released_workload("waits"), scheduled=False)
    await node.set_status(pod, conditions=[{"type": "PodScheduled", "status": "False", "message": "no node"}])

    await shows('sum(aiperf_jobs{phase="Pending"})', 2)
    await shows('sum(aiperf_jobs_blocked{reason="Unschedulable"})', 1)
    await shows('sum(aiperf_job_failures_total{reason="ErrorRateExceeded"})', 1)
    await shows("sum(aiperf_jobs_finished_total)", 2)
    await shows('sum(aiperf_sweeps{phase="Running"})', 1)
    await shows("sum(aiperf_job_start_duration_seconds_count)", 2)
    await shows('aiperf_benchmark_time_to_first_token_seconds{job_name="bench",stat="p99"}', 0.15)
    await shows('aiperf_benchmark_error_ratio{job_name="bench"}', 0.2)
    await shows('aiperf_benchmark_info{sweep="sweep",phase="Completed",partial="false"}', 1)

    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    for target in (target for panel in panels for target in panel.get("targets", ())):
        values = query(re.sub(r"\$\w+", lambda found: VARIABLES[found[0]], target["expr"]))
        assert any(value >= 0 for value in values), target  # neither empty nor NaN
    for rule in RULES["groups"][0]["rules"]:
        assert query(rule["expr"]) == [] or rule["alert"] == "AIPerfJobsBlocked"
        for metric in re.findall(r"\b(?:aiperf|controller|workqueue|leader)_\w+", rule["expr"]):
            assert query(metric), rule

    await jobs.client.delete(AIPERF_JOB, await jobs.get())
    await shows('{job_name="bench"}')
    leader.stop()
    await shows("sum(up)", 2)
    await shows("sum(aiperf_jobs)", 3)

"""The commands that read, as a user with one Role."""

import csv
import io
import json
import sys
from functools import partial

import aiohttp
import pytest
from yarl import URL

from aiperf_operator.store.record import Verdict
from controller_runtime import Key, Kind
from controller_runtime.envtest import free_port
from controller_runtime.kinds import JOB, POD, SERVICE
from test.utils.command import Command
from test.utils.jobs import job_spec
from test.utils.node import METRICS, finished
from test.utils.results import call
from test.utils.sweeps import grid, sweep_spec
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(240)]

ROLE = Kind("rbac.authorization.k8s.io/v1", "Role", "roles")
ENDPOINTS = Kind("v1", "Endpoints", "endpoints")


async def test_stored_runs_are_listed_downloaded_and_their_logs_read(command, service):
    first = await service.store("bench", {"a.json": b"1"})
    await service.store(
        "bench",
        {"a.json": b"2", "logs/console.log": b"one\n\x1b]0;title\x07two\nthree"},
        summary=METRICS | {"total_requests": 7},
        partial=True,
        verdict=Verdict(phase="Failed", reason="=cmd()", validity=[{"reason": "Outage", "message": "a gap"}]),
    )
    await service.start()
    command.env["AIPERF_RESULTS_URL"] = service.url

    old, new = csv.DictReader(io.StringIO((await command("list", "--stored", "-o", "csv")).out))
    assert old["Run"] == f"job/bench@{first.run_id[:8]}"
    assert (new["Reason"], new["Validity"], new["QPS"]) == ("'=cmd()", "Partial,Outage", "20.0")

    shown = (await command("results", "bench", "-d", "out")).out
    assert "(partial)" in shown
    assert "Validity, Outage: a gap" in shown
    assert "another run" in (await command("results", old["Run"], "-d", "out", code=1)).err
    assert (command.folder / "out/a.json").read_bytes() == b"2"
    assert (await command("logs", "bench", "--tail=2")).out == "\\x1b]0;title\\x07two\nthree\n"


async def test_a_sweeps_stored_result_is_the_one_that_run_printed(command, servers, jobs, node, logs):
    service = await servers.results()
    await servers.manager(f"--results-url={service.url}")
    spec = sweep_spec(grid({"concurrency": [2]}), multiRun={"numRuns": 2})
    run = await command.start("run", command.manifest(spec, "AIPerfSweep"))
    for trial, rate in enumerate((10.0, 12.0)):
        await eventually(partial(jobs.children, JOB, f"bench-v00-t{trial}"), timeout=60)
        pod = await node.start_pod(await jobs.released_workload(f"bench-v00-t{trial}"))
        await node.end_pod(pod, finished(metrics=METRICS | {"request_throughput": {"avg": rate}}))
    await run.ends()
    stored = await command("results", "bench", "-dout", "--results-url", service.url)
    (logs / "shown.txt").write_text(run.err + run.out + stored.out)
    assert "11.00 ±12.71" in run.out  # Student's t for one degree of freedom, times a standard error of 1
    assert stored.out == run.out
    assert "nothing is stored of bench-v00-t1" in stored.err
    command.env["PYTHONIOENCODING"] = "ascii"
    assert "11.00 +/-12.71" in (await command("results", "bench", "-dout", "--results-url", service.url)).out
    assert (command.folder / "out/aggregate.csv").exists()


async def test_what_baseline_prints_is_what_run_sends(command, service):
    await service.store("old", {}, summary=METRICS, spec=job_spec())
    await service.start()
    printed = (await command("baseline", "old", "--results-url", service.url)).out
    (command.folder / "base.json").write_text(printed)
    gate = {"baseline": {"file": "base.json", "metrics": [{"metricTag": "time_to_first_token"}]}}
    created = await command("run", command.manifest(job_spec(thresholds=gate)), "--detach", "-ojson")
    sent = json.loads(created.out)["spec"]["thresholds"]["baseline"]["data"]
    assert sent == json.loads(printed)
    assert sent["name"].startswith("old (run ")


async def test_a_damaged_file_is_not_left_in_the_folder(command, service):
    run = await service.store("bench", {"a.json": b"1"})
    (service.folder / "files" / run.key.path / "a.json").write_bytes(b"2")
    await service.start()
    assert (
        "checksum" in (await command("results", "bench", "-dout", "--results-url", service.url, code=1)).err
    )
    assert [path.name for path in (command.folder / "out").iterdir()] == ["aiperf-run.json"]


async def test_doctor_and_list_say_why_a_job_is_stuck(command, servers, jobs, node):
    await servers.manager()
    await jobs.create(job_spec())
    pod = await node.create_pod(await jobs.released_workload(), scheduled=False)
    unscheduled = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes have enough memory"}
    await node.set_status(pod, POD, conditions=[unscheduled])
    await jobs.until(lambda status: "startupIssue" in status)
    assert "0/3 nodes have enough memory" in (await command("doctor", "bench", code=1)).out
    assert (await command("list")).out.splitlines()[1].split()[:1] == ["job/bench"]
    assert "Unschedulable" in (await command("list", "-o", "markdown")).out


async def test_doctor_names_the_rights_that_are_lacking(new_user, namespace, tmp_path, service):
    await service.start()
    for role, code, rights in (("aiperf-user", 0, "ok"), ("aiperf-reader", 1, "problem")):
        async with Command(new_user("certificate", role), namespace, tmp_path) as command:
            done = await command("doctor", "-ojson", "--results-url", service.url, code=code)
        checks = {check["subject"]: check for check in json.loads(done.out)["checks"]}
        assert (checks["rights"]["state"], checks["results"]["detail"][:12]) == (rights, "you may read")
    assert "may not create aiperfjobs" in checks["rights"]["detail"]


async def test_doctor_fails_when_the_results_service_has_no_pod(command, client, namespace):
    async def state(code):
        done = await command("doctor", "-ojson", "--operator-namespace", namespace, code=code)
        return next(each["state"] for each in json.loads(done.out)["checks"] if each["subject"] == "results")

    role = {"apiGroups": [""], "resources": ["services/proxy"], "verbs": ["get"]}
    reader = await client.get(ROLE, Key(namespace, "aiperf-user"))
    await client.update(ROLE, reader | {"rules": [*reader["rules"], role]})
    assert await state(0) == "warning"  # an installation with no storage
    metadata = {"namespace": namespace, "name": "aiperf-operator-results"}
    service = await client.create(
        SERVICE, {"metadata": metadata, "spec": {"ports": [{"name": "https", "port": 80}]}}
    )
    await client.create(ENDPOINTS, {"metadata": metadata})
    assert await state(1) == "problem"
    await client.delete(SERVICE, service)


async def test_an_error_is_one_line_that_names_the_cause(command, apiserver, tmp_path):
    closed = apiserver.write_kubeconfig(tmp_path / "closed", port=free_port())
    stranger = apiserver.write_kubeconfig(tmp_path / "stranger", user={"token": "wrong"})
    cases = [
        (["cancel", "absent"], 1, "no AIPerfJob or AIPerfSweep named absent"),
        (["cancel", "../pods/x"], 2, "is not NAME"),
        (["list", "-A"], 1, "forbidden"),
        (["list", "--context=absent"], 1, "absent"),
        (["list", f"--kubeconfig={closed}"], 1, "cannot reach the cluster"),
        (["list", f"--kubeconfig={stranger}"], 1, "credentials"),
        (["results", "bench"], 1, "--results-url"),
        (["results", "bench", "--results-url=http://127.0.0.1:port"], 2, "must be like"),
        (["run", "absent.yaml"], 2, "absent.yaml: cannot be read"),
    ]
    for arguments, code, cause in cases:
        [line] = (await command(*arguments, code=code)).err.splitlines()
        assert cause in line


async def test_the_dashboards_port_serves_only_its_own_pages(command, service, namespace):
    await service.store("bench", {"a": b"data"})
    await service.start()
    dashboard = await command.start("dashboard", "--no-browser", "--results-url", service.url)
    await dashboard.says("/ui/")
    base = dashboard.out.partition("/ui/")[0]
    path = f"/api/v1/namespaces/{namespace}/aiperfjobs/bench/runs/latest/files/a"
    assert call(base + path) == (200, b"data")
    assert call(base + path.replace(namespace, "default"))[0] == 403
    assert call(f"{base}x{path}")[0] == 403
    assert call(base + path, headers={"Host": "example.test"})[0] == 403
    assert call(base + path, headers={"Sec-Fetch-Site": "same-site"})[0] == 403
    assert call(base + path, method="POST")[0] == 405
    async with aiohttp.ClientSession() as session:
        for step in ("..", "%2e%2e"):
            async with session.get(URL(f"{base}/ui/{step}{path}", encoded=True)) as reply:
                assert (reply.status, "Referrer-Policy" in reply.headers) == (404, False)  # not passed on


async def test_nvidias_routes_answer_on_the_loopback_port_alone(service, namespace):
    first = await service.store("bench", {"a": b"old"})
    await service.store("bench", {"a": b"preempted"}, uid="u", epoch=1700000000000001)
    await service.store("bench", {"a": b"new"}, uid="u", epoch=1700000000000001)
    await service.start()
    runs = f"/api/v1/results/{namespace}/bench/runs"
    listing = json.loads(call(service.admin_url + runs)[1])
    assert [run["epoch"] for run in listing["runs"]] == [listing["latest_epoch"], str(first.epoch)]
    assert call(f"{service.admin_url}{runs}/{listing['latest_epoch']}/a") == (200, b"new")
    assert call(f"{service.admin_url}{runs}/{first.epoch}/a") == (200, b"old")
    assert call(f"{service.admin_url}{runs}/1/a")[0] == 404
    assert call(service.url + runs)[0] == 404


async def test_init_writes_what_validate_accepts_and_overwrites_nothing(tmp_path):
    async with Command("", None, tmp_path) as command:
        await command("init", "a.yaml", "--kind=search", "--model", 'a: "b" #c')
        await command("validate", "a.yaml")
        assert "File exists" in (await command("init", "a.yaml", code=1)).err
    assert 'model: "a: \\"b\\" #c"' in (tmp_path / "a.yaml").read_text()


async def test_help_loads_no_heavy_library(tmp_path):
    program = [sys.executable, "-Ximporttime", "-c", "from aiperf_operator_cli.main import app; app()"]
    async with Command("", None, tmp_path, program) as command:
        done = await command("--help")
    loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"aiohttp", "asyncio", "pydantic", "rich", "yaml", "numpy", "kubernetes_asyncio"}

"""`run`, `rerun` and `cancel` against the real manager. The test plays the kubelet."""

import json
import signal
from contextlib import suppress

import pytest
import yaml

from aiperf_operator.cli import submit
from aiperf_operator.cli.connection.cluster import connect
from aiperf_operator.cli.connection.target import Target
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.store.record import Verdict
from aiperf_runner.outcome import Outcome
from controller_runtime import Selection
from controller_runtime.errors import NotFound
from controller_runtime.meta import key_of, uid_of
from test.utils.command import Command
from test.utils.jobs import job_spec
from test.utils.node import finished, interrupted
from test.utils.proxy import LOSE_REPLY, refusal
from test.utils.sweeps import grid, sweep_spec, ttft_under
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(240)]


@pytest.fixture(autouse=True)
async def manager(servers):
    await servers.manager()


async def start_pod(jobs, node, name="bench"):
    async def exists():
        with suppress(NotFound):
            return await jobs.get(name)

    await eventually(exists, timeout=60)
    pod = await node.start_pod(await jobs.released_workload(name))
    await jobs.reaches("Running", name)
    return pod


async def names(jobs):
    return [key_of(job).name for job in await jobs.client.list(AIPERF_JOB, Selection(jobs.namespace))]


async def test_each_verdict_has_its_exit_code(command, jobs, node):
    cases = [
        (0, {}, finished(), "Completed, 40 requests"),
        (1, {}, Outcome("Stalled", "\x1b[2J[red]silence"), r"Cause: \x1b[2J[red]silence"),
        (2, {}, Outcome("ConfigRejected", "no such key"), "no such key"),
        (3, {"sla": [ttft_under(50)]}, finished(1000), "SLAViolated"),
        (4, {"sla": [ttft_under(500, "p99")]}, finished(), "Validity, TooFewSamples"),
    ]
    for code, thresholds, outcome, shown in cases:
        run = await command.start("run", command.manifest(job_spec(thresholds=thresholds)), f"--name=b{code}")
        await node.end_pod(await start_pod(jobs, node, f"b{code}"), outcome)
        assert shown in (await run.ends(code)).out


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_cancels_the_run_and_what_was_measured_is_shown(command, jobs, node, number):
    run = await command.start("run", command.manifest(job_spec()), "-o", "markdown")
    pod = await start_pod(jobs, node)
    run.process.send_signal(number)
    await eventually(lambda: node.was_stopped(pod))
    await node.end_pod(pod, interrupted(7))
    assert (await run.ends(5)).out.startswith("### Job bench: Cancelled, 7 requests, 0 failed (partial)")


async def test_a_run_is_followed_through_an_outage(proxy, namespace, tmp_path, jobs, node):
    async with Command(proxy.kubeconfig, namespace, tmp_path) as command:
        run = await command.start("run", command.manifest(job_spec()), "-o", "json")
        pod = await start_pod(jobs, node)
        await run.says("Running")
        await eventually(lambda: any(call.watch for call in proxy.calls))
        proxy.fault = lambda call: refusal(503)
        await eventually(lambda: proxy.cut_watches() or "Reconnecting" in run.err)
        await node.end_pod(pod, finished())
        await jobs.reaches("Completed")
        proxy.fault = lambda call: None
        assert json.loads((await run.ends(0)).out)["status"]["summary"]["total_requests"] == 40


async def test_a_lost_reply_starts_one_run_only(proxy, namespace, jobs):
    proxy.fault = lambda call: LOSE_REPLY if call.method == "POST" and len(proxy.writes()) == 1 else None
    async with connect(Target(namespace, None, proxy.kubeconfig)) as cluster:
        created = await submit.create(
            cluster, AIPERF_JOB, {"metadata": {"generateName": "a-"}, "spec": job_spec()}
        )
    assert len(proxy.writes()) == 2
    assert await names(jobs) == [key_of(created).name]


async def test_a_deleted_job_ends_the_command(command, jobs, node):
    run = await command.start("run", command.manifest(job_spec()))
    await start_pod(jobs, node)
    await jobs.client.delete(AIPERF_JOB, await jobs.get())
    assert "was deleted" in (await run.ends(5)).err


async def test_a_plain_config_runs_under_a_generated_name_and_can_be_cancelled(command, jobs):
    config = command.folder / "My Nightly.yaml"
    config.write_text(yaml.safe_dump(job_spec(random_seed=7)), encoding="utf-8-sig", newline="\r\n")
    job = json.loads((await command("run", config, "--detach", "--label=team=a", "-o", "json")).out)
    name = key_of(job).name
    assert (name[:11], job["spec"]["randomSeed"], job["metadata"]["labels"]) == (
        "my-nightly-",
        7,
        {"team": "a"},
    )
    assert "still under way" in (await command("rerun", name, code=1)).err
    await command("cancel", name, "--wait")
    assert (await jobs.status(name))["phase"] == "Cancelled"


async def test_a_sweep_with_no_variation_within_its_sla_has_missed(command, jobs, node):
    spec = sweep_spec(grid({"concurrency": [1, 2]}, slaFilters=[ttft_under(50)]))
    run = await command.start("run", command.manifest(spec, "AIPerfSweep"))
    for child in ("bench-v00", "bench-v01"):
        await node.end_pod(await start_pod(jobs, node, child), finished(1000))
    out = (await run.ends(3)).out
    assert "Sweep bench: Succeeded, 2 runs completed" in out
    assert out.count("was 120 ms, wanted <= 50") == 2


async def test_a_rerun_takes_the_name_only_if_the_results_are_stored(command, jobs, node, service):
    await jobs.create(job_spec())
    await node.end_pod(await start_pod(jobs, node), finished())
    await jobs.reaches("Completed")
    first = await jobs.get()
    assert "--replace" in (await command("run", command.manifest(job_spec()), code=1)).err

    assert "is kept" in (await command("rerun", "bench", "--detach", f"--results-url={service.url}")).err
    assert uid_of(await jobs.get()) == uid_of(first)
    assert len(await names(jobs)) == 2

    await service.store(
        "bench", {}, uid=uid_of(first), verdict=Verdict(phase="Completed", reason="Completed")
    )
    await service.start()
    await command("rerun", "bench", "--detach", f"--results-url={service.url}")
    second = await jobs.get()
    assert (uid_of(second) != uid_of(first), second["spec"]) == (True, first["spec"])

"""The commands, for a user with the sample Role in one namespace and no rights in the operator's."""

import json
import signal

import pytest
import yaml

from aiperf_operator.kinds import AIPERF_JOB
from hack import cluster
from hack.cluster.shell import run, state
from hack.tools import envtest_assets
from test.conftest import ROOT
from test.e2e.conftest import SYSTEM
from test.e2e.test_job import ENDLESS
from test.utils.command import Command
from test.utils.jobs import job_spec
from test.utils.results import call

pytestmark = [
    pytest.mark.post_merge,
    pytest.mark.gpu_0,
    pytest.mark.e2e,
    pytest.mark.k8s,
    pytest.mark.timeout(600),
]


def client_certificate(name):
    arguments = ["kubeconfig", "user", f"--client-name={name}", "--validity-period=1h"]
    if (config := state() / "kubeadm.yaml").exists():
        issued = run(envtest_assets() / "kubeadm", *arguments, f"--config={config}")
    else:  # kind
        issued = cluster.on_node("kubeadm", *arguments)
    return yaml.safe_load(issued)["users"][0]["user"]


@pytest.fixture
def new_user(namespace, tmp_path):
    cluster.kubectl("apply", f"-n={namespace}", "-f", ROOT / "config/samples/user-role.yaml")

    def make(login, *, bound=True):
        name = f"{namespace}-{login}-{int(bound)}"
        if login == "token":
            cluster.kubectl("create", "serviceaccount", name, f"-n={namespace}")
            user = {"token": cluster.kubectl("create", "token", name, f"-n={namespace}").strip()}
            subject = f"--serviceaccount={namespace}:{name}"
        else:
            user, subject = client_certificate(name), f"--user={name}"
        if bound:
            cluster.kubectl("create", "rolebinding", name, f"-n={namespace}", "--role=aiperf-user", subject)
        config = yaml.safe_load(cluster.kubeconfig().read_text())
        config["users"][0]["user"] = user
        config["contexts"][0]["context"]["namespace"] = namespace
        (tmp_path / name).write_text(yaml.safe_dump(config))
        return Command(tmp_path / name, None, tmp_path)

    return make


@pytest.mark.parametrize("login", ["token", "certificate"])
async def test_from_a_manifest_to_its_results(new_user, new_mock, jobs, login, logs):
    async with new_user(login) as command, new_user(login, bound=False) as stranger:
        assert "forbidden" in (await command("list", "-n", SYSTEM, code=1)).err
        checks = json.loads((await command("doctor", "-o", "json")).out)["checks"]
        assert {check["state"] for check in checks} == {"ok"}, checks

        done = await command("run", command.manifest(job_spec(new_mock().cluster_url)))
        (logs / "run.txt").write_text(done.err + done.out)
        assert "Completed, 40 requests, 0 failed" in done.out
        assert "Finished: 40 succeeded" in (await command("logs", "bench")).out

        await jobs.client.delete(AIPERF_JOB, await jobs.get())
        await command("results", "bench", "-d", "out")
        summary = json.loads((command.folder / "out/profile_export_aiperf.json").read_text())
        assert summary["request_count"]["avg"] == 40
        assert "Finished: 40 succeeded" in (await command("logs", "bench")).out
        refusal = "--send-token" if login == "token" else "can bind you to the Role"
        assert refusal in (await stranger("results", "bench", code=1)).err

        dashboard = await command.start("dashboard", "--no-browser")
        await dashboard.says("/ui/")
        status, page = call(dashboard.out.strip())
        assert (status, b"name=bench" in page, b"/proxy/" in page) == (200, True, False)
        status, script = call(dashboard.out.partition("?")[0] + "static/plotly.js")
        assert (status, len(script) > 100_000) == (200, True)


async def test_a_terminated_run_is_cancelled_and_a_rerun_keeps_its_results(new_user, new_mock, jobs):
    async with new_user("token") as command:
        running = await command.start("run", command.manifest(job_spec(new_mock().cluster_url, load=ENDLESS)))
        await running.says("Created")
        following = await command.start("logs", "-f", "bench")
        await jobs.until(lambda status: status.get("requestsCompleted"))
        running.process.send_signal(signal.SIGTERM)
        assert "(partial)" in (await running.ends(5)).out
        assert "Interrupted" in (await following.ends()).out

        await command("rerun", "bench", "--detach")
        await jobs.until(lambda status: status.get("requestsCompleted"))
        await command("cancel", "bench", "--wait")
        runs = json.loads((await command("list", "bench", "--stored", "-o", "json")).out)["runs"]
        assert len({each["uid"] for each in runs if each["fileCount"]}) == 2

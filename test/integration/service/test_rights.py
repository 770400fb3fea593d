import hashlib

import pytest

from test.utils.node import finished
from test.utils.results import call
from test.utils.uploads import Run

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]

CHECKSUM = {"X-Content-SHA256": hashlib.sha256(b"x").hexdigest()}


async def test_a_pod_writes_only_its_own_run(run, results, store, jobs, node, apiserver, tmp_path):
    other = await Run(jobs, node, tmp_path, "other").start()
    run.uploader()
    for token, refusal in ((other.token, 403), (apiserver.token, 401), (None, 401)):
        assert call(f"{run.upload_url}/open", token, "POST", {"expectedBytes": 0})[0] == refusal
        assert call(f"{run.upload_url}/parts/0/f", token, "PUT", b"x", CHECKSUM)[0] == refusal
    elsewhere = run.upload_url.replace(jobs.namespace, "default")
    assert call(f"{elsewhere}/open", run.token, "POST", {"expectedBytes": 0})[0] == 403
    assert call(f"{run.upload_url.replace(results.url, results.admin_url)}/open", run.token, "POST", {})[
        0
    ] in (404, 405)
    assert store.files() == {}
    # Its token is good for nothing else.
    assert apiserver.kubectl(f"--token={run.token}", "auth", "whoami", check=False).returncode
    assert (
        call(f"{results.url}/api/v1/namespaces/{jobs.namespace}/aiperfjobs/bench/runs", run.token)[0] == 401
    )


async def test_no_path_leaves_the_run(run, store, tmp_path):
    run.uploader()
    for name in (
        "..%2Fescape",
        "a/%2E%2E/%2E%2E/escape",
        "%2Fescape",
        "a%5Cescape",
        "a%00escape",
        "a%0Aescape",
        "x" * 300,
    ):
        assert 400 <= call(f"{run.upload_url}/parts/0/{name}", run.token, "PUT", b"x", CHECKSUM)[0] < 500, (
            name
        )
    assert not list(tmp_path.rglob("*escape*"))
    assert (
        call(
            f"{store.url}/api/v1/namespaces/{run.plan.namespace}/aiperfjobs/bench/runs/latest/files/..%2F..%2Fprobe"
        )[0]
        == 404
    )


async def test_reading_needs_the_right_to_get_that_job(run, results, apiserver, namespace):
    uploader = run.uploader()
    uploader.send(run.write("f", b"x"))
    uploader.commit(finished().encode(), "")

    def user(name, *rights, audience=()):
        apiserver.kubectl("-n", namespace, "create", "serviceaccount", name)
        apiserver.kubectl("-n", namespace, "create", "role", name, "--resource=aiperfjobs", *rights)
        apiserver.kubectl(
            "-n",
            namespace,
            "create",
            "rolebinding",
            name,
            f"--role={name}",
            f"--serviceaccount={namespace}:{name}",
        )
        return apiserver.kubectl("-n", namespace, "create", "token", name, *audience).stdout.strip()

    jobs = f"{results.url}/api/v1/namespaces/{namespace}/aiperfjobs"
    paths = (
        jobs,
        f"{jobs}/bench/runs",
        f"{jobs}/bench/runs/latest/files/f",
        f"{jobs.replace(namespace, 'default')}/bench/runs",
    )
    for token, expected in (
        (None, [401, 401, 401, 401]),
        (user("stranger", "--verb=get", "--resource-name=another"), [403, 403, 403, 403]),
        (user("getter", "--verb=get", "--resource-name=bench"), [403, 200, 200, 403]),
        (user("lister", "--verb=get,list", audience=["--audience=aiperf-results"]), [200, 200, 200, 403]),
    ):
        assert [call(path, token)[0] for path in paths] == expected

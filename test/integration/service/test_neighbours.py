"""What one tenant's uploads, and the service's own restarts, must not cost another."""

import hashlib
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.service.uploads import REQUESTS_A_POD
from aiperf_runner.upload import PART_BYTES
from test.utils.node import finished
from test.utils.results import call
from test.utils.uploads import Run
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(100)]


async def test_uploads_that_stall_hold_up_only_their_own_pod(run, store, jobs, node, tmp_path):
    other, url = await Run(jobs, node, tmp_path, "other").start(), urlsplit(run.upload_url)
    run.uploader()
    checksum = {"X-Content-SHA256": hashlib.sha256(b"x").hexdigest()}

    def own_upload():
        return call(f"{run.upload_url}/parts/0/own", run.token, "PUT", b"x", checksum)[0]

    with ExitStack() as stalled:
        for number in range(REQUESTS_A_POD):
            stalled.enter_context(socket.create_connection((url.hostname, url.port))).sendall(
                f"PUT {url.path}/parts/0/f{number} HTTP/1.1\r\nHost: results\r\n"
                f"Authorization: Bearer {run.token}\r\nContent-Length: {PART_BYTES}\r\n\r\nthe start".encode()
            )
        await eventually(lambda: own_upload() == 429)
        uploader = other.uploader()
        uploader.send(other.write("f", b"kept"))
        uploader.commit(finished().encode(), "")
        assert store.files("other") == {"f": b"kept"}
    await eventually(lambda: own_upload() == 200)


async def test_a_verdict_outlasts_a_job_that_is_deleted_while_the_service_is_down(
    run, store, results, servers, jobs, node
):
    run.uploader()
    results.kill()
    await node.end_pod(run.pod, reason="OOMKilled")
    status = await jobs.reaches("Failed")
    await jobs.client.delete(AIPERF_JOB, run.job)
    await servers.start(results)
    await eventually(lambda: (store.record()["verdict"] or {}).get("reason") == "OOMKilled")
    assert store.record()["verdict"]["message"] == status["error"]

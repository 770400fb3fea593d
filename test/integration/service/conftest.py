import os
import secrets

import pytest

from controller_runtime.envtest import ManagedProcess, free_port, port_is_open
from hack.tools import tool
from test.utils.results import StoredRuns, call
from test.utils.uploads import Run


@pytest.fixture
def s3(tmp_path, logs):
    """A real S3-compatible server, with `settings` for the results service."""
    port, password = free_port(), secrets.token_hex()
    (tmp_path / "minio" / "bucket").mkdir(parents=True)
    health = f"http://127.0.0.1:{port}/minio/health/cluster"
    with ManagedProcess(
        [
            tool("minio"),
            "server",
            f"--address=127.0.0.1:{port}",
            f"--certs-dir={tmp_path}/certs",
            tmp_path / "minio",
        ],
        log=logs / "minio.log",
        env=os.environ
        | {
            "MINIO_ROOT_USER": "test",
            "MINIO_ROOT_PASSWORD": password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        },
        ready=lambda: port_is_open(port) and call(health)[0] == 200,
    ) as server:
        credentials = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_REGION": "us-east-1",
        }
        where = {"AWS_ENDPOINT": f"http://127.0.0.1:{port}", "AWS_ALLOW_HTTP": "true"}
        server.settings = {"store": "s3://bucket/aiperf", "env": credentials | where}
        yield server


@pytest.fixture
def backend():
    return "volume"


@pytest.fixture
async def results(servers, backend, request):
    server = await servers.results(
        "--max-run-gib=0.0625", **(request.getfixturevalue("s3").settings if backend == "s3" else {})
    )
    server.manager = await servers.manager(f"--results-url={server.url}")
    return server


@pytest.fixture
def store(results, namespace):
    return StoredRuns(results.admin_url, namespace)


@pytest.fixture
async def run(results, jobs, node, tmp_path):
    return await Run(jobs, node, tmp_path).start()

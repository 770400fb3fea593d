"""The local cluster, with the operator and the mock server deployed as `make e2e-env` leaves them."""

import secrets
from contextlib import ExitStack, contextmanager, suppress

import pytest

from aiperf_operator.api.names import RESULTS_TLS
from aiperf_runner.upload import trusting
from controller_runtime import Client, load_config
from controller_runtime.envtest import ManagedProcess, free_port, port_is_open
from controller_runtime.kinds import NAMESPACE
from hack import cluster
from hack.tools import tool
from test.utils.jobs import Jobs
from test.utils.mock_server import MockTenant
from test.utils.results import StoredRuns

SYSTEM = "aiperf-system"


@contextmanager
def port_forward(namespace, target, port, log):
    local = free_port()
    command = [
        tool("kubectl"),
        f"--kubeconfig={cluster.kubeconfig()}",
        f"-n={namespace}",
        "port-forward",
        target,
        f"{local}:{port}",
    ]
    with ManagedProcess(command, log=log, ready=lambda: port_is_open(local)):
        yield f"http://127.0.0.1:{local}"


@pytest.fixture
async def client():
    async with Client(await load_config(cluster.kubeconfig()), field_manager="test") as client:
        yield client


@pytest.fixture
async def namespace(client, logs):
    name = f"test-{secrets.token_hex(4)}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    created = await client.create(NAMESPACE, {"metadata": {"name": name, "labels": labels}})
    cluster.kubectl(f"-n={name}", "wait", "--for=create", "serviceaccount/default")
    yield name
    (logs / "objects.yaml").write_text(
        cluster.kubectl(f"-n={name}", "get", "aps,apj,jobs,pods,events", "-oyaml")
    )
    pod_logs = (
        "logs",
        "-lapp=aiperf",
        "--tail=500",
        "--prefix",
        "--ignore-errors",
        "--pod-running-timeout=1s",
    )
    with suppress(cluster.CommandError):  # some pods never started
        (logs / "pods.log").write_text(cluster.kubectl(f"-n={name}", *pod_logs))
    await client.delete(NAMESPACE, created)


@pytest.fixture
def jobs(client, namespace):
    return Jobs(client, namespace, timeout=150)


@pytest.fixture
def new_mock(logs):
    """Makes a tenant of the mock server. Pods reach it at its `cluster_url`."""
    with port_forward(cluster.MOCK_NAMESPACE, "service/mock", 8000, logs / "mock-forward.log") as url:

        def make(**settings):
            tenant = MockTenant(url, **settings)
            tenant.cluster_url = cluster.MOCK_URL + tenant.path
            return tenant

        yield make


@pytest.fixture
def open_store(namespace, logs):
    """Connects to the results pod as it is now. By default to its administrator's port."""
    with ExitStack() as stack:

        def connect(port=8081, token=None):
            forward = port_forward(
                SYSTEM, "deployment/aiperf-operator-results", port, logs / "results-forward.log"
            )
            url = stack.enter_context(forward)
            if port != 9443:
                return StoredRuns(url, namespace, token)
            authority = cluster.kubectl(
                f"-n={SYSTEM}", "get", "cm", RESULTS_TLS, r"-ojsonpath={.data.ca\.crt}"
            )
            return StoredRuns(url.replace("http:", "https:"), namespace, token, trusting(authority))

        yield connect

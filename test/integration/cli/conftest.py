"""A control plane that takes client certificates, a results service, and users with one Role."""

import asyncio
import time
import uuid
from base64 import b64encode
from contextlib import ExitStack

import pytest

from aiperf_operator.store.bucket import Bucket
from aiperf_operator.store.record import RunRecord, Verdict
from aiperf_operator.store.runs import RunStore
from controller_runtime.envtest import ControlPlane, ManagedProcess, free_port, port_is_open
from hack.tools import envtest_assets
from test.conftest import ROOT
from test.utils.certificates import PEM, Authority
from test.utils.command import Command
from test.utils.servers import COMMAND, install_roles


@pytest.fixture(scope="package")
def authority():
    return Authority()


@pytest.fixture(scope="package")
def apiserver(tmp_path_factory, run_logs, authority):
    folder = tmp_path_factory.mktemp("envtest")
    (folder / "clients.crt").write_bytes(authority.certificate.public_bytes(PEM))
    (logs := run_logs / "remote").mkdir(exist_ok=True)
    args = [f"--client-ca-file={folder / 'clients.crt'}"]
    with ControlPlane(folder, assets=envtest_assets(), logs=logs, apiserver_args=args) as plane:
        plane.install_crds("-k", ROOT / "config/crd")
        yield plane


@pytest.fixture(scope="package")
def tokens(apiserver):
    return install_roles(apiserver)


@pytest.fixture
async def command(new_user, namespace, tmp_path):
    """Runs the command as a user with the sample Role."""
    async with Command(new_user(), namespace, tmp_path) as command:
        yield command


@pytest.fixture
def new_user(apiserver, authority, namespace, tmp_path):
    """Gives the kubeconfig of a user who logs in with a `token` or a `certificate`."""
    apiserver.kubectl("apply", "-n", namespace, "-f", ROOT / "config/samples/user-role.yaml")

    def make(login="token", role="aiperf-user"):
        name = f"user-{uuid.uuid4().hex[:8]}"
        if login == "token":
            apiserver.kubectl("create", "serviceaccount", name, "-n", namespace)
            user = {"token": apiserver.kubectl("create", "token", name, "-n", namespace).stdout.strip()}
            subject = f"--serviceaccount={namespace}:{name}"
        else:
            certificate, key = (b64encode(each).decode() for each in authority.issue(f"CN={name}"))
            user = {"client-certificate-data": certificate, "client-key-data": key}
            subject = f"--user={name}"
        if role:
            apiserver.kubectl("create", "rolebinding", name, "-n", namespace, f"--role={role}", subject)
        return apiserver.write_kubeconfig(tmp_path / name, user=user)

    return make


class Service:
    """Store runs, then start it."""

    def __init__(self, apiserver, namespace, folder, logs, stack):
        self.folder, self._namespace, self._stack = folder, namespace, stack
        folder.mkdir()
        port, admin_port = free_port(), free_port()
        self.url, self.admin_url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{admin_port}"
        flags = [f"--store={folder}", f"--bind-address=127.0.0.1:{port}", f"--admin-port={admin_port}"]
        self._process = ManagedProcess(
            [COMMAND, "results-server", f"--kubeconfig={apiserver.kubeconfig}", *flags],
            log=logs / "results.log",
            ready=lambda: port_is_open(admin_port),
        )

    async def store(self, name, files, plural="aiperfjobs", **fields):
        store, now = RunStore(Bucket(str(self.folder)), 2**30), time.time()
        defaults = {
            "uid": str(uuid.uuid4()),
            "run_id": str(uuid.uuid4()),
            "epoch": int(now * 10**6),
            "closed_at": now,
            "partial": False,
            "verdict": Verdict(phase="Completed", reason="Completed"),
        }
        record = RunRecord(
            namespace=self._namespace,
            plural=plural,
            name=name,
            created_at=now,
            committed_at=now,
            **defaults | fields,
        )
        await store.replace_files(record, files)
        return record

    async def start(self):
        await asyncio.to_thread(self._stack.enter_context, self._process)


@pytest.fixture
def service(apiserver, namespace, tmp_path, logs):
    with ExitStack() as stack:
        yield Service(apiserver, namespace, tmp_path / "store", logs, stack)

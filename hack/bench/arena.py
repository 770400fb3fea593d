"""A real apiserver on which an operator is measured from outside. No pod runs."""

import asyncio
import compileall
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from aiperf_operator.kinds import AIPERF_JOB
from controller_runtime import Change, Client, Kind, Object, Selection, Store, configure_logging, load_config
from controller_runtime.envtest import ControlPlane, ManagedProcess, free_port
from controller_runtime.informer import Informer
from controller_runtime.kinds import NAMESPACE, SERVICE_ACCOUNT
from controller_runtime.meta import controller_of, key_of, status_of
from hack.cluster.shell import REPOSITORY
from hack.tools import envtest_assets

OUR_COMMAND = Path(sys.executable).with_name("aiperf-operator")
OPERATOR_USER = "system:serviceaccount:default:operator"
MIB = 2**20
SPEC = {
    "skipEndpointCheck": True,
    "image": "engine:1",
    "benchmark": {
        "models": ["mock"],
        "endpoint": {"urls": ["http://127.0.0.1:9"], "streaming": True},
        "datasets": [{"name": "main", "type": "synthetic", "prompts": {"isl": 128, "osl": 32}}],
        "phases": [{"name": "profiling", "type": "concurrency", "concurrency": 8, "requests": 100}],
    },
}


@dataclass(frozen=True)
class Operator:
    manager: ManagedProcess
    service: ManagedProcess


class Arena:
    def __init__(self, plane: ControlPlane, client: Client) -> None:
        self.plane, self.client, self.folder = plane, client, plane.folder
        plane.kubectl("create", "serviceaccount", "operator")
        plane.kubectl(
            "create",
            "clusterrolebinding",
            "operator",
            "--clusterrole=cluster-admin",
            f"--user={OPERATOR_USER}",
        )
        token = plane.kubectl("create", "token", "operator", "--duration=24h").stdout.strip()
        self.kubeconfig = plane.write_kubeconfig(self.folder / "operator.config", user={"token": token})

    def process(self, command: Sequence[str | Path], **env: str) -> ManagedProcess:
        return ManagedProcess(
            command,
            log=self.folder / "operator.log",
            env={**os.environ, "KUBECONFIG": str(self.kubeconfig), **env},
        )

    @contextmanager
    def operator(self, *namespaces: str) -> Iterator[Operator]:
        """For these namespaces alone, with an empty store."""
        only, port = [f"--namespace={each}" for each in namespaces], free_port()
        serving = [f"--bind-address=127.0.0.1:{port}", f"--admin-port={free_port()}"]
        store = f"--store={self.folder / namespaces[0]}"
        with (
            self.process([OUR_COMMAND, "results-server", *only, *serving, store]) as service,
            self.process(
                [OUR_COMMAND, "manager", *only, f"--results-url=http://127.0.0.1:{port}"]
            ) as manager,
        ):
            yield Operator(manager, service)

    def requests(self) -> list[str]:
        """The verb of each request that the operator has made, from the audit log."""
        with (self.folder / "audit.log").open() as log:
            return list({entry["auditID"]: entry["verb"] for entry in map(json.loads, log)}.values())

    async def new_namespace(self, name: str) -> None:
        await self.client.create(NAMESPACE, {"metadata": {"name": name}})
        await self.client.create(SERVICE_ACCOUNT, {"metadata": {"namespace": name, "name": "default"}})

    async def apply(self, namespace: str, names: Iterable[str]) -> None:
        remaining = iter(names)

        async def create_some() -> None:
            for name in remaining:
                await self.client.create(
                    AIPERF_JOB, {"metadata": {"namespace": namespace, "name": name}, "spec": SPEC}
                )

        await asyncio.gather(*(create_some() for _ in range(16)))

    @asynccontextmanager
    async def stopwatch(self, namespace: str, workload: Kind) -> AsyncIterator["Stopwatch"]:
        stopwatch = Stopwatch()
        informers = []
        for kind, note in ((workload, stopwatch.note_workload), (AIPERF_JOB, stopwatch.note_job)):
            store = Store()
            store.subscribe(note)
            informers.append(Informer(self.client, kind, Selection(namespace), store))
        tasks = [asyncio.create_task(informer.run()) for informer in informers]
        for informer in informers:
            await informer.synced.wait()
        try:
            yield stopwatch
        finally:
            for task in tasks:
                task.cancel()


class Stopwatch:
    """When each job's workload was released, and when each job reached each phase."""

    def __init__(self) -> None:
        self._times: dict[tuple[str, str], asyncio.Future[float]] = defaultdict(asyncio.Future)

    async def when(self, name: str, event: str = "launched") -> float:
        return await asyncio.wait_for(self._times[name, event], 150)

    def note_workload(self, change: Change) -> None:
        if change.new and not change.new["spec"].get("suspend") and (owner := controller_of(change.new)):
            self._note(owner["name"], "launched")

    def note_job(self, change: Change) -> None:
        if change.new:
            self._note(key_of(change.new).name, status_of(change.new).get("phase", ""))

    def _note(self, name: str, event: str) -> None:
        if not self._times[name, event].done():
            self._times[name, event].set_result(time.perf_counter())


@asynccontextmanager
async def arena() -> AsyncIterator[Arena]:
    configure_logging("error")
    for source in ("cmd", "pkg"):  # as in the image
        compileall.compile_dir(REPOSITORY / source, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rules: list[Object] = [
            {"level": "Metadata", "users": [OPERATOR_USER], "omitStages": ["RequestReceived"]}
        ]
        (folder / "audit.json").write_text(
            json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})
        )
        audit = [
            f"--audit-policy-file={folder / 'audit.json'}",
            f"--audit-log-path={folder / 'audit.log'}",
            "--audit-log-maxsize=4000",
        ]
        with ControlPlane(folder, assets=envtest_assets(), apiserver_args=audit) as plane:
            async with Client(await load_config(plane.kubeconfig)) as client:
                yield Arena(plane, client)


def cpu_seconds(process: ManagedProcess) -> float:
    return sum(sum(each.cpu_times()[:4]) for each in _family(process))


def memory_mib(process: ManagedProcess) -> float:
    return sum(each.memory_info().rss for each in _family(process)) / MIB


def _family(process: ManagedProcess) -> list[psutil.Process]:
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]

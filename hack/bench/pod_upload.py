"""Stands in for a benchmark's pod, with the token that lets it upload."""

import socket
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from aiperf_operator.api.names import UPLOAD_AUDIENCE
from aiperf_operator.workload.pod import PLAN_FILE
from aiperf_runner.plan import Plan
from aiperf_runner.scrub import Scrubber
from aiperf_runner.upload import PART_BYTES, Uploader
from controller_runtime import Selection
from controller_runtime.kinds import CONFIG_MAP, JOB, POD, SERVICE_ACCOUNT
from controller_runtime.meta import uid_of
from hack.bench.arena import Arena


async def start_run(place: Arena, namespace: str) -> Plan:
    """The namespace's one job, with a pod. Returns the plan of its runner."""
    async with place.stopwatch(namespace, JOB) as watch:
        await place.apply(namespace, ["job"])
        await watch.when("job")
    [workload], [config_map] = [
        await place.client.list(kind, Selection(namespace)) for kind in (JOB, CONFIG_MAP)
    ]
    template = workload["spec"]["template"]
    metadata = template["metadata"] | {"namespace": namespace, "name": "pod"}
    pod = await place.client.create(
        POD, {"metadata": metadata, "spec": template["spec"] | {"serviceAccountName": "default"}}
    )
    bound = {"apiVersion": "v1", "kind": "Pod", "name": "pod", "uid": uid_of(pod)}
    request = {"spec": {"audiences": [UPLOAD_AUDIENCE], "boundObjectRef": bound}}
    reply = await place.client.request(
        "POST", SERVICE_ACCOUNT.path(namespace, "default", "token"), body=request
    )
    (place.folder / "token").write_text(reply["status"]["token"])
    (place.folder / PLAN_FILE).write_text(config_map["data"][PLAN_FILE])
    plan = Plan.read(place.folder / PLAN_FILE)
    return replace(
        plan, results=plan.results and replace(plan.results, token_file=str(place.folder / "token"))
    )


def stall_uploads(plan: Plan, count: int) -> list[socket.socket]:
    """Each has sent the start of a part, and sends no more until it is closed."""
    assert plan.results is not None
    Uploader(plan, plan.results, Path(), Scrubber([])).open()
    url, token = urlsplit(plan.results.url), Path(plan.results.token_file).read_text()
    connections = [socket.create_connection((url.hostname, url.port)) for _ in range(count)]
    for number, connection in enumerate(connections):
        connection.sendall(
            f"PUT /upload/v1/{plan.namespace}/aiperfjobs/job/{plan.uid}/parts/0/file-{number} HTTP/1.1\r\n"
            f"Host: results\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Length: {PART_BYTES}\r\n\r\nthe start".encode()
        )
    return connections

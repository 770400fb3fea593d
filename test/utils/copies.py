"""Plays the Job controller, the kubelet and the garbage collector for copies of a server, on envtest."""

import time
from contextlib import suppress

from aiperf_operator.server.copy import COPY_LABEL
from aiperf_operator.server.flags import flag_value
from controller_runtime import Selection
from controller_runtime.errors import AlreadyExists, NotFound
from controller_runtime.kinds import JOB, POD
from controller_runtime.meta import (
    controller_of,
    controller_reference,
    format_time,
    key_of,
    status_of,
    uid_of,
)
from test.utils.node import Node
from test.utils.tuning import BATCH
from test.utils.waiting import eventually

OUT_OF_MEMORY_LOG = """INFO 10-01 loading weights
ERROR 10-01 torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB
RuntimeError: Engine core initialization failed. See root cause above."""


def batch_of(obj):
    """Of a copy's Job or pod."""
    return int(flag_value(obj["spec"].get("template", obj)["spec"]["containers"][0], BATCH))


class CopyNode:
    def __init__(self, client, namespace):
        self._client, self._node, self._copies = client, Node(client), Selection(namespace, COPY_LABEL)
        self.batches = {}  # by each copy's address
        self.most_at_once = 0

    async def jobs(self):
        return await self._client.list(JOB, self._copies)

    async def pods(self):
        return await self._client.list(POD, self._copies)

    async def job(self, number):
        async def find():
            return next((job for job in await self.jobs() if key_of(job).name.endswith(f"-{number}")), None)

        return await eventually(find)

    async def are_gone(self):
        return not await self.jobs()

    async def place(self, job, *, node="node"):
        template, (namespace, name) = job["spec"]["template"], key_of(job)
        metadata = {"namespace": namespace, "name": name, "labels": template["metadata"]["labels"]}
        metadata["ownerReferences"] = [controller_reference(JOB, job)]
        spec = {"serviceAccountName": "default", "nodeName": node, **template["spec"]}
        return await self._client.create(POD, {"metadata": metadata, "spec": spec})

    async def make_ready(self, pod):
        address = f"127.0.1.{int(key_of(pod).name.rpartition('-')[2]) + 1}"
        self.batches[address] = batch_of(pod)
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": format_time(time.time())}
        return await self._node.set_status(pod, phase="Running", podIP=address, conditions=[ready])

    async def crash(self, pod, log=OUT_OF_MEMORY_LOG):
        state = {"terminated": {"exitCode": 1, "reason": "Error", "message": log}}
        container = {"name": "engine", "image": "", "imageID": "", "ready": False, "restartCount": 0}
        return await self._node.set_status(
            pod, phase="Failed", containerStatuses=[container | {"state": state}]
        )

    async def remove(self, pod):
        with suppress(NotFound):
            await self._node.remove_pod(pod)

    async def turn(self, crashing=()):
        """Removes the pods of deleted Jobs and starts the others. Those of a `crashing` batch size crash."""
        pods, jobs = await self.pods(), {uid_of(job): job for job in await self.jobs()}
        self.most_at_once = max(self.most_at_once, len(jobs))
        for pod in pods:
            if jobs.pop(controller_of(pod)["uid"], None) is None:
                await self.remove(pod)
            elif status_of(pod)["phase"] == "Pending":
                await (self.crash if batch_of(pod) in crashing else self.make_ready)(pod)
        for job in jobs.values():
            with suppress(AlreadyExists):
                await self.place(job)

    def batch_behind(self, child):
        (url,) = child["spec"]["benchmark"]["endpoint"]["urls"]
        return self.batches[url.removeprefix("http://").removesuffix(":8001")]

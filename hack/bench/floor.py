"""What the apiserver allows: a launch's five writes and a cancel's one, with no thought before them.

`operators` runs this as if it were an operator. Every body is made once, and only its name changes.
"""

import asyncio
import time
from dataclasses import replace

import uvloop

from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.controllers.job import WORKERS, launch
from aiperf_operator.controllers.job.decide import decide
from aiperf_operator.controllers.job.observer import Observation
from aiperf_operator.controllers.job.state import Job
from aiperf_operator.controllers.job.status import CANCELLED
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.workload.options import WorkloadOptions
from aiperf_operator.workload.render import render
from controller_runtime import Client, Object, Selection, load_config
from controller_runtime.events import EventRecorder
from controller_runtime.kinds import CONFIG_MAP, JOB
from controller_runtime.meta import controller_reference, key_of, status_of


class Floor:
    def __init__(self, client: Client, first: Object) -> None:
        self.events = EventRecorder(client, "floor")
        self._client = client
        self._slots = asyncio.Semaphore(WORKERS)
        self._rendering = render(first, resolve_job(first["spec"]), "hash", 0, WorkloadOptions())
        launched = Observation(Job.model_validate(first), workload=first, rendering=self._rendering)
        self._status = decide(launched, time.time(), 0).status.to_json()

    async def launch(self, job: Object) -> None:
        own = {"name": key_of(job).name, "ownerReferences": [controller_reference(AIPERF_JOB, job)]}
        config_map, workload = (
            body | {"metadata": body["metadata"] | own}
            for body in (self._rendering.support[0][1], self._rendering.workload)
        )
        async with self._slots:
            created = await self._client.create(JOB, workload)
            await self._client.patch_status(AIPERF_JOB, job, self._status)
            rendering = replace(self._rendering, support=[(CONFIG_MAP, config_map)])
            await launch.release(self._client, JOB, created, rendering)
        self.events.record(AIPERF_JOB, job, "Launched", "created the Job")

    async def cancel(self, job: Object) -> None:
        await self._client.patch_status(AIPERF_JOB, job, self._status | {"phase": CANCELLED.phase})


async def main() -> None:
    async with Client(await load_config()) as client, asyncio.TaskGroup() as tasks:
        floor = None
        async for change, job in client.watch(AIPERF_JOB, Selection(), "", seconds=3600, silence=3600):
            if floor is None:
                floor = Floor(client, job)
                tasks.create_task(floor.events.run())
            if change == "ADDED":
                tasks.create_task(floor.launch(job))
            elif job.get("spec", {}).get("cancel") and status_of(job)["phase"] != CANCELLED.phase:
                tasks.create_task(floor.cancel(job))


if __name__ == "__main__":
    uvloop.run(main())

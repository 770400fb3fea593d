"""Finds out whether Kueue will hold a workload that names no queue, as under manageJobsWithoutQueueName.

Nothing on such a workload shows it, and resuming it would start pods that Kueue has not admitted. Kueue's
webhook suspends what it manages, so a dry run of a workload that is not suspended tells.
"""

import asyncio
import math
from contextlib import suppress

from aiperf_operator.workload import observed
from controller_runtime import Client, Clock, Kind, Object
from controller_runtime.errors import AlreadyExists, KubernetesError, NotFound
from controller_runtime.meta import annotations_of

# Where Kueue is not installed, launches pay one request in this many seconds.
DISCOVERY_SECONDS = 60


class Kueue:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._installed, self._discovered_at, self._discovering = False, -math.inf, asyncio.Lock()

    async def discover_early(self) -> None:
        with suppress(KubernetesError):  # the first launch asks again
            await self._is_installed()

    async def marked_if_held(self, kind: Kind, workload: Object) -> Object:
        if observed.is_queued(workload) or not await self._is_installed():
            return workload
        with suppress(AlreadyExists):  # from an earlier go, which marked it
            resumed = workload | {"spec": workload["spec"] | {"suspend": False}}
            if observed.is_suspended(await self._client.create(kind, resumed, dry_run=True)):
                annotations = annotations_of(workload) | {observed.HELD_ANNOTATION: "true"}
                return workload | {"metadata": workload["metadata"] | {"annotations": annotations}}
        return workload

    async def _is_installed(self) -> bool:
        async with self._discovering:
            if self._clock.now() >= self._discovered_at + DISCOVERY_SECONDS:
                try:
                    self._installed = bool(await self._client.request("GET", "/apis/kueue.x-k8s.io"))
                except NotFound:
                    self._installed = False
                self._discovered_at = self._clock.now()
        return self._installed

"""Tells the results service how a deleted job had ended.

The service takes each verdict from the job's status. If it is down or behind when the job is deleted, the
manager is the only one to have seen it.
"""

import asyncio

import structlog

from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.service.client import ResultsClient, ResultsUnavailable
from controller_runtime import Change, Manager, Object, Store
from controller_runtime.meta import status_of, uid_of

log = structlog.get_logger()

RETRY_SECONDS = 3
PATIENCE_SECONDS = 24 * 3600


class LastWords:
    def __init__(self, manager: Manager, jobs: Store, results: ResultsClient) -> None:
        self._manager, self._results = manager, results
        self._untold = asyncio.Queue[tuple[Object, float]]()  # each job with the time of its deletion
        jobs.subscribe(self._note)
        manager.add(self._tell)

    def _note(self, change: Change) -> None:
        job = change.old
        if job and not change.new and self._manager.elected.is_set():
            status = status_of(job)
            if status.get("phase") in TERMINAL_PHASES and status.get("attempts") and "reason" in status:
                slim = {"metadata": job["metadata"], "status": status}
                self._untold.put_nowait((slim, self._manager.clock.now()))

    async def _tell(self) -> None:
        while True:
            job, deleted_at = await self._untold.get()
            try:
                await self._results.report_deleted(job)
            except ResultsUnavailable as error:
                if self._manager.clock.now() < deleted_at + PATIENCE_SECONDS:
                    self._untold.put_nowait((job, deleted_at))
                    await asyncio.sleep(RETRY_SECONDS)
                else:
                    log.warning("A deleted job's verdict was not stored", uid=uid_of(job), error=str(error))

"""Stores a sweep's aggregate in the results service, without holding up its runs."""

import asyncio

import structlog

from aiperf_operator.controllers.sweep.threads import in_thread
from aiperf_operator.service.client import ResultsClient, ResultsUnavailable
from aiperf_operator.sweep.aggregate import Snapshot, snapshot
from aiperf_operator.sweep.export import export_files
from aiperf_operator.sweep.progress import Progress
from controller_runtime.meta import Object, pick

log = structlog.get_logger()

# An upload costs as much as the sweep is long. Waiting for a tenth more runs keeps the cost a run level.
GROWTH_BETWEEN_UPLOADS = 1.1


class Publisher:
    """One for each sweep."""

    def __init__(self, results: ResultsClient) -> None:
        self._results = results
        self._runs_at_last_upload = 0
        self._upload: asyncio.Task[None] | None = None

    async def update(self, sweep: Object, status: Object, progress: Progress) -> None:
        """Starts an upload if one is due, and does not wait for it."""
        busy = self._upload is not None and not self._upload.done()
        if busy or progress.finished <= self._runs_at_last_upload * GROWTH_BETWEEN_UPLOADS:
            return
        self._runs_at_last_upload = progress.finished
        taken = await in_thread(snapshot, progress, ended=False)
        self._upload = asyncio.create_task(self._store_if_possible(sweep, status, taken))

    async def finish(self, sweep: Object, status: Object, progress: Progress) -> None:
        """Stores the final aggregate. Raises ResultsUnavailable."""
        if self._upload is not None:
            await asyncio.wait([self._upload])  # or it might land on top of the final one
        await self._store(sweep, status, await in_thread(snapshot, progress, ended=True))

    async def _store_if_possible(self, sweep: Object, status: Object, taken: Snapshot) -> None:
        try:
            await self._store(sweep, status, taken)
        except ResultsUnavailable as error:
            log.warning("The aggregate so far was not stored; a later upload will", error=str(error))

    async def _store(self, sweep: Object, status: Object, taken: Snapshot) -> None:
        header = pick(sweep["metadata"], "namespace", "name", "uid") | pick(
            status, "runEpoch", "phase", "error", "startedAt", "completedAt", "completedRuns", "failedRuns"
        )
        files = await in_thread(export_files, taken, header)
        verdict = (
            pick(status, "phase", "reason") | {"message": status.get("error", "")}
            if "reason" in status
            else None
        )
        await self._results.store_sweep(
            sweep["metadata"], files, sweep["spec"].get("resultsTtlDays"), verdict
        )

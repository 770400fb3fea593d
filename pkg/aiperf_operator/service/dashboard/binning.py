"""Bins runs' per-request records in the background, one run at a time, and remembers the latest."""

import asyncio
from collections import OrderedDict

from aiperf_operator.report.requests import Requests, bin_requests
from aiperf_operator.store.record import RunKey, StoredFile
from aiperf_operator.store.runs import RunStore

REMEMBERED = 64
MAX_UNFINISHED = 8
# A file this small takes a moment, so it need not queue behind one that takes a minute.
SMALL_BYTES = 32 * 2**20


class Binning:
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._tasks: OrderedDict[RunKey, tuple[int, asyncio.Task[Requests]]] = OrderedDict()
        self._small_turn, self._large_turn = asyncio.Lock(), asyncio.Lock()

    async def get(self, key: RunKey, file: StoredFile, patience: float | None) -> Requests | None:
        """None if it takes more than `patience` seconds. The work goes on, so a later call will have it."""
        size, task = self._tasks.get(key, (0, None))
        if task is None or (task.done() and size != file.size):
            if sum(not each.done() for _, each in self._tasks.values()) >= MAX_UNFINISHED:
                return None
            task = self._start(key, file)
        self._tasks.move_to_end(key)
        await asyncio.wait([task], timeout=patience)
        if task.done() and task.exception():
            self._tasks.pop(key, None)  # so that the next call tries again
        return task.result() if task.done() else None

    def _start(self, key: RunKey, file: StoredFile) -> asyncio.Task[Requests]:
        async def read() -> Requests:
            async with self._small_turn if file.size <= SMALL_BYTES else self._large_turn:
                return await bin_requests(self._store.stream(key, file))

        finished = [each for each, (_, task) in self._tasks.items() if task.done()]
        for oldest in finished[:-REMEMBERED]:
            del self._tasks[oldest]
        self._tasks[key] = file.size, (task := asyncio.create_task(read()))
        return task

"""Slow work that a reconciler starts and does not wait for, such as a call to the results service."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from controller_runtime import Key

T = TypeVar("T")


class Background(Generic[T]):
    """At most one task for each resource. When it ends, the resource's key is put on `wake`.

    Give `wake` to `Controller.watches_channel`, and `close` to `Manager.on_stop`. A restart loses the tasks,
    so their work must be safe to repeat.
    """

    def __init__(self, wake: asyncio.Queue[Key]) -> None:
        self._wake = wake
        self._tasks: dict[Key, tuple[Hashable, asyncio.Task[T]]] = {}

    def poll(
        self, key: Key, question: Hashable, work: Callable[[], Coroutine[Any, Any, T]]
    ) -> asyncio.Task[T] | None:
        """The task once it has ended, whose `result()` returns or raises what `work` did. Until then, None.

        The first call starts it. It is kept until `forget`, or until a call with another `question`, which
        should hold the resource's UID. A task that failed is handed out once, so the next call tries again.
        """
        if key not in self._tasks or self._tasks[key][0] != question:
            self.forget(key)
            self._tasks[key] = question, asyncio.create_task(work())
            self._tasks[key][1].add_done_callback(lambda task: self._ended(key, task))
        task = self._tasks[key][1]
        if not task.done():
            return None
        if task.exception():
            del self._tasks[key]
        return task

    def is_running(self, key: Key) -> bool:
        return key in self._tasks and not self._tasks[key][1].done()

    def forget(self, key: Key) -> None:
        """Cancels the task if it still runs."""
        if key in self._tasks:
            self._tasks.pop(key)[1].cancel()

    async def close(self) -> None:
        tasks = [task for _, task in self._tasks.values()]
        for key in list(self._tasks):
            self.forget(key)
        await asyncio.gather(*tasks, return_exceptions=True)

    def _ended(self, key: Key, task: asyncio.Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # or asyncio would log one that nobody came back for
            self._wake.put_nowait(key)

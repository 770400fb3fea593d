"""Turns changes into keys, and keys into calls of a reconciler."""

import asyncio
import uuid
from collections.abc import Callable, Iterable
from typing import Self

import structlog

from controller_runtime.errors import Conflict, KubernetesError, TerminalError
from controller_runtime.meta import Key, Kind, Object, controller_of, key_of
from controller_runtime.metrics import Metrics
from controller_runtime.predicates import Predicate
from controller_runtime.reconcile import Reconciler
from controller_runtime.store import Change, Store
from controller_runtime.workqueue import LOW_PRIORITY, WorkQueue

log = structlog.get_logger()

Mapper = Callable[[Object], Iterable[Key]]


class Controller:
    """Made by `Manager.controller`. Chain `for_`, `owns` and `watches` to say what wakes it."""

    def __init__(
        self, name: str, reconcile: Reconciler, metrics: Metrics, workers: int, timeout: float | None
    ) -> None:
        self.name = name
        self.queue = WorkQueue[Key](name, metrics)
        self._reconcile = reconcile
        self._workers = workers
        self._timeout = timeout
        self._sources: list[tuple[Store, Callable[[Change], None]]] = []
        self._channels: list[asyncio.Queue[Key]] = []
        self._reconciling: set[asyncio.Task[None]] = set()
        self._stopping = False
        self._tasks: list[asyncio.Task[None]] = []

        results = ("success", "error", "requeue", "requeue_after")
        self._results = {result: metrics.reconciles.labels(name, result) for result in results}
        self._errors = metrics.errors.labels(name)
        self._terminal_errors = metrics.terminal_errors.labels(name)
        self._panics = metrics.panics.labels(name)
        self._timeouts = metrics.timeouts.labels(name)
        self._time = metrics.reconcile_time.labels(name)
        metrics.max_workers.labels(name).set(workers)
        metrics.active_workers.labels(name).set_function(self._reconciling.__len__)

    def for_(self, store: Store, *predicates: Predicate) -> Self:
        """Reconciles each object of `store` when it changes."""
        return self.watches(store, lambda obj: [key_of(obj)], *predicates)

    def owns(self, store: Store, owner: Kind, *predicates: Predicate) -> Self:
        """Reconciles the controlling `owner` of each object of `store` that changes."""

        def owner_key(obj: Object) -> list[Key]:
            reference = controller_of(obj)
            if reference is None or reference["kind"] != owner.kind:
                return []
            same_group = reference["apiVersion"].rpartition("/")[0] == owner.group
            namespace = key_of(obj).namespace if owner.namespaced else ""
            return [Key(namespace, reference["name"])] if same_group else []

        return self.watches(store, owner_key, *predicates)

    def watches(self, store: Store, keys: Mapper, *predicates: Predicate) -> Self:
        """Reconciles the keys that a changed object maps to, as it was and as it is."""

        def enqueue(change: Change) -> None:
            if all(predicate(change) for predicate in predicates):
                for obj in change.objects():
                    for key in keys(obj):
                        self.queue.add(key, priority=LOW_PRIORITY if change.routine else 0)

        self._sources.append((store, enqueue))
        return self

    def watches_channel(self, channel: asyncio.Queue[Key]) -> Self:
        """Reconciles each key that is put on `channel`: for news that does not come from the apiserver."""
        self._channels.append(channel)
        return self

    async def run(self) -> None:
        """Returns after `stop`, once the reconciles under way are done."""
        for store, enqueue in self._sources:
            store.subscribe(enqueue)
        async with asyncio.TaskGroup() as workers:
            self._tasks = [workers.create_task(self._work()) for _ in range(self._workers)]
            self._tasks += [workers.create_task(self._drain(channel)) for channel in self._channels]

    def stop(self) -> None:
        self._stopping = True
        for task in set(self._tasks) - self._reconciling:
            task.cancel()

    async def _drain(self, channel: asyncio.Queue[Key]) -> None:
        while not self._stopping:
            self.queue.add(await channel.get())

    async def _work(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        while not self._stopping:
            key, priority = await self.queue.get()
            self._reconciling.add(task)
            structlog.contextvars.bind_contextvars(
                controller=self.name, namespace=key.namespace, name=key.name, reconcileID=str(uuid.uuid4())
            )
            try:
                with self._time.time():
                    self._results[await self._process(key, priority)].inc()
            finally:
                self._reconciling.discard(task)
                self.queue.done(key)
            await asyncio.sleep(0)  # a reconcile that never yields would starve the watches

    async def _process(self, key: Key, priority: int) -> str:
        """The one place that turns an outcome into a requeue. Returns the result's metric label."""
        try:
            async with asyncio.timeout(self._timeout) as limit:
                result = await self._reconcile(key)
        except TerminalError as error:
            log.error("Reconcile failed for good", error=str(error))
            self._terminal_errors.inc()
            self._errors.inc()
            return "error"
        except Conflict as error:
            # Optimistic locking at work, not a fault.
            log.debug("Reconcile met a newer object", error=str(error))
            self.queue.add_with_backoff(key, priority=priority)
            return "requeue"
        except Exception as error:
            if limit.expired():
                log.error("Reconcile timed out")
                self._timeouts.inc()
            elif isinstance(error, KubernetesError):
                log.error("Reconcile failed", error=str(error))
            else:
                log.exception("Reconcile raised")
                self._panics.inc()
            self._errors.inc()
            self.queue.add_with_backoff(key, priority=priority)
            return "error"
        self.queue.forget(key)
        if result is None or result.requeue_after is None:
            return "success"
        self.queue.add(key, after=result.requeue_after, priority=priority)
        return "requeue_after"

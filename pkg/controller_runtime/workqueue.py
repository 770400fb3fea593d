"""A priority queue of keys, in which each key waits once and has one worker at most."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Generic, TypeVar

from controller_runtime.metrics import Metrics

K = TypeVar("K", bound=Hashable)

# For keys from an initial list or a resync: a fresh change must not wait behind thousands of them.
LOW_PRIORITY = -100
FIRST_BACKOFF = 0.005
MAX_BACKOFF = 1000.0


class WorkQueue(Generic[K]):
    """Highest priority first, then first in, first out."""

    def __init__(self, name: str, metrics: Metrics) -> None:
        self._loop = asyncio.get_running_loop()
        self._lanes: dict[int, OrderedDict[K, float]] = defaultdict(OrderedDict)  # priority: key: ready since
        self._priorities: dict[K, int] = {}  # every key that is ready, delayed or due again
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}  # with the time that each is due
        self._held_since: dict[K, float] = {}
        self._failures: dict[K, int] = {}
        self._ready = asyncio.Semaphore(0)  # counts the keys in the lanes

        self._name = name
        self._depth = metrics.depth
        self._adds = metrics.adds.labels(name, name)
        self._retries = metrics.retries.labels(name, name)
        self._queue_time = metrics.queue_time.labels(name, name)
        self._work_time = metrics.work_time.labels(name, name)
        metrics.unfinished_work.labels(name, name).set_function(lambda: sum(self._hold_times()))
        metrics.longest_running.labels(name, name).set_function(self.longest_hold)

    def __len__(self) -> int:
        """The keys that a worker could take now."""
        return sum(map(len, self._lanes.values()))

    def add(self, key: K, *, after: float = 0.0, priority: int = 0) -> None:
        """A key that is already queued keeps the higher priority and the earlier time."""
        if after > 0:
            self._retries.inc()
        old_priority = self._priorities.get(key)
        priority = self._priorities[key] = priority if old_priority is None else max(priority, old_priority)
        if old_priority is not None and key not in self._timers:
            if priority != old_priority and key not in self._held_since:
                self._lane(priority)[key] = self._lanes[old_priority].pop(key)
        elif after <= 0:
            self._make_ready(key)
        elif key not in self._timers or self._loop.time() + after < self._timers[key][0]:
            self._cancel_timer(key)
            self._timers[key] = self._loop.time() + after, self._loop.call_later(after, self._make_ready, key)

    def add_with_backoff(self, key: K, *, priority: int = 0) -> None:
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        self.add(key, after=min(FIRST_BACKOFF * 2 ** min(failures, 30), MAX_BACKOFF), priority=priority)

    def bring_forward(self, seconds: float) -> None:
        """Shortens every delay, as if that much time had passed."""
        for key, (due, _) in sorted(self._timers.items(), key=lambda entry: entry[1][0]):
            self.add(key, after=due - seconds - self._loop.time(), priority=self._priorities[key])

    def forget(self, key: K) -> None:
        """Resets the key's backoff."""
        self._failures.pop(key, None)

    async def get(self) -> tuple[K, int]:
        """Waits for a key and returns it with its priority. The caller holds it until `done`."""
        await self._ready.acquire()
        key, ready_since = self._lanes[max(p for p, lane in self._lanes.items() if lane)].popitem(last=False)
        now = self._held_since[key] = self._loop.time()
        self._queue_time.observe(now - ready_since)
        return key, self._priorities.pop(key)

    def done(self, key: K) -> None:
        self._work_time.observe(self._loop.time() - self._held_since.pop(key))
        if key in self._priorities and key not in self._timers:
            self._make_ready(key)

    def longest_hold(self) -> float:
        return max(self._hold_times(), default=0.0)

    def _hold_times(self) -> list[float]:
        return [self._loop.time() - since for since in self._held_since.values()]

    def _lane(self, priority: int) -> OrderedDict[K, float]:
        if priority not in self._lanes:
            self._depth.labels(self._name, self._name, priority).set_function(self._lanes[priority].__len__)
        return self._lanes[priority]

    def _cancel_timer(self, key: K) -> None:
        if key in self._timers:
            self._timers.pop(key)[1].cancel()

    def _make_ready(self, key: K) -> None:
        self._cancel_timer(key)
        if key in self._held_since:
            return  # `done` will
        self._adds.inc()
        self._lane(self._priorities[key])[key] = self._loop.time()
        self._ready.release()

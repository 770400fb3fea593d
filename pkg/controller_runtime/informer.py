"""Keeps a store equal to the apiserver, by listing and then watching."""

import asyncio
import random
from collections.abc import Callable
from contextlib import aclosing

import structlog

from controller_runtime.client import Client, Selection
from controller_runtime.errors import Forbidden, Gone, KubernetesError, TooManyRequests, TransportError
from controller_runtime.meta import Key, Kind, Object, key_of
from controller_runtime.store import Store, version_of

log = structlog.get_logger()

Transform = Callable[[Object], Object]

WATCH_SECONDS = (300, 600)
STUCK_SECONDS = WATCH_SECONDS[1] + 120
# The apiserver sends a bookmark about once a minute, so a longer silence may be a dead connection. It may
# also be a healthy one: no bookmark comes while the kind's version is still the one that the watch began at.
SILENCE_LIMIT = 90.0
FIRST_BACKOFF = 0.8
MAX_BACKOFF = 30.0
BACKOFF_RESET = 120.0


def strip_managed_fields(obj: Object) -> Object:
    return {**obj, "metadata": {field: v for field, v in obj["metadata"].items() if field != "managedFields"}}


class Informer:
    """Follows one selection. `transform` returns a new object, and keeps its name, UID and version."""

    def __init__(
        self,
        client: Client,
        kind: Kind,
        selection: Selection,
        store: Store,
        transform: Transform = strip_managed_fields,
        silence_limit: float = SILENCE_LIMIT,
        required: bool = True,
    ) -> None:
        self.kind = kind
        self.selection = selection
        self.synced = asyncio.Event()
        self.settled = asyncio.Event()  # synced, or no longer worth waiting for
        self.last_error = ""
        self._required = required
        self._client = client
        self._store = store
        self._transform = transform
        self._silence_limit = silence_limit
        self._version = 0
        self._loop = asyncio.get_running_loop()
        self._last_activity = self._loop.time()

    def is_stuck(self) -> bool:
        """It has neither heard from the apiserver nor tried to, for longer than any watch lasts."""
        return self._loop.time() - self._last_activity > STUCK_SECONDS

    def remember_write(self, obj: Object) -> None:
        # If the watch has passed this write, it may have passed the object's deletion too.
        if self.selection.namespace in ("", key_of(obj).namespace) and version_of(obj) > self._version:
            self._store.remember_write(self._transform(obj))

    async def run(self) -> None:
        must_list = True
        backoff, last_failure = FIRST_BACKOFF, 0.0
        while True:
            self._last_activity = self._loop.time()
            try:
                if must_list:
                    await self._list()
                must_list = False
                await self._watch()
                continue
            except (TransportError, TooManyRequests) as error:
                # Nothing was missed, so resume where we were; after a mere silence, at once.
                if not must_list and self._loop.time() - self._last_activity >= 0.9 * self._silence_limit:
                    continue
                self._report(error)
            except KubernetesError as error:
                self._report(error)
                must_list = True
            if self._loop.time() - last_failure > BACKOFF_RESET:
                backoff = FIRST_BACKOFF
            last_failure = self._loop.time()
            await asyncio.sleep(backoff * random.uniform(1, 2))
            backoff = min(backoff * 2, MAX_BACKOFF)

    async def _list(self) -> None:
        listed: dict[Key, Object] = {}

        def take(obj: Object) -> None:
            self._last_activity = self._loop.time()
            listed[key_of(obj)] = self._transform(obj)

        # A later list is consistent, so that the store never goes back in time.
        version = await self._client.each(self.kind, self.selection, take, cached=not self.synced.is_set())
        self._version = version
        self._store.replace(listed, version, self.selection.namespace, first=not self.synced.is_set())
        self.synced.set()
        self.settled.set()

    async def _watch(self) -> None:
        started, version_before = self._loop.time(), self._version
        seconds = random.randint(*WATCH_SECONDS)
        events = self._client.watch(
            self.kind,
            self.selection,
            str(self._version),
            seconds=seconds,
            silence=min(self._silence_limit, seconds + 5),
        )
        async with aclosing(events):
            async for change, obj in events:
                self._last_activity = self._loop.time()
                self._version = version_of(obj)
                if change != "BOOKMARK":
                    self._store.observe(self._transform(obj), deleted=change == "DELETED")
        if self._version == version_before and self._loop.time() - started < 1:
            raise KubernetesError("the watch closed at once, with no event")

    def _report(self, error: KubernetesError) -> None:
        self.last_error = str(error)
        if not self._required and isinstance(error, Forbidden):
            self.settled.set()
        report = log.debug if isinstance(error, Gone) else log.warning
        report("A watch was interrupted", kind=self.kind.kind, error=self.last_error)

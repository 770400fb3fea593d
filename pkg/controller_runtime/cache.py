"""A manager's informers, and the stores that reconcilers read."""

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Sequence

from controller_runtime.client import Client, Selection
from controller_runtime.errors import KubernetesError
from controller_runtime.informer import SILENCE_LIMIT, Informer, Transform, strip_managed_fields
from controller_runtime.kinds import CORE_EVENT, EVENT
from controller_runtime.meta import Kind, Object, labels_of
from controller_runtime.store import Store

RESYNC_SECONDS = 10 * 3600


class Cache:
    """Watches `namespaces`, or all if there are none. A cluster-scoped kind is always watched whole."""

    def __init__(self, client: Client, namespaces: Sequence[str] = (), silence_limit: float = SILENCE_LIMIT):
        self._client = client
        self._namespaces = list(dict.fromkeys(namespaces)) or [""]
        self._silence_limit = silence_limit
        self._stores: dict[tuple[Kind, str, str], Store] = {}
        self._informers: list[Informer] = []
        self._write_followers: dict[Kind, list[tuple[dict[str, str | None], Informer]]] = defaultdict(list)
        client.on_write = self._remember_write

    def store(
        self,
        kind: Kind,
        *,
        labels: dict[str, str | None] | None = None,
        fields: str = "",
        transform: Transform = strip_managed_fields,
        required: bool = True,
    ) -> Store:
        """The store of the selected objects. Ask before the manager starts.

        A label whose value is None only has to exist. Callers with one selection share one store, and the
        first caller's transform. Unless `fields` is given, the client's own writes show in it at once.
        If the store is not `required` and listing it is forbidden, the manager starts with it empty.
        """
        labels = labels or {}
        selector = ",".join(name if value is None else f"{name}={value}" for name, value in labels.items())
        if (identity := (kind, selector, fields)) not in self._stores:
            store = self._stores[identity] = Store()
            # Events bypass the apiserver's watch cache, so their watches get no bookmarks.
            silence = math.inf if kind in (CORE_EVENT, EVENT) else self._silence_limit
            for namespace in self._namespaces if kind.namespaced else [""]:
                selection = Selection(namespace, selector, fields)
                informer = Informer(self._client, kind, selection, store, transform, silence, required)
                self._informers.append(informer)
                if not fields:
                    self._write_followers[kind].append((labels, informer))
        return self._stores[identity]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                tasks.create_task(informer.run())
            while True:
                await asyncio.sleep(RESYNC_SECONDS * random.uniform(0.9, 1.1))
                for store in self._stores.values():
                    store.resync()

    async def wait_for_sync(self, timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout):
                for informer in self._informers:
                    await informer.settled.wait()
        except TimeoutError:
            raise KubernetesError(f"the caches did not sync in {timeout:g} s: {self.unsynced()}") from None

    def unsynced(self) -> str | None:
        """What has yet to be listed, and why. None once everything has been."""
        waiting = (informer for informer in self._informers if not informer.settled.is_set())
        return "; ".join(f"{each.kind.plural}: {each.last_error or 'listing'}" for each in waiting) or None

    def stuck(self) -> str | None:
        """An unreachable apiserver does not count: the informers keep trying, and no restart would help."""
        stuck = (informer for informer in self._informers if informer.is_stuck())
        return "; ".join(f"the watch of {informer.kind.plural} is stuck" for informer in stuck) or None

    def _remember_write(self, kind: Kind, obj: Object) -> None:
        for wanted, informer in self._write_followers.get(kind, ()):
            labels = labels_of(obj)
            if all(name in labels and value in (None, labels[name]) for name, value in wanted.items()):
                informer.remember_write(obj)

"""Holds back an object's deletion until what it stands for outside the cluster is cleaned up."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from controller_runtime.client import Client
from controller_runtime.errors import NotFound
from controller_runtime.meta import Key, Kind, Object, finalizers_of, is_deleting
from controller_runtime.reconcile import Reconciler, Result
from controller_runtime.store import Store


async def add_finalizer(client: Client, kind: Kind, obj: Object, name: str) -> None:
    """Raises Conflict if `obj` is out of date, since writing its list could undo another's change."""
    if name not in finalizers_of(obj):
        await client.patch(kind, obj, {"metadata": {"finalizers": [*finalizers_of(obj), name]}}, lock=True)


async def remove_finalizer(client: Client, kind: Kind, obj: Object, name: str) -> None:
    """Raises Conflict as `add_finalizer` does. An object that is already gone is no error."""
    if name in finalizers_of(obj):
        others = [each for each in finalizers_of(obj) if each != name]
        with suppress(NotFound):
            await client.patch(kind, obj, {"metadata": {"finalizers": others}}, lock=True)


def with_finalizer(
    client: Client,
    kind: Kind,
    store: Store,
    name: str,
    *,
    reconcile: Reconciler,
    clean_up: Callable[[Object], Awaitable[None]],
) -> Reconciler:
    """`reconcile` runs only under the finalizer. On deletion `clean_up` runs instead, until it succeeds."""

    async def reconcile_key(key: Key) -> Result | None:
        if (obj := store.get(key)) is None:
            return None
        if not is_deleting(obj):
            await add_finalizer(client, kind, obj, name)
            return await reconcile(key)
        if name in finalizers_of(obj):
            await clean_up(obj)
            await remove_finalizer(client, kind, obj, name)
        return None

    return reconcile_key

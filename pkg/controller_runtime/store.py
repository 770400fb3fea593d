"""The objects that an informer has seen, with indexes, and the changes that it reports."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import structlog

from controller_runtime.meta import Key, Object, key_of

log = structlog.get_logger()

Indexer = Callable[[Object], Iterable[Hashable]]


@dataclass(frozen=True, slots=True)
class Change:
    """`old` is None for an addition. `new` is None for a deletion, whose `old` is the last state known."""

    old: Object | None
    new: Object | None
    # From the first list or a resync: nothing is known to have changed.
    routine: bool = False

    def objects(self) -> list[Object]:
        return [obj for obj in (self.old, self.new) if obj is not None]


class Store:
    """Reads return the stored objects themselves, not copies. Never change one."""

    def __init__(self) -> None:
        self._objects: dict[Key, Object] = {}
        # What this process wrote and the watch has yet to deliver.
        self._written: dict[Key, Object] = {}
        self._indexes: dict[str, tuple[Indexer, dict[Hashable, set[Key]]]] = {}
        self._handlers: list[Callable[[Change], None]] = []

    def get(self, key: Key) -> Object | None:
        """The object as last seen or, if that is newer, as this process last wrote it."""
        return self._written.get(key) or self._objects.get(key)

    def all(self) -> list[Object]:
        return list((self._objects | self._written).values())

    def by_index(self, index: str, value: Hashable) -> list[Object]:
        """An object enters an index when the watch delivers it."""
        _, entries = self._indexes[index]
        return [self._written.get(key) or self._objects[key] for key in entries.get(value, ())]

    def add_index(self, name: str, indexer: Indexer) -> None:
        entries: dict[Hashable, set[Key]] = defaultdict(set)
        self._indexes[name] = indexer, entries
        for key, obj in self._objects.items():
            for value in indexer(obj):
                entries[value].add(key)

    def subscribe(self, handler: Callable[[Change], None]) -> None:
        """`handler` hears of every object stored now, then of each change. It must not block."""
        self._handlers.append(handler)
        for obj in self._objects.values():
            _tell(handler, Change(None, obj, routine=True))

    def resync(self) -> None:
        for obj in self._objects.values():
            self._publish(Change(obj, obj, routine=True))

    def remember_write(self, obj: Object) -> None:
        known = self.get(key_of(obj))
        if known is None or version_of(known) < version_of(obj):
            self._written[key_of(obj)] = obj

    def observe(self, obj: Object, *, deleted: bool = False, routine: bool = False) -> None:
        key = key_of(obj)
        if key in self._written and version_of(self._written[key]) <= version_of(obj):
            del self._written[key]
        old = self._objects.pop(key, None)
        for indexer, entries in self._indexes.values():
            for value in set(indexer(old)) if old else ():
                entries[value].discard(key)
                if not entries[value]:
                    del entries[value]
            for value in () if deleted else indexer(obj):
                entries[value].add(key)
        if deleted:
            self._publish(Change(obj, None))
        else:
            self._objects[key] = obj
            unchanged = old is not None and version_of(old) == version_of(obj)
            self._publish(Change(old, obj, routine or unchanged))

    def replace(self, listed: dict[Key, Object], version: int, namespace: str, *, first: bool) -> None:
        """Takes a fresh list of one namespace, or of all. What it lacks was deleted while nobody watched."""
        for key, known in (self._objects | self._written).items():
            if namespace in ("", key.namespace) and version_of(known) <= version:
                self._written.pop(key, None)
                if key not in listed or listed[key]["metadata"]["uid"] != known["metadata"]["uid"]:
                    self.observe(known, deleted=True)
        for obj in listed.values():
            self.observe(obj, routine=first)

    def _publish(self, change: Change) -> None:
        for handler in self._handlers:
            _tell(handler, change)


def _tell(handler: Callable[[Change], None], change: Change) -> None:
    try:
        handler(change)
    except Exception:  # one odd object must not stop the watch for all the others
        log.exception("A change handler failed", object=str(key_of(change.objects()[0])))


def version_of(obj: Object) -> int:
    """Within one kind, resourceVersions are increasing integers; conformance requires it since 1.35."""
    return int(obj["metadata"]["resourceVersion"])

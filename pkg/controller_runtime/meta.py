"""Kinds, keys and the metadata that every object shares. Objects are plain JSON dictionaries."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

Object = dict[str, Any]


class Key(NamedTuple):
    """Names one object of a kind. The namespace of a cluster-scoped object is empty."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


@dataclass(frozen=True)
class Kind:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = f"namespaces/{namespace}" if namespace and self.namespaced else ""
        parts = ("apis" if self.group else "api", self.api_version, scope, self.plural, name, subresource)
        return "/" + "/".join(filter(None, parts))


def key_of(obj: Object) -> Key:
    return Key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def uid_of(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def labels_of(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def finalizers_of(obj: Object) -> list[str]:
    return obj["metadata"].get("finalizers") or []


def status_of(obj: Object) -> Object:
    return obj.get("status") or {}


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def controller_reference(kind: Kind, owner: Object) -> Object:
    """The entry for a child's `ownerReferences`."""
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "name": owner["metadata"]["name"],
        "uid": uid_of(owner),
        "controller": True,
        "blockOwnerDeletion": True,
    }


def controller_of(obj: Object) -> Object | None:
    """The reference to the object's controlling owner."""
    return next((ref for ref in obj["metadata"].get("ownerReferences", ()) if ref.get("controller")), None)


def is_controlled_by(obj: Object, owner_uid: str) -> bool:
    reference = controller_of(obj)
    return reference is not None and reference["uid"] == owner_uid


def format_time(seconds: float, *, micro: bool = False) -> str:
    """A Unix time as a `Time`, or with `micro` as a `MicroTime`."""
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds" if micro else "seconds")
    return text.replace("+00:00", "Z")


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def find_condition(status: Object, type_: str) -> Object | None:
    return next((found for found in status.get("conditions") or () if found["type"] == type_), None)


def condition_is_true(status: Object, type_: str) -> bool:
    found = find_condition(status, type_)
    return found is not None and found["status"] == "True"


def set_condition(status: Object, type_: str, value: bool, reason: str, message: str, now: float) -> None:
    """Gives `status` a new list of conditions. The transition time moves only when the value does."""
    old = find_condition(status, type_)
    unchanged = old is not None and old["status"] == str(value)
    new = {
        "type": type_,
        "status": str(value),
        "reason": reason,
        "message": message,
        "lastTransitionTime": old["lastTransitionTime"] if old and unchanged else format_time(now),
    }
    conditions = status.get("conditions") or []
    status["conditions"] = [new if each is old else each for each in conditions] + ([] if old else [new])


def merge_patch(old: Object, new: Object) -> Object:
    """The JSON merge patch that turns `old` into `new`. It is empty when they are equal."""
    patch: Object = dict.fromkeys(old.keys() - new.keys())
    for field, value in new.items():
        before = old.get(field)
        if value != before:
            both_maps = isinstance(value, dict) and isinstance(before, dict)
            patch[field] = merge_patch(old[field], value) if both_maps else value
    return patch


def pick(obj: Object, *fields: str) -> Object:
    """Those of `fields` that `obj` has. For transforms, which keep only what a controller reads."""
    return {field: obj[field] for field in fields if field in obj}

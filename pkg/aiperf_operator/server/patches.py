"""Strategic merge patches of a pod's spec: applying one, and finding the one between two specs."""

from typing import Any

from controller_runtime import Object

DIRECTIVE = "$patch"
# The lists that Kubernetes merges item by item, and the field that tells their items apart.
_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "schedulingGates"), "name"),
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}


class PatchError(ValueError):
    pass


def merged(base: Object, patch: Object) -> Object:
    """Changes neither. Raises PatchError."""
    result = dict(base)
    for field, value in patch.items():
        if field.startswith("$"):
            raise PatchError(f"the directive {field[:40]} is understood only as `$patch: delete` in a list")
        if value is None:
            result.pop(field, None)
        elif isinstance(value, dict):
            result[field] = merged(old if isinstance(old := base.get(field), dict) else {}, value)
        elif isinstance(value, list) and field in _MERGE_KEYS:
            result[field] = _merged_list(base.get(field) or [], value, field)
        else:
            result[field] = value
    return result


def difference(old: Object, new: Object) -> Object:
    """The patch that turns `old` into `new`."""
    patch: Object = dict.fromkeys(sorted(old.keys() - new.keys()))
    for field, value in new.items():
        if (before := old.get(field)) == value:
            continue
        if isinstance(value, dict) and isinstance(before, dict):
            patch[field] = difference(before, value)
        elif isinstance(value, list) and isinstance(before, list) and (key := _MERGE_KEYS.get(field)):
            was = {item[key]: item for item in before}
            changed = (item for item in value if item not in before)
            patch[field] = [{key: item[key]} | difference(was.get(item[key], {}), item) for item in changed]
            kept = {item[key] for item in value}
            patch[field] += [{key: name, DIRECTIVE: "delete"} for name in was if name not in kept]
        else:
            patch[field] = value
    return patch


def _merged_list(base: list[Object], patch: list[Any], field: str) -> list[Object]:
    key, result = _MERGE_KEYS[field], list(base)
    for item in patch:
        if not (isinstance(item, dict) and isinstance(item.get(key), str | int)):
            raise PatchError(f"each of {field} needs its {key}")
        if item.get(DIRECTIVE) == "delete":
            result = [each for each in result if each[key] != item[key]]
        elif any(each[key] == item[key] for each in result):
            result = [merged(each, item) if each[key] == item[key] else each for each in result]
        else:
            result.append(merged({}, item))
    return result

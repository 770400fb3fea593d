"""Takes from a plain Job, CronJob or Pod its command, and what its pod needs to run it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aiperf_operator.api.credentials import env_items
from aiperf_operator.cli.importing.settings import Settings
from aiperf_operator.validate.variables import is_credential
from controller_runtime import Object

_CARRIED_OVER = """volumes nodeSelector tolerations affinity imagePullSecrets serviceAccountName
    priorityClassName runtimeClassName hostAliases initContainers"""
_OF_THE_POD = ("containers", "restartPolicy", *_CARRIED_OVER.split())
_OF_THE_CONTAINER = (
    "name",
    "image",
    "imagePullPolicy",
    "command",
    "args",
    "env",
    "volumeMounts",
    "resources",
)


@dataclass(frozen=True)
class Container:
    words: list[str]
    variables: dict[str, str]  # one whose value only the pod knows refers to itself
    settings: Settings
    left_out: list[str]


def containers(workload: Any) -> Iterator[Container]:
    match workload:
        case {"spec": {"jobTemplate": inner}} | {"spec": {"template": inner}}:
            yield from containers(inner)
        case {"spec": {"containers": list(listed)} as pod}:
            yield from (_read(pod, each) for each in listed if isinstance(each, dict))


def _read(pod: Object, container: Object) -> Container:
    env = env_items({"podTemplate": container})
    given = {item["name"]: str(item.get("value", "")) for item in env if "valueFrom" not in item}
    literal = {name for name, value in given.items() if is_credential(name, value)}
    variables = {item["name"]: f"${{{item['name']}}}" for item in env}
    variables |= {name: value for name, value in given.items() if name not in literal}
    written = (container.get(key) for key in ("command", "args"))
    words = [
        re.sub(r"\$\((\w+)\)", lambda name: variables.get(name[1], name[0]), str(word))
        for part in written
        for word in (part if isinstance(part, list) else ())
    ]
    settings = {f"/podTemplate.{key}": pod.get(key) for key in _CARRIED_OVER.split()}
    settings |= {
        "/podTemplate.env": [item for item in env if item["name"] not in literal],
        "/podTemplate.volumeMounts": container.get("volumeMounts"),
        "/resources": container.get("resources"),
    }
    if "aiperf" in str(container.get("image")):  # any other lacks the engine
        settings |= {f"/{key}": container.get(key) for key in ("image", "imagePullPolicy")}
    left_out = [key for key in pod if key not in _OF_THE_POD]
    left_out += [key for key in container if key not in _OF_THE_CONTAINER]
    left_out += [f"the literal value of {name}" for name in sorted(literal)]
    return Container(words, variables, {path: value for path, value in settings.items() if value}, left_out)

"""From `capacity --copy-of` and `--tune` to a sweep's `spec.server`."""

import re
from collections.abc import Sequence

from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.validate.variables import typed
from controller_runtime import Object

_KINDS = {
    **dict.fromkeys(("", "deploy", "deployment"), "Deployment"),
    **dict.fromkeys(("sts", "statefulset"), "StatefulSet"),
}
_ENTRY = re.compile(r"(?P<name>[\w.-]+)=(?P<values>.+)")


def tuned_server(copy_of: str | None, tune: Sequence[str], gpu_hours: float | None) -> Object | None:
    if copy_of is None:
        if tune or gpu_hours:
            raise _invalid("settings are tried on copies of the server; add --copy-of deployment/NAME")
        return None
    kind, _, name = copy_of.rpartition("/")
    if (kind := kind.lower().removesuffix(".apps")) not in _KINDS:
        raise _invalid("--copy-of: write deployment/NAME or statefulset/NAME")
    server: Object = {"copyOf": {"kind": _KINDS[kind], "name": name}}
    if tune:
        server["tune"] = [_entry(each) for each in tune]
    if gpu_hours:
        server["budget"] = {"gpuHours": gpu_hours}
    return server


def _entry(text: str) -> Object:
    if (found := _ENTRY.fullmatch(text.strip())) is None:
        raise _invalid("--tune: write it like max-num-seqs=32,64,128, SOME_VARIABLE=0,1 or image=a:1,a:2")
    name, values = found["name"], [each.strip() for each in found["values"].split(",")]
    if name == "image":
        return {"image": "$value", "values": values}
    if name.isupper() and not name.startswith("-"):
        return {"env": name, "values": values}
    return {"arg": name if name.startswith("-") else f"--{name}", "values": [typed(each) for each in values]}


def _invalid(message: str) -> CommandError:
    return CommandError(message, ExitCode.INVALID)

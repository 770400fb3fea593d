"""Finds a swept variable that no template reads, which would make every variation the same run."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from aiperf_operator.api.errors import Problem
from aiperf_operator.api.sweep_block import Sweep
from aiperf_operator.api.tree import leaves

_TAG = re.compile(r"\{[{%](.*?)(?:[}%]\}|$)", re.DOTALL)


def unused_variables(spec: dict[str, Any], sweep: Sweep) -> Iterator[Problem]:
    swept: dict[str, list[Any]] = {}  # each variable's values, which may be templates themselves
    readers = [value for key, value in spec.items() if key not in ("variables", "sweep", "thresholds")]
    paths = [*getattr(sweep, "dimensions", ()), *getattr(sweep, "search_space", ())]
    parameters: dict[str, Any] = dict.fromkeys(each.path for each in paths) | getattr(sweep, "parameters", {})
    for path, values in parameters.items():
        if path.startswith("variables."):
            swept.setdefault(path.split(".")[1], []).append(values)
        else:
            readers.append(values)
    for scenario in (*getattr(sweep, "runs", ()), *getattr(sweep, "scenarios", ())):
        readers.append(scenario.benchmark)
        for name, value in scenario.variables.items():
            swept.setdefault(name, []).append(value)
    if not swept:
        return
    read: set[str] = set()
    declared = spec.get("variables") or {}
    while found := _words_in_tags(readers) - read:  # a variable counts only if it is read in its turn
        read |= found
        readers = [[declared.get(name), swept.get(name)] for name in found]
    for name in sorted(swept.keys() - read) if "variables" not in read else ():
        near = difflib.get_close_matches(name, read, 1)
        fix = f'Write "{{{{ {name} }}}}" where its value belongs, or sweep that field itself.'
        cause = f"no template uses the variable {name}, so sweeping it changes nothing"
        yield Problem("spec.sweep", cause, f"Did you mean variables.{near[0]}?" if near else fix)


def _words_in_tags(value: Any) -> set[str]:
    tags = (tag for leaf in leaves(value) if isinstance(leaf, str) for tag in _TAG.findall(leaf))
    return {word for tag in tags for word in re.findall(r"\w+", re.sub(r"\bvariables\.", "", tag))}

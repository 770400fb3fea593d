"""Finds benchmark commands, in words, a script or a Job, and makes an AIPerf config of each."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.cli.importing import aiperf, genai_perf, guidellm, vllm
from aiperf_operator.cli.importing.arguments import Arguments, invalid
from aiperf_operator.cli.importing.job import Container, containers
from aiperf_operator.cli.importing.script import Shell
from aiperf_operator.cli.importing.settings import Settings, Swept, as_config
from aiperf_operator.cli.manifest import read
from aiperf_operator.sweep.paths import PathError
from aiperf_operator.sweep.scenario import merge_scenario
from aiperf_operator.validate.config import spelled_out
from aiperf_operator.validate.manifests import Document, is_config

TOOLS = "aiperf profile, vllm bench serve, genai-perf profile or guidellm"
_STARTS = (
    ("aiperf", "profile"),
    ("genai-perf", "profile"),
    ("vllm", "bench", "serve"),
    ("benchmark_serving.py",),
    ("guidellm", "benchmark", "run"),
    ("guidellm", "benchmark"),
    ("guidellm", "run"),
)
_MOST_TRIALS = 10


@dataclass(frozen=True)
class Imported:
    tool: str
    settings: Settings
    notes: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)  # what may change the load, and has no equal
    base: Document | None = None  # the config that --config names

    def config(self) -> Document:
        given = as_config(self.settings)
        if self.base is None:
            return Document(self.tool, 0, given)
        base = spelled_out(self.base.data)
        if changes := given.pop("benchmark", None):
            long_form = {"benchmark": normalize_benchmark(base["benchmark"]), "variables": {}}
            try:
                base["benchmark"] = merge_scenario(long_form, changes, {})["benchmark"]
            except PathError as error:
                raise invalid(f"the flags do not fit {self.base.source}: {error.cause}") from None
        for key, value in given.items():
            mergeable = isinstance(value, dict) and isinstance(base.get(key), dict)
            base[key] = base[key] | value if mergeable else value
        return Document(self.base.source, 0, base)


def from_words(words: list[str], variables: Collection[str] = ()) -> Imported | None:
    """None if they are no benchmark command. What stands before the tool, such as `uv run`, is skipped."""
    programs = [PurePath(word).name for word in words]
    if programs[:1] in (["echo"], ["printf"]):
        return None
    for at in range(len(words)):
        for start in _STARTS:
            if tuple(programs[at : at + len(start)]) == start:
                return _translate(start[0], Arguments(words[at + len(start) :]), variables)
    return None


def _translate(tool: str, arguments: Arguments, variables: Collection[str]) -> Imported:
    base = None
    if tool == "aiperf":
        if (file := arguments.text("--config -f")) and not is_config((base := read(file)).data):
            raise invalid(f"--config: {file} is not an AIPerf config")
        settings = aiperf.translate(arguments, over_a_config=base is not None)
    elif tool == "genai-perf":
        settings = genai_perf.translate(arguments)
    elif tool == "guidellm":
        settings = guidellm.translate(arguments)
    else:
        tool, settings = "vllm-bench", vllm.translate(arguments, variables)
    arguments.lose_the_rest()
    return Imported(tool, settings, arguments.notes, arguments.lost, base)


def from_script(script: str, environment: Mapping[str, str], given: Collection[str] = ()) -> list[Imported]:
    shell, found = Shell(environment), []
    for words in shell.commands(script):
        if imported := from_words(words, {*given, *shell.variables}):
            doubts = [f"a branch of the script may change {name}" for name in sorted(shell.guessed)]
            found.append(replace(imported, notes=imported.notes + doubts))
        elif inner := _inner_script(words):
            found += from_script(inner, environment, given)
        shell.guessed.clear()
    return _as_sweep(found)


def _inner_script(words: list[str]) -> str | None:
    """What `sh -c` is given."""
    is_shell = any(re.fullmatch("(ba|da|z)?sh", PurePath(word).name) for word in words)
    flags = (at for at, word in enumerate(words[:-1]) if is_shell and re.fullmatch("-[a-z]*c[a-z]*", word))
    return next((words[at + 1] for at in flags), None)


def from_workload(workload: Any) -> Iterator[Imported]:
    for container in containers(workload):
        notes = [f"left out of the pod: {', '.join(container.left_out)}"] if container.left_out else []
        for imported in _from_container(container):
            yield replace(
                imported, settings=imported.settings | container.settings, notes=imported.notes + notes
            )


def _from_container(container: Container) -> list[Imported]:
    words, variables = container.words, container.variables
    # The image's entry point may be the engine itself, or a shell.
    if imported := from_words(["aiperf", *words] if words[:1] == ["profile"] else words, variables):
        return [imported]
    return from_script(_inner_script(words) or "\n".join(words[:1]), variables, variables)


def from_script_file(path: Path, content: bytes) -> list[Imported]:
    try:
        script = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise invalid(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return from_script("\n".join(script.splitlines()), os.environ)


def _as_sweep(found: list[Imported]) -> list[Imported]:
    """Commands that differ only in numbers, as those of a loop do, are one sweep."""
    if len(found) < 2 or any(each.settings.keys() != found[0].settings.keys() or each.base for each in found):
        return found
    paths = list(found[0].settings)
    rows = [[each.settings[path] for path in paths] for each in found]
    distinct = [row for at, row in enumerate(rows) if row not in rows[:at]]
    varied = {
        path: Swept(column)
        for path, column in zip(paths, zip(*distinct, strict=True), strict=True)
        if any(value != column[0] for value in column)
    }
    trials, *uneven = {rows.count(row) for row in distinct}
    is_plain = all(
        not path.startswith("/") and all(isinstance(value, int | float) for value in values)
        for path, values in varied.items()
    )
    is_swept = any(isinstance(value, Swept) for value in rows[0]) or "/multiRun.numRuns" in paths
    if uneven or trials > _MOST_TRIALS or is_swept or not is_plain:
        return found
    settings = found[0].settings | varied | ({"/sweep.type": "zip"} if varied else {})
    if trials > 1:
        settings |= {"/multiRun.numRuns": trials, "/multiRun.disableWarmupAfterFirst": False}
    return [replace(found[0], settings=settings)]

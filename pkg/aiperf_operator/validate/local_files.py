"""Finds the files on the user's machine that a spec names, and checks the rows of those that are datasets."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path, PurePosixPath
from typing import Any

from aiperf_operator.api.base import is_pending
from aiperf_operator.api.errors import Problem, join_path
from aiperf_operator.api.normalize import PATH, normalize_benchmark, path_as_written
from aiperf_operator.validate.manifests import Document
from aiperf_operator.workload.pod import SCRATCH_FOLDER
from aiperf_runner.dataset.convert import Use, open_dataset
from aiperf_runner.dataset.files import visible_files
from aiperf_runner.dataset.rows import BadDataset
from aiperf_runner.plan import MAX_INPUT_BYTES


class Role(Enum):
    DATASET = auto()
    TOKENIZER = auto()
    OTHER = auto()


# By the end of a field's dotted path, without underscores. A sweep's parameters end the same way.
_FIELDS = {
    Role.DATASET: r"\bdatasets?(\.[^.]+)?\.path",
    Role.TOKENIZER: r"\btokenizer\.name",
    Role.OTHER: r"\b(systempromptfile|rateseries|rateseries\.path|metricsfile|images\.source)",
}
_ONE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_OF_A_TOKENIZER = (".json", ".txt", ".model", ".tiktoken", ".jinja", ".py", ".bpe", ".spm", ".vocab")


@dataclass(frozen=True)
class LocalFile:
    """A field of the spec, `holder[key]`, and the file or folder that it names."""

    field: str
    holder: Any
    key: str | int
    role: Role
    path: Path | None  # None if it is not there, and cannot be in the pod either

    @property
    def written(self) -> str:
        return str(self.holder[self.key])

    def members(self) -> list[Path]:
        """Of a model's folder, only the tokenizer is wanted."""
        assert self.path is not None
        files = visible_files(self.path) if self.path.is_dir() else [self.path]
        if self.role is Role.TOKENIZER and self.path.is_dir():
            return [each for each in files if each.parent == self.path and each.suffix in _OF_A_TOKENIZER]
        return files


def local_files(document: Document) -> list[LocalFile]:
    """Of a valid resource."""
    spec = document.data["spec"]
    # The engine goes by the working directory. A resource's other files are beside it.
    folders = [Path(document.source).parent, Path()][:: -1 if document.written else 1]
    template = spec.get("podTemplate") or {}
    mounts = [str(mount.get("mountPath")) for mount in template.get("volumeMounts") or ()]
    found = []
    for field, holder, key, role in _named(spec):
        written = holder[key]
        in_pod = PurePosixPath(SCRATCH_FOLDER, written)
        if "://" in written or any(map(in_pod.is_relative_to, mounts)):
            continue
        candidates = (folder / os.path.expanduser(written) for folder in folders)
        path = next(filter(os.path.exists, candidates), None)
        is_a_name = written in ("noise", "assets") or (role is Role.TOKENIZER and written[:1] not in ".~")
        may_be_in_pod = written.startswith(("/", "$", "{")) or template.get("initContainers") or is_a_name
        if (path and written not in ("noise", "assets", "builtin")) or not (path or may_be_in_pod):
            found.append(LocalFile(field, holder, key, role, path))
    return found


def _named(spec: dict[str, Any]) -> Iterator[tuple[str, Any, str | int, Role]]:
    texts = [text for part in ("benchmark", "sweep", "variables") for text in _texts(spec, part, "spec", "")]
    for role, pattern in _FIELDS.items():
        direct = [each for each in texts if re.search(f"{pattern}$", each[0].replace("_", "").lower())]
        variables = [
            name[1] for _, _, holder, key in direct if (name := _ONE_VARIABLE.fullmatch(holder[key]))
        ]
        indirect = [each for each in texts if each[0].endswith(tuple(f"variables.{v}" for v in variables))]
        yield from ((field, holder, key, role) for _, field, holder, key in direct + indirect)


def _texts(holder: Any, key: Any, field: str, dotted: str) -> Iterator[tuple[str, str, Any, Any]]:
    """Each string at or under `holder[key]`, with its path without and with list positions."""
    value = holder.get(key) if isinstance(holder, dict) else holder[key]
    field, dotted = join_path(field, key), dotted if isinstance(key, int) else f"{dotted}.{key}"
    if isinstance(value, str) and value:
        yield dotted, field, holder, key
    elif isinstance(value, dict | list) and key not in ("records", "extra", "headers"):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _texts(value, inner, field, dotted)


def missing(files: list[LocalFile]) -> Iterator[Problem]:
    for file in files:
        if file.path is None and is_pending(file.written):
            fix = 'Put the whole path in a variable, and write only "{{ name }}" here.'
            yield Problem(file.field, "a path that a template puts together is not uploaded", fix)
        elif file.path is None:
            fix = "Correct it, or give a file in the pod by its absolute path."
            yield Problem(file.field, f"there is no {file.written[:200]}, here or beside the manifest", fix)


def faults(document: Document, files: list[LocalFile]) -> Iterator[Problem]:
    written = document.data["spec"]["benchmark"]
    benchmark = normalize_benchmark(written)
    sources: dict[str, tuple[str, Path | list[Any]]] = {}
    for file in files:
        if file.path and sum(each.stat().st_size for each in file.members()) > MAX_INPUT_BYTES:
            cause = f"{file.written} is larger than the {MAX_INPUT_BYTES >> 30} GiB that can be uploaded"
            yield Problem(file.field, cause, "Mount it from a volume, with podTemplate.volumes.")
        elif file.path and not file.members():
            yield Problem(file.field, f"the folder {file.written} holds none of the files that are needed")
        elif file.path and file.role is Role.DATASET:
            sources[f"{file.written}: "] = file.field, file.path
    match benchmark:
        case {"datasets": [{"records": list(records)}]} if not is_pending(str(records)):
            sources[""] = path_as_written(f"{PATH}.datasets[0].records", written), records
    for name, (field, source) in sources.items():
        try:
            if "datasets" in benchmark and "phases" in benchmark:  # else each scenario has its own
                open_dataset(source, Use.of(benchmark))
        except BadDataset as error:
            yield Problem(field, f"{name}{error}")

"""Reads files, folders or standard input into documents that know their line numbers."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic.alias_generators import to_camel

from aiperf_operator.api.errors import join_path
from aiperf_operator.validate.scalars import as_key, read_as_engine, read_plain

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_DOCUMENT_BYTES = 3 * 1024 * 1024  # the apiserver's limit on a request
MAX_NESTING = 100

_SUFFIXES = (".yaml", ".yml", ".json")
_PLAIN_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))
_STRING_TAGS = (None, "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:timestamp")
_USUAL_CULPRITS = {
    b"```": "remove the Markdown fence",
    "\N{NO-BREAK SPACE}".encode(): "replace the no-break space on or above this line with a plain one",
    b"\t": "indent with spaces, not tabs",
}
_INDEX = re.compile(r"\[(\d+)\]")

Lines = dict[int, dict[Any, int]]  # by a container's id(), the line of each key or index


class ManifestError(Exception):
    """A file that cannot be read. The message quotes none of its values."""

    def __init__(self, source: str, line: int, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")
        self.source, self.line, self.cause = source, line, cause


@dataclass(frozen=True, slots=True)
class Document:
    """One resource. Aliases in `data` share their objects, so copy before changing it."""

    source: str
    line: int
    data: Any
    lines: Lines = field(default_factory=dict, repr=False)
    warnings: list[tuple[int, str]] = field(default_factory=list)
    # Of a resource that was made from an AIPerf config: that config, and what a Secret must hold for it.
    written: "Document | None" = None
    credentials: dict[str, str] = field(default_factory=dict, repr=False)

    def line_of(self, path: str) -> int:
        """The line of a path such as `spec.benchmark.phases[0]`, or of its nearest parent that is there."""
        if self.written:
            return self.written.line_of_spec(path)
        node, line, rest = self.data, self.line, f".{path}"
        while step := _first_step(node, rest):
            key, length = step
            node, line, rest = node[key], self.lines.get(id(node), {}).get(key, line), rest[length:]
        return line

    def line_of_spec(self, path: str) -> int:
        """Of a config, given a path in the resource that it becomes."""
        inside = path.removeprefix("spec.")
        if "benchmark" not in self.data:
            inside = inside.removeprefix("benchmark.")
        short = re.sub(r"\burls(\[0\])?", "url", inside).replace("profiling", "phases")
        return max(self.line_of(inside), self.line_of(short))


def is_config(data: Any) -> bool:
    """Whether it is a file for `aiperf profile --config`. An older one has no `benchmark` around it all."""
    if not isinstance(data, dict) or "kind" in data:
        return False
    is_flat = "endpoint" in data and data.keys() & {"phases", "profiling"}
    return "benchmark" in data or bool(is_flat)


def _first_step(node: Any, path: str) -> tuple[str | int, int] | None:
    if isinstance(node, list):
        match = _INDEX.match(path)
        return (int(match[1]), match.end()) if match and int(match[1]) < len(node) else None
    if isinstance(node, dict):
        for end in reversed(
            [match.start() for match in re.finditer(r"[.\[]|$", path)][1:]
        ):  # keys may hold dots
            wanted = path[1:end]
            if wanted in node:
                return wanted, end
        wanted = re.split(r"[.\[]", path[1:])[0]
        return next(((key, len(wanted) + 1) for key in node if to_camel(key) == wanted), None)
    return None


def find_sources(arguments: Iterable[str]) -> Iterator[str]:
    """Each argument, with a folder replaced by the YAML and JSON files under it that are not hidden."""
    for argument in arguments:
        if argument == "-" or not Path(argument).is_dir():
            yield argument
            continue
        for path in sorted(Path(argument).rglob("*")):
            hidden = any(part.startswith(".") for part in path.relative_to(argument).parts)
            if path.suffix.lower() in _SUFFIXES and not hidden and path.is_file():
                yield str(path)


def read_manifests(arguments: Iterable[str]) -> Iterator[Document]:
    """The documents of files, folders and `-` (standard input). Raises ManifestError."""
    for source in find_sources(arguments):
        yield from read_source(source)


def read_source(source: str) -> Iterator[Document]:
    return parse_documents(read_bytes(source), "<stdin>" if source == "-" else source)


def read_bytes(source: str) -> bytes:
    """At most one byte more than a manifest may have."""
    if source == "-":
        return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    try:
        with open(source, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ManifestError(source, 0, f"cannot be read: {error.strerror}") from None


def parse_documents(content: bytes, source: str) -> Iterator[Document]:
    if len(content) > MAX_FILE_BYTES:
        raise ManifestError(source, 0, f"is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    try:
        for document in _Reader(content, source).documents():
            yield from _items(document)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        nearby = b"".join(content.splitlines()[max(line - 2, 0) : line])
        hint = next((f"; {fix}" for culprit, fix in _USUAL_CULPRITS.items() if culprit in nearby), "")
        raise ManifestError(source, line, f"is not valid YAML: {error.problem}{began}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ManifestError(
            source, line, f"is not plain UTF-8 text ({error.reason}); save it as UTF-8"
        ) from None


def _items(document: Document) -> Iterator[Document]:
    """Unpacks a List, as `kubectl get -o yaml` prints one."""
    match document.data:
        case {"kind": str(kind), "items": list(items)} if kind.endswith("List"):
            for index, item in enumerate(items):
                yield Document(document.source, document.lines[id(items)][index], item, document.lines)
        case None:
            pass
        case _:
            yield document


class _Reader:
    """Builds values from the parser's events, so that limits apply before anything has been expanded."""

    def __init__(self, content: bytes, source: str) -> None:
        self._events = yaml.parse(content, Loader=yaml.CSafeLoader)
        self._source = source
        self._size = 0  # roughly the bytes of JSON so far, with aliases expanded

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
                self._lines: Lines = {}
                self._warnings: list[tuple[int, str]] = []
                self._limit = min(self._size + MAX_DOCUMENT_BYTES, 2 * MAX_FILE_BYTES)
                self._deepest = 0
                first = next(self._events)
                self._has_doubts = False
                data = self._value(first, 0)
                if self._has_doubts:
                    data = self._settle(data, is_config(data))
                yield Document(self._source, _line(first), data, self._lines, self._warnings)

    def _settle(self, node: Any, for_engine: bool) -> Any:
        """Whether kubectl's or the engine's reading applies is known only once the document has ended."""
        if isinstance(node, yaml.ScalarEvent):
            try:
                return read_as_engine(node.value) if for_engine else read_plain(node.value)
            except ValueError as error:
                raise self._refuse(node, str(error)) from None
        if isinstance(node, dict | list):
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                node[key] = self._settle(child, for_engine)
        return node

    def _refuse(self, event: Any, cause: str) -> ManifestError:
        return ManifestError(self._source, _line(event), cause)

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > self._limit:
            limit = f"{MAX_DOCUMENT_BYTES >> 20} MiB a document, {MAX_FILE_BYTES >> 19} MiB a file"
            raise self._refuse(event, f"is too large once any aliases are expanded (the limit is {limit})")
        if depth > MAX_NESTING:
            raise self._refuse(event, f"is nested more than {MAX_NESTING} levels deep")

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refuse(
                    event, "an alias (*) has no finished anchor (&) before it in this document"
                )
            value, size, height = self._anchors[event.anchor]
            self._grow(event, size, depth + height)
            return value
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._grow(event, 2 + len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        else:
            value = self._mapping(depth) if isinstance(event, yaml.MappingStartEvent) else self._list(depth)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        if event.tag in _PLAIN_TAGS or (event.tag is None and not event.style):
            with suppress(ValueError):
                if (value := read_plain(event.value)) == read_as_engine(event.value):
                    return value
            self._has_doubts = True
            return event
        if event.tag not in _STRING_TAGS:
            raise self._refuse(event, "a value starts with a YAML tag (!); remove it, or quote the value")
        return event.value

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        lines = self._lines[id(items)] = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            lines[len(items)] = _line(event)
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines = self._lines[id(mapping)] = {}
        written: dict[str, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, depth)
            value = self._value(next(self._events), depth + 1)
            if key == "<<" and not getattr(event, "style", None):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise self._refuse(event, "<< takes a mapping or a list of mappings")
                    if written.keys() & merged.keys():
                        message = "kubectl lets << override the keys above it; put << first to keep them"
                        self._warnings.append((_line(event), message))
                    mapping |= merged
                    lines |= self._lines[id(merged)]
                continue
            if key in written:
                cause = f"duplicate key {join_path('', key)!r}, first given on line {written[key]}; keep one"
                raise self._refuse(event, cause)
            mapping[key] = value
            lines[key] = written[key] = _line(event)
        return mapping

    def _key(self, event: Any, depth: int) -> str:
        key = self._settle(self._value(event, depth + 1), for_engine=False)
        if isinstance(key, dict | list):
            raise self._refuse(event, 'a key must be plain text; put a template in quotes, as "{{ name }}"')
        if key is None:
            raise self._refuse(event, "a key is empty or null; put it in quotes")
        if isinstance(key, bool) and (spelling := getattr(event, "value", as_key(key))) != as_key(key):
            self._warnings.append(
                (_line(event), f"kubectl reads the key {spelling} as {as_key(key)}; quote it")
            )
            return str(spelling)
        return as_key(key)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1

"""Warnings about a spec that is accepted."""

import difflib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.credentials import ENV_REFERENCE
from aiperf_operator.api.engine_keys import FIELDS, ROOT
from aiperf_operator.api.errors import Note, join_path
from aiperf_operator.api.normalize import PATH, path_as_written

_MOST_OF_A_KIND = 10
_SECTIONS = ("endpoint", "dataset", "prompts", "phase", "tokenizer", "artifacts", "runtime")
# Shorthand that the engine itself expands.
_ALSO_TAKEN = {"serverMetrics": ("url",), "gpuTelemetry": ("url",), "peak": FIELDS["distribution"]}


def benchmark_notes(
    benchmark: Benchmark, canonical: dict[str, Any], written: dict[str, Any]
) -> Iterator[Note]:
    endpoint = benchmark.endpoint
    if endpoint.streaming is True and not endpoint.supports.streaming:
        message = (
            f"{PATH}.endpoint.streaming: type {endpoint.type} does not stream, so the engine turns it off"
        )
        yield Note("StreamingUnsupported", message)
    unknown = _unknown_keys(canonical, ROOT, PATH)
    for path, key, shape in itertools.islice(unknown, _MOST_OF_A_KIND):
        where = join_path(path_as_written(path, written), key)
        message = f"{where}: AIPerf 0.13 has no such key here; it is passed on{_hint(key[:63], shape)}"
        yield Note("UnknownKey", message)


def _unknown_keys(node: Any, shape: str, path: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _unknown_keys(item, shape, f"{path}[{index}]")
    elif isinstance(node, dict) and shape in FIELDS:
        for key, child in node.items():
            if key in FIELDS[shape]:
                yield from _unknown_keys(child, FIELDS[shape][key], f"{path}.{key}")
            elif not key.startswith("_") and key not in _ALSO_TAKEN.get(shape, ()):
                yield path, key, shape


@functools.lru_cache(maxsize=256)
def _hint(key: str, shape: str) -> str:
    if homes := [name for name in _SECTIONS if key in FIELDS[name]]:
        return f" (it belongs in {' or '.join(homes)})"
    return "".join(
        f" (did you mean {near}?)" for near in difflib.get_close_matches(key, FIELDS[shape], 1, 0.8)
    )


def environment_notes(config: str, env: list[dict[str, Any]]) -> Iterator[Note]:
    needed = {match[1] for match in ENV_REFERENCE.finditer(config) if match[2] is None}
    for name in sorted(needed - {item["name"] for item in env})[:_MOST_OF_A_KIND]:
        message = f"spec.podTemplate.env: does not set {name[:63]}; the run fails unless the image sets it"
        yield Note("UnsetVariable", message)

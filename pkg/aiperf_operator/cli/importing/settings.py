"""A config as translators build it: values by their dotted paths."""

from typing import Any

from aiperf_operator.api.templates.syntax import is_jinja

Settings = dict[str, Any]  # a path that starts with a slash is in the spec, and any other in its benchmark

_SECTION_ORDER = ("model", "models", "endpoint", "tokenizer", "dataset", "warmup", "profiling")


class Swept(tuple[Any, ...]):
    """The values of a setting that a sweep varies."""


def literal(value: Any) -> Any:
    """On a command line braces are only text. In a config they would start a template."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return f"{{% raw %}}{value}{{% endraw %}}" if isinstance(value, str) and is_jinja(value) else value


def as_config(settings: Settings) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for path in sorted(settings, key=_rank):
        value = settings[path]
        if isinstance(value, Swept):
            sweep = config.setdefault("sweep", {})
            sweep.setdefault("type", "grid")
            sweep.setdefault("parameters", {})[path] = list(value)
            value = value[0]
        *parents, key = (path[1:] if path.startswith("/") else f"benchmark.{path}").split(".")
        node = config
        for parent in parents:
            if not isinstance(node.get(parent), dict):  # `resetKvCache: true` gives way to its details
                node[parent] = {}
            node = node[parent]
        if not isinstance(node.get(key), dict):
            node[key] = value
    return config


def _rank(path: str) -> tuple[int, bool]:
    section, _, rest = path.partition(".")
    known = section in _SECTION_ORDER
    return _SECTION_ORDER.index(section) if known else len(_SECTION_ORDER), rest not in ("type", "urls")

"""Asks the server's own API which engine it is, and which version."""

import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple


class _Engine(NamedTuple):
    name: str
    owner: str  # of the models that it lists
    routes: tuple[str, ...]
    field: str = "version"


_ENGINES = (
    _Engine("vllm", "vllm", ("/version",)),
    _Engine("tensorrt-llm", "tensorrt_llm", ("/version",)),
    _Engine("sglang", "sglang", ("/server_info", "/get_server_info")),
    _Engine("llama.cpp", "llamacpp", ("/props",), "build_info"),
    _Engine("ollama", "library", ("/api/version",)),
)
# For a list that names no engine. Only /version is common to several.
_BY_ROUTE_ALONE = (_Engine("", "", ("/version",)), *_ENGINES[2:])
_VERSION = re.compile(r"[\w.+-]{1,64}", re.ASCII)


class Identity:
    """Asked on a thread while the engine starts, and never waited for."""

    def __init__(self) -> None:
        self.engine = self.version = ""

    def ask_in_background(self, read: Callable[[str], Any]) -> None:
        threading.Thread(target=self.ask, args=(read,), daemon=True).start()

    def ask(self, read: Callable[[str], Any]) -> None:
        """`read` returns a route's JSON, or None. Nothing else of a reply is kept: SGLang's holds its key."""
        match read("/v1/models"):
            case {"data": [{"owned_by": owner}, *_]}:
                named = [engine for engine in _ENGINES if engine.owner == owner]
            case _:
                named = []
        self.engine = named[0].name if named else ""
        for engine in named or _BY_ROUTE_ALONE:
            for reply in map(read, engine.routes):
                version = reply.get(engine.field) if isinstance(reply, dict) else None
                if isinstance(version, str) and _VERSION.fullmatch(version):
                    self.engine, self.version = engine.name, version
                    return

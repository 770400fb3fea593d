"""The server that a run measured, and its settings by name."""

import re
from collections.abc import Iterable
from enum import StrEnum

from aiperf_operator.api.server import ServerStatus as Server
from aiperf_runner.measure.figures import Json

__all__ = ["Engine", "Server", "engine_named_in", "flags_of", "is_flag", "server_from_json", "with_notes"]

_FLAG = re.compile(r"--?[A-Za-z][\w.-]{0,127}+(=|$)")


class Engine(StrEnum):
    VLLM = "vllm"
    SGLANG = "sglang"
    TENSORRT_LLM = "tensorrt-llm"
    LLAMA_CPP = "llama.cpp"
    OLLAMA = "ollama"


_ENGINE_MARKS = {
    Engine.SGLANG: re.compile("sglang"),
    Engine.TENSORRT_LLM: re.compile("trtllm|tensorrt.?llm"),
    Engine.OLLAMA: re.compile("ollama"),
    Engine.LLAMA_CPP: re.compile("llama[._-]?(cpp|server)"),
    Engine.VLLM: re.compile("vllm"),
}


def engine_named_in(texts: Iterable[str]) -> Engine | None:
    """By the first of `texts`, such as programs and images, that names one."""
    found = (engine for text in texts for engine, mark in _ENGINE_MARKS.items() if mark.search(text.lower()))
    return next(found, None)


def server_from_json(data: Json | None) -> Server | None:
    """From a status or a stored run. Pods come and go, and are no part of what was measured."""
    return Server.model_validate({**data, "pods": None}) if data else None


def with_notes(server: Server | None, *notes: str) -> Server:
    server = server or Server()
    return server.model_copy(update={"notes": list(dict.fromkeys([*(server.notes or ()), *notes]))})


def is_flag(word: str) -> bool:
    return _FLAG.match(word) is not None


def flags_of(server: Server) -> dict[str, str]:
    """Each flag's values, with `--a_b=1` spelt as `--a-b 1`. The words before the first flag are under ""."""
    values: dict[str, list[str]] = {"": []}
    flag = ""
    for word in (*(server.command or ()), *(server.args or ())):
        if is_flag(word):
            name, equals, value = word.partition("=")
            flag = name.replace("_", "-")
            values.setdefault(flag, []).extend([value] if equals else [])
        else:
            values[flag].append(word)
    return {flag: " ".join(words) for flag, words in values.items()}

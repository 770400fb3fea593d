"""How a container starts its server, fit to show: the command, the args and the engine's variables."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import dropwhile

from aiperf_operator.api.credentials import REDACTED
from aiperf_operator.model.server import engine_named_in, is_flag
from aiperf_operator.server.secrets import Redactor, is_secret
from controller_runtime import Object

MAX_READ = 64 * 1024  # characters of a container's command line and variables
MAX_SHOWN = 8 * 1024
MAX_WORD = 1024
MAX_WORDS = 500

_SHELL = re.compile(r"(.*/)?(ba|da|a|z|k)?sh")
_RUNS_A_LINE = re.compile(r"-[a-z]*c[a-z]*")
_PYTHON = re.compile(r"(.*/)?python[\d.]*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_REFERENCE = re.compile(r"\$(?:\((\w+)\)|\{(\w+)\}|(\w+))")
_SUBSTITUTION = re.compile(r"\$\((?!\w+\))[^()]*+\)|`[^`]*+`")
_COMMENT = re.compile(r"^[ \t]*+#.*$", re.MULTILINE)
_SEPARATORS = ";&|()<>\n"
_SETS_UP = frozenset({"apt", "apt-get", "cd", "curl", "echo", "git", "pip", "pip3", "printf", "tee", "wget"})
# No other variable is shown, since nothing says what it holds.
_ENGINE_VARIABLE = re.compile(
    "(VLLM|SGLANG|SGL|TRTLLM|TLLM|LLAMA|GGML|OLLAMA|NIM|DYN|LMCACHE|NCCL|CUDA|PYTORCH|TORCH|OMP)_"
)


@dataclass(frozen=True)
class CommandLine:
    command: list[str] = field(default_factory=list)
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    note: str = ""


def command_line(container: Object) -> CommandLine:
    command, args = container.get("command") or [], container.get("args") or []
    # Only what the pod spells out: no Secret or ConfigMap is read.
    env = {each["name"]: each["value"] for each in container.get("env") or () if each.get("value")}
    if sum(map(len, [*command, *args, *env, *env.values()])) > MAX_READ:
        return CommandLine(
            note=f"the server's args and variables are over {MAX_READ >> 10} KiB, and not kept"
        )
    if (at := script_index(words := [*command, *args])) is not None:
        try:
            command, args = words[:at], _server_words(words[at], env) + words[at + 2 :]
        except ValueError:
            return CommandLine(note="the shell line that starts the server cannot be read, and is not kept")
    elif is_inline_python(words):
        command, args = words[:2], [REDACTED, *words[3:]]

    too_long = CommandLine(note="the server's settings are too many or too long, and not kept")
    if len(command) + len(args) > MAX_WORDS:
        return too_long
    redactor = Redactor()
    public = {name: redactor.setting(name, value) for name, value in env.items()}
    # Values are put in before the words are judged, so that `--api-key $(X)` shows X to be a secret.
    known = {name: value for name, value in env.items() if not is_secret(name, value)}
    words = list(redactor.words(_expanded(word, known) for word in (*command, *args)))
    shown = {name: value for name, value in public.items() if _ENGINE_VARIABLE.match(name)}
    if len(shown) > MAX_WORDS or sum(map(len, [*words, *shown, *shown.values()])) > MAX_SHOWN:
        return too_long
    words = [redactor.sweep(word) for word in words]
    shown = {name: redactor.sweep(value) for name, value in shown.items()}
    return CommandLine(words[: len(command)], words[len(command) :], shown)


def is_inline_python(words: list[str]) -> bool:
    return len(words) > 2 and _PYTHON.fullmatch(words[0]) is not None and words[1] == "-c"


def script_index(words: list[str]) -> int | None:
    """Of the line in `sh -c LINE`. With no shell named, the image's entry point may be one."""
    if words and len(words[0].split()) > 1:
        return 0
    for index, word in enumerate(words[:-1]):
        if _RUNS_A_LINE.fullmatch(word):
            in_shell = any(map(_SHELL.fullmatch, words[:index]))
            if in_shell or (index == 0 and len(words[1].split()) > 1):
                return index + 1
    return None


def _server_words(script: str, env: dict[str, str]) -> list[str]:
    """The one statement that starts the server, since any other could do anything with a credential.

    The script's assignments are added to `env`.
    """
    candidates = []
    for words in _statements(script):
        while words and _is_preamble(words[0]):
            if assigned := _ASSIGNMENT.fullmatch(words.pop(0)):
                env[assigned[1]] = assigned[2]
        candidates.append(words)
    # The last of equals: a server is started after whatever it needs.
    return max(filter(rank_as_server, reversed(candidates)), key=rank_as_server, default=[])


def rank_as_server(statement: list[str]) -> int:
    """How much it looks like the start of a server. 0 if it cannot be one."""
    words = list(dropwhile(_is_preamble, statement))
    if not words or words[0] in _SETS_UP or not (any(map(is_flag, words)) or _names_an_engine(words)):
        return 0
    return 1 + 2 * _names_an_engine(words) + (len(words) > 2)


def _is_preamble(word: str) -> bool:
    return word in ("export", "exec", "env") or _ASSIGNMENT.fullmatch(word) is not None


def _names_an_engine(words: list[str]) -> bool:
    return engine_named_in(words[:3]) is not None


def _statements(script: str) -> Iterator[list[str]]:
    script = _SUBSTITUTION.sub("$_", _COMMENT.sub("", script).replace("\\\n", " "))
    script = re.sub(r"\$\((\w+)\)", r"${\1}", script)  # Kubernetes' own references
    script = re.sub(r"(?<!\S)\d(?=[<>])", "", script)  # the 2 of 2>&1
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    for token in (*lexer, ";"):
        if token and not token.strip(_SEPARATORS):
            comment = next((at for at, word in enumerate(words) if word.startswith("#")), None)
            yield words[:comment]
            words = []
        else:
            words.append(token)


def _expanded(word: str, known: dict[str, str]) -> str:
    """A word that grows past all reason is hidden, so that references cannot multiply the work."""
    if len(references := _REFERENCE.findall(word)) > 16:
        return REDACTED
    expanded = _REFERENCE.sub(lambda found: known.get(found[1] or found[2] or found[3], found[0]), word)
    return REDACTED if references and len(expanded) > MAX_WORD else expanded

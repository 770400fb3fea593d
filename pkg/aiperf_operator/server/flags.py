"""Reads and sets a flag or a variable of a server, in its args or inside the shell line that starts it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aiperf_operator.api.tuning import as_text
from aiperf_operator.model.server import is_flag
from aiperf_operator.server.command import is_inline_python, rank_as_server, script_index
from controller_runtime import Object

_SYNONYMS = {
    "-np": "--parallel",
    "-ub": "--ubatch-size",
    "-b": "--batch-size",
    "-c": "--ctx-size",
    "-t": "--threads",
    "-ngl": "--n-gpu-layers",
    "-ctk": "--cache-type-k",
    "-ctv": "--cache-type-v",
    "-q": "--quantization",
    "-pp": "--pipeline-parallel-size",
    **dict.fromkeys(("-tp", "--tp", "--tp-size"), "--tensor-parallel-size"),
    **dict.fromkeys(("-dp", "--dp", "--dp-size"), "--data-parallel-size"),
}
_SHELL_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r]++|\\\n|\#[^\n]*+)
    |(?P<redirection>\d?+[<>][<>&]*+[ \t]*+[^\s;&|()<>]*+)
    |(?P<separator>[;&|()\n])
    |(?P<word>(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\$\((?:[^()]|\([^()]*+\))*+\)|\$\{[^}]*+\}|`[^`]*+`|\\[^\n]
        |[^\s;&|()<>'"`\\])++)
    |(?P<unreadable>.)""",
    re.VERBOSE | re.DOTALL,
)


class CannotEdit(ValueError):
    pass


@dataclass(frozen=True)
class _Word:
    text: str  # without quotes
    start: int
    end: int


def canonical(flag: str) -> str:
    flag = flag.replace("_", "-")
    return _SYNONYMS.get(flag, flag)


def flag_value(container: Object, flag: str) -> str | None:
    """Empty for a bare flag, and None if it is not there. Raises CannotEdit."""
    words = _all_words(container)
    if (at := script_index(words)) is not None:
        words = [word.text for word in _server_statement(words[at])] + words[at + 1 :]
    places = list(_places(words, flag))
    if not places:
        return None
    first, last = places[-1]
    return words[last] if last > first else words[first].partition("=")[2]


def with_flag(container: Object, flag: str, value: Any) -> Object:
    """True adds a bare flag, and False removes one. Raises CannotEdit."""
    words = _all_words(container)
    if not words:
        raise CannotEdit("it has no command or args, and giving it some would replace those of its image")
    if is_inline_python(words):
        raise CannotEdit("it is started by `python -c`, so its flags cannot be told")
    at = script_index(words)
    start = 0 if at is None else at + 1  # a shell passes on what follows its line
    edits: dict[int, list[str]] = {}
    if at is not None:
        is_passed_on = any(_places(words[start:], flag))
        edits[at] = [_in_script(words[at], flag, value, may_add=not is_passed_on)]
    for first, last in _places(words[start:], flag, is_switch=isinstance(value, bool)):
        edits[start + first] = _respelt(words[start + first : start + last + 1], value)
        edits |= {start + last: []} if last > first else {}
    parts = [edits.get(index, [word]) for index, word in enumerate(words)]
    split = len(container.get("command") or ())
    command, args = ([word for part in half for word in part] for half in (parts[:split], parts[split:]))
    if not edits:
        args += _respelt([flag], value)
    edited = container | {"command": command, "args": args}
    return {key: field for key, field in edited.items() if field or key not in ("command", "args")}


def with_variable(container: Object, name: str, value: Any) -> Object:
    """An assignment in the shell line would win over the container's, so it is changed too."""
    entry, env = {"name": name, "value": as_text(value)}, container.get("env") or []
    is_set = any(each["name"] == name for each in env)
    edited = container | {
        "env": [entry if e["name"] == name else e for e in env] if is_set else [*env, entry]
    }
    words = _all_words(container)
    if (at := script_index(words)) is None or f"{name}=" not in words[at]:
        return edited
    for word in reversed([word for statement in _statements(words[at]) for word in statement]):
        if words[at].startswith(f"{name}=", word.start):
            assignment = f"{name}={shlex.quote(entry['value'])}"
            words[at] = words[at][: word.start] + assignment + words[at][word.end :]
    split = len(container.get("command") or ())
    return edited | ({"command": words[:split]} if at < split else {"args": words[split:]})


def spelt_out(container: Object) -> list[str]:
    """Every word of its command and args, and of a shell line among them. Raises CannotEdit."""
    words = _all_words(container)
    if (at := script_index(words)) is not None:
        words[at : at + 1] = [word.text for statement in _statements(words[at]) for word in statement]
    return words


def _all_words(container: Object) -> list[str]:
    return [*(container.get("command") or ()), *(container.get("args") or ())]


def _places(words: list[str], flag: str, *, is_switch: bool = False) -> Iterator[tuple[int, int]]:
    """The first and the last word of each use of the flag. What follows a switch may be the model."""
    for index, word in enumerate(words):
        if is_flag(word) and canonical(word.partition("=")[0]) == canonical(flag):
            following = words[index + 1] if "=" not in word and index + 1 < len(words) else "--"
            is_value = following != "--" and not is_flag(following)
            yield index, index + (is_value and not (is_switch and _may_be_a_model(following)))


def _may_be_a_model(word: str) -> bool:
    return not re.fullmatch(r"true|false|-?[\d.]+[km]?", word, re.IGNORECASE)


def _respelt(old: list[str], value: Any) -> list[str]:
    """In the form that the flag already has."""
    flag, equals, old_value = old[0].partition("=")
    takes_a_word = (old[1] if len(old) > 1 else old_value).lower() in ("true", "false")
    if isinstance(value, bool) and not takes_a_word:
        return [flag] if value else []
    return [f"{flag}={as_text(value)}"] if equals else [flag, as_text(value)]


def _in_script(script: str, flag: str, value: Any, *, may_add: bool) -> str:
    words = _server_statement(script)
    texts = [word.text for word in words]
    places = list(_places(texts, flag, is_switch=isinstance(value, bool)))
    for first, last in reversed(places):
        if (new := _respelt(texts[first : last + 1], value)) != texts[first : last + 1]:
            script = script[: words[first].start] + shlex.join(new) + script[words[last].end :]
    if may_add and not places and (added := _respelt([flag], value)):
        return f"{script[: words[-1].end]} {shlex.join(added)}{script[words[-1].end :]}"
    return script


def _server_statement(script: str) -> list[_Word]:
    ranked = [(rank_as_server([word.text for word in each]), each) for each in _statements(script)]
    if not (candidates := [(rank, each) for rank, each in reversed(ranked) if rank]):
        raise CannotEdit("no statement of its shell line starts a server that takes flags")
    return max(candidates, key=lambda each: each[0])[1]


def _statements(script: str) -> Iterator[list[_Word]]:
    words: list[_Word] = []
    for token in _SHELL_TOKEN.finditer(script + "\n"):
        if token.lastgroup == "unreadable":
            raise CannotEdit("its shell line has a quote that is not closed")
        if token.lastgroup == "word":
            words.append(_Word(_unquoted(token[0]), *token.span()))
        elif token.lastgroup == "separator" and words:
            yield words
            words = []


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:  # quotes inside a substitution
        return word

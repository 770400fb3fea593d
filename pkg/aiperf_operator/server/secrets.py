"""Takes the credentials out of a server's command line. When in doubt, a value is hidden."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from aiperf_operator.api.credentials import REDACTED
from aiperf_operator.api.tree import MAX_DEPTH
from aiperf_operator.model.server import is_flag

MIN_SECRET_LENGTH = 6  # a shorter value is hidden where it stands, but is not looked for elsewhere

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(key|token|secret|passw(or)?d|passphrase|credential|cookie|signature)s?"
    r"|auth(orization)?|bearer|creds?|dsn|headers?|hft|jwt|licen[cs]e|pass|pat|pw|pwd|sas|sig"
)
_COUNTS_TOKENS = re.compile(r"(?<!api )(?<!auth )(?<!access )(?<!hf )\btokens$")
_SMALL_SETTING = re.compile(r"-?\d{1,7}(\.\d{1,7})?[kKmM]?|true|false|True|False")
_LONG_FLAG = re.compile(r"--[a-z]+([-_.][a-z]+)*(=|$)")
_ASSIGNED = re.compile(r"""(?<![\w.-])([\w.-]++)["']?\s*+[=:]""")
_SCHEME = re.compile(r"\b(bearer|basic)\s", re.IGNORECASE)
_USER_INFO = re.compile(r"(://|^(?=[^\s/:@]*+:(?!//)))\S*@")
_PASSWORD_OR_QUERY = re.compile(r"^[^?#]*+[?#][^@]*+@")  # which of the two holds the other cannot be told
_QUERY = re.compile(r"[?#].*", re.DOTALL)
_KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(hf_[A-Za-z0-9]{16}|(sk|nvapi|glpat|xox\w)-[\w-]{8}|gh[pousr]_|A[KS]IA[A-Z0-9]{8}|eyJ)[\w.-]*+"
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{20,}+")
_COMMIT = re.compile("[0-9a-f]{40}")  # a model's revision


def is_secret(name: str, value: str) -> bool:
    """`--hf-token` is, whatever its value. `--prompt-token-ms` is not, so long as its value is a number."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if not any(map(_SECRET_WORD.fullmatch, words)):
        return False
    names_a_secret = _SECRET_WORD.fullmatch(words[-1]) and not _COUNTS_TOKENS.search(" ".join(words))
    return bool(names_a_secret) or not _SMALL_SETTING.fullmatch(value)


class Redactor:
    """Remembers each value that it hides, so that `sweep` can hide it wherever else it stands."""

    def __init__(self) -> None:
        self._hidden: set[str] = set()

    def setting(self, name: str, value: str) -> str:
        return self._hide(value) if is_secret(name, value) else self._value(value)

    def words(self, words: Iterable[str]) -> Iterator[str]:
        flag, expects_value = "", False
        for word in words:
            # A key may begin with a dash, and so look like a flag.
            is_key = expects_value and is_secret(flag, "0") and not _LONG_FLAG.match(word)
            if is_flag(word) and not is_key:
                flag, equals, value = word.partition("=")
                expects_value = not equals
                yield _without_tokens(flag) + (f"={self.setting(flag, value)}" if equals else "")
            else:
                expects_value = False
                yield self.setting(flag, word)

    def sweep(self, text: str) -> str:
        for secret in sorted(self._hidden, key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return text

    def _hide(self, value: str) -> str:
        if len(value) >= MIN_SECRET_LENGTH:
            self._hidden.add(value)
        return REDACTED

    def _value(self, value: str) -> str:
        if value.lstrip().startswith(("{", "[")):
            try:
                return json.dumps(self._json("", json.loads(value), 0), ensure_ascii=False)
            except (ValueError, RecursionError):
                pass  # it is judged as text
        return self._text(value)

    def _json(self, key: str, node: Any, depth: int) -> Any:
        if depth > MAX_DEPTH or is_secret(key, text := node if isinstance(node, str) else json.dumps(node)):
            return self._hide(text) if depth <= MAX_DEPTH else REDACTED
        if isinstance(node, dict):
            return {self._text(name): self._json(name, child, depth + 1) for name, child in node.items()}
        if isinstance(node, list):
            return [self._json("", child, depth + 1) for child in node]
        return self._text(node) if isinstance(node, str) else node

    def _text(self, text: str) -> str:
        names = [*_ASSIGNED.findall(text), *filter(is_flag, text.split())]
        if _SCHEME.search(text) or any(is_secret(name, "") for name in names) or text.count("://") > 1:
            return REDACTED
        if _PASSWORD_OR_QUERY.search(text):
            return REDACTED
        text = _USER_INFO.sub(rf"\1{REDACTED}@", text, count=1)
        if "://" in text:
            text = _QUERY.sub(f"?{REDACTED}", text)
        return _without_tokens(text)


def _without_tokens(text: str) -> str:
    """Hides what looks like a key by itself, whatever it is called."""

    def if_random(run: re.Match[str]) -> str:
        is_random = sum(map(str.isdigit, run[0])) >= 2 and not _COMMIT.fullmatch(run[0])
        return REDACTED if is_random else run[0]

    return _LONG_RUN.sub(if_random, _KNOWN_TOKEN.sub(REDACTED, text))

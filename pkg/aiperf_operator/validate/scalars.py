"""Unquoted YAML scalars as kubectl reads them, which is neither YAML 1.2 nor PyYAML's YAML 1.1."""

import math
import re

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[oO][0-7]{1,22}|[1-9][0-9]{0,19})")
_OCTAL = re.compile(r"[-+]?0[0-7]{0,22}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def read_plain(text: str) -> Scalar:
    """Raises ValueError for .inf and .nan, which JSON lacks."""
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("Kubernetes takes no .inf or .nan; for an endless duration, write inf")
    digits = text.replace("_", "")
    number: float
    if _OCTAL.fullmatch(digits):
        number = int(digits, 8)
    elif _INTEGER.fullmatch(digits):
        number = int(digits, 0)
    elif _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        number = float(digits)
    else:
        return text
    return int(number) if number == int(number) and -(2**63) <= number < 2**63 else float(number)


def read_as_engine(text: str) -> Scalar:
    """Where the engine's parser differs: `y` and `n` are letters, and a duration may be endless."""
    if _NOT_FINITE.fullmatch(text):
        return text.replace(".", "").lower()
    return text if text in ("y", "Y", "n", "N") else read_plain(text)


def as_key(value: Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

"""Fills in a config's `${VAR}` from the user's shell, and takes its credentials out for a Secret."""

import itertools
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from aiperf_operator.api.credentials import (
    ENV_REFERENCE,
    REDACTED,
    env_items,
    is_credential_variable,
    redact_spec,
)
from aiperf_operator.api.errors import Problem, SpecError, join_path

_NOT_THE_ENGINES = ("podTemplate", "thresholds", "server")
# Prompts may speak of a key or a token, and hold none.
_DATA = ("dataset", "datasets", "artifacts")
_AUTHORIZATION_SCHEME = re.compile("(?i)(bearer|basic|token) ")
_LONGEST_SETTING = 7  # digits of a number such as TOKEN_LIMIT's, which is no credential for all its name


def fill_in(spec: dict[str, Any], shell: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """A copy that holds no credential, and the value of each variable that stands for one in it.

    A variable that `podTemplate.env` sets is left for the pod. Raises SpecError for any that is not set.
    """
    filler = _Filler(shell, {item["name"] for item in env_items(spec)})
    filled = {
        key: value if key in _NOT_THE_ENGINES else filler.fill(value, f"spec.{key}")
        for key, value in spec.items()
    }
    if filler.problems:
        raise SpecError(filler.problems)
    # Variables first: a template that reads a hidden one is then no literal any more.
    for key in ("variables", "benchmark", "sweep"):
        if key in filled:
            filled[key] = filler.hide(filled[key], redact_spec(filled)[key])
    return filled, filler.credentials


def from_secret(spec: dict[str, Any], secret: str, variables: list[str]) -> None:
    """Has the pods read the variables from that Secret, in place of any other source."""
    template = spec.get("podTemplate") or {}
    if variables and isinstance(template, dict):
        kept = [item for item in env_items(spec) if item["name"] not in variables]
        added = [{"name": v, "valueFrom": {"secretKeyRef": {"name": secret, "key": v}}} for v in variables]
        spec["podTemplate"] = template | {"env": added + kept}


def typed(text: str) -> bool | int | float | str:
    """As the engine reads a value that is one whole variable."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    return text


def is_credential(name: str, value: str) -> bool:
    is_setting = not isinstance(typed(value), str) and len(value) <= _LONGEST_SETTING
    return bool(value) and is_credential_variable(name) and not is_setting


class _Filler:
    def __init__(self, shell: Mapping[str, str], set_in_pod: set[str]) -> None:
        self._shell, self._set_in_pod = shell, set_in_pod
        self._names: dict[str, str] = {}  # of the shell's variables, by the value that each gave
        self.credentials: dict[str, str] = {}
        self.problems: list[Problem] = []

    def fill(self, node: Any, path: str) -> Any:
        if isinstance(node, dict):
            return {key: self.fill(child, join_path(path, key)) for key, child in node.items()}
        if isinstance(node, list):
            return [self.fill(child, join_path(path, index)) for index, child in enumerate(node)]
        if not isinstance(node, str):
            return node
        text = ENV_REFERENCE.sub(lambda reference: self._value(reference, path), node)
        return typed(text) if ENV_REFERENCE.fullmatch(node) else text

    def _value(self, reference: re.Match[str], path: str) -> str:
        name, default = reference.groups()
        if name in self._set_in_pod:
            return reference[0]
        if (value := self._shell.get(name, default)) is None:
            fix = f"Export it, or give it a default, as in ${{{name}:value}}."
            self.problems.append(Problem(path, f"the variable {name} is not set", fix))
            return ""
        if is_credential(name, value):
            return self._reference(value, name)
        if name in self._shell:
            self._names[value] = name
        return value

    def hide(self, node: Any, redacted: Any) -> Any:
        """Puts a variable wherever `redacted`, a copy of `node`, has blanked something."""
        if node == redacted:
            return node
        if isinstance(node, dict):
            return {k: child if k in _DATA else self.hide(child, redacted[k]) for k, child in node.items()}
        if isinstance(node, list):
            return [self.hide(*pair) for pair in zip(node, redacted, strict=True)]
        if node == "":
            return node
        text = str(node)
        if redacted == REDACTED and (scheme := _AUTHORIZATION_SCHEME.match(text)):
            redacted = scheme[0] + REDACTED
        first, *kept = redacted.split(REDACTED)
        blanked = re.fullmatch("(.*?)".join(map(re.escape, [first, *kept])), text, re.DOTALL)
        assert blanked is not None
        values = (ENV_REFERENCE.sub(self._known, part) for part in blanked.groups())
        return first + "".join(
            self._reference(value, self._names.get(value)) + rest
            for value, rest in zip(values, kept, strict=True)
        )

    def _known(self, reference: re.Match[str]) -> str:
        return self.credentials.get(reference[1], reference[0])

    def _reference(self, value: str, name: str | None) -> str:
        names = itertools.chain([name] if name else [], (f"CREDENTIAL_{n}" for n in itertools.count(1)))
        name = next(each for each in names if self.credentials.setdefault(each, value) == value)
        return f"${{{name}}}"

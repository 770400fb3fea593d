"""A tool's flags, which a translator takes one by one. Those that it leaves have no equal."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from aiperf_operator.api.base import is_pending
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.validate.variables import typed

UNKNOWN = "\0"  # in a word, what only running the script would tell
_FLAG = re.compile(r"(--?[A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)


def invalid(message: str) -> CommandError:
    return CommandError(message, ExitCode.INVALID)


class Arguments:
    def __init__(self, words: Iterable[str]) -> None:
        self._values: dict[str, list[str]] = {}
        self._last: dict[str, int] = {}  # how many of its values a flag had before it was last given
        self.notes: list[str] = []  # on what was translated, but not to the letter
        self.lost: list[str] = []  # what may change the load, and has no equal
        flag = None
        for word in words:
            if found := _FLAG.fullmatch(word):
                flag = found[1].replace("_", "-")
                self._last[flag] = len(values := self._values.setdefault(flag, []))
                values += [] if found[2] is None else [found[2]]
            elif word != "--" and flag:
                self._values[flag].append(word)
            elif word != "--":
                raise invalid("the command has a value before its first flag; give that value's flag")

    def __contains__(self, flags: str) -> bool:
        return any(flag in self._values for flag in flags.split())

    def put(self, flag: str, *values: object) -> None:
        """Adds to a flag. With a value of None, it does nothing."""
        if None not in values:
            self._last[flag] = len(given := self._values.setdefault(flag, []))
            given += map(str, values)

    def values(self, flags: str) -> list[str]:
        """Takes a flag in any of its spellings, each time that it was given."""
        values = [value for flag in flags.split() for value in self._values.pop(flag, ())]
        if any(UNKNOWN in value for value in values):
            raise invalid(f"{flags.split()[0]}: only running the script would give its value; write it out")
        return values

    def text(self, flags: str, default: str | None = None) -> str | None:
        """Of a flag that is given twice, the last counts."""
        given = [flag for flag in self._values if flag in flags.split()]
        if not given:
            return default
        last = self._values[given[-1]][self._last[given[-1]] :]
        self.values(flags)
        if len(last) != 1:
            raise invalid(f"{given[-1]} takes one value, and has {len(last)}")
        return last[0]

    def switch(self, flags: str) -> bool | None:
        if flags not in self:
            return None
        match [typed(value) for value in self.values(flags)]:
            case []:
                return True
            case [*_, bool(value)]:
                return value
        raise invalid(f"{flags.split()[0]} takes no value")

    def items(self, flags: str) -> list[str]:
        return [item.strip() for value in self.values(flags) for item in value.split(",") if item.strip()]

    def rename(self, names: Mapping[str, str]) -> None:
        for old, new in names.items():
            if old in self:
                self.put(new, *self.values(old))

    def drop(self, flags: str, why: str) -> None:
        """For flags that leave the load as it is."""
        if given := [flag for flag in flags.split() if self._values.pop(flag, None) is not None]:
            self.notes.append(f"{', '.join(given)}: not needed, as {why}")

    def lose(self, what: str, advice: str = "") -> None:
        self.lost.append(f"{what} has no equal{'; ' if advice else ''}{advice}")

    def lose_the_rest(self) -> None:
        for flag in self._values:
            self.lose(flag)  # never with its value, which may be a credential
        self._values.clear()


def number(text: str, flag: str) -> Any:
    """Or a reference to a variable that holds one."""
    value = typed(text.strip())
    if isinstance(value, bool) or (isinstance(value, str) and value != "inf" and not is_pending(value)):
        raise invalid(f"{flag.split()[0]}: {text[:40]!r} is not a number")
    return value


def json_object(text: str, flag: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise invalid(f"{flag.split()[0]} is not valid JSON ({error}); check its quotes") from None
    if not isinstance(value, dict):
        raise invalid(f"{flag.split()[0]} must be a JSON object")
    return value

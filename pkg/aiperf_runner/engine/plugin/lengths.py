"""Asks for the output length in every way that the server takes.

The engine sends `max_completion_tokens` alone, which some servers ignore, and which is only a ceiling. Most
servers skip a field that they do not know. A strict one refuses it before doing any work, so its first
requests find out what it takes, and no other server gets a request more than was asked for.
"""

import re

from aiperf_runner.causes import TOO_LONG

# The JSON is edited as bytes, since a prompt may be megabytes long. In a string, these quotes are escaped.
_LIMIT = re.compile(rb'"max_(completion_)?tokens":[1-9]\d*')
_OUR_FIELDS = re.compile("ignore_eos|max_tokens|max_completion_tokens")


class Spellings:
    """The ways to write one request, best first. The last is the engine's own. What the user set stays."""

    def __init__(self, body: bytes, *, exact: bool, either_field: bool) -> None:
        self._body = body
        self._limit = limit = _LIMIT.search(body)
        own = limit[0] if limit else b""
        fields = [own]
        if limit and either_field and limit[1] and b'"max_tokens":' not in body:
            legacy = own.replace(b"completion_", b"")
            fields = [own + b"," + legacy, own, legacy]
        if limit and exact and b'"ignore_eos":' not in body and b'"min_tokens":' not in body:
            fields = [each + b',"ignore_eos":true' for each in fields] + fields
        self._fields = fields if fields[-1] == own else [*fields, own]
        self.last = len(self._fields) - 1

    def body(self, number: int) -> bytes:
        if not self._limit:
            return self._body
        return self._body[: self._limit.start()] + self._fields[number] + self._body[self._limit.end() :]

    def after_refusal(self, number: int, status: int | None, message: str) -> int | None:
        """Which to try next, or None if the spelling is not to blame."""
        if number == self.last or TOO_LONG.search(message):
            return None
        if _OUR_FIELDS.search(message):
            return number + 1
        return self.last if status in (400, 422) else None

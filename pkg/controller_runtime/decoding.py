"""Decodes the apiserver's JSON, which may be nested ten times deeper than Python's parsers can go.

Anyone who may create one custom resource could otherwise stop the watch of its whole kind. What lies too
deep is read as null.
"""

import codecs
import json
import re
from collections.abc import AsyncIterator, Callable
from typing import Any

import orjson

from controller_runtime.errors import TransportError
from controller_runtime.meta import Object

MAX_DEPTH = 200
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_ITEMS = '"items":['
_DECODER = json.JSONDecoder()


def loads(data: bytes | str) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return orjson.loads(flattened(data if isinstance(data, str) else data.decode()))


def flattened(text: str) -> str:
    """With null for each value below MAX_DEPTH. One that `text` breaks off in is left as it is."""
    pieces, depth, copied_to, too_deep_from = [], 0, 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == MAX_DEPTH + 1:
                too_deep_from = token.start()
        elif token[0] in ("]", "}"):
            depth -= 1
            if depth == MAX_DEPTH:
                pieces += [text[copied_to:too_deep_from], "null"]
                copied_to = token.end()
    return "".join([*pieces, text[copied_to:]])


async def read_list(chunks: AsyncIterator[bytes], each: Callable[[Object], object]) -> Object:
    """Hands every item to `each` as it arrives, and returns the list's metadata."""
    # The apiserver's cache answers with all the items in one page.
    decode = codecs.getincrementaldecoder("utf-8")().decode
    head, unread = "", ""
    async for chunk in chunks:
        unread += decode(chunk)
        if not head:
            before, marker, after = unread.partition(_ITEMS)
            if not marker:
                continue
            head, unread = before + marker, after
        at = 0
        while unread.startswith(("{", ",{"), at):
            try:
                item, at = _DECODER.raw_decode(unread, unread.index("{", at))
            except json.JSONDecodeError:
                break  # the rest of it is in the next chunk
            except RecursionError:
                if (shallow := flattened(unread[at:])) == unread[at:]:
                    break
                unread, at = shallow, 0
                continue
            each(item)
        unread = unread[at:]
    try:
        rest = loads(head + unread)
    except json.JSONDecodeError as error:
        raise TransportError(f"a list broke off, or is not JSON: {error}") from error
    for item in rest.get("items") or ():  # of a reply with white space in it
        each(item)
    return dict(rest["metadata"])

"""Tells a whole answer from a bad one that came under HTTP 200, by its shape and not by who sent it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

ERROR_IN_ANSWER, ANSWER_CUT, SERVER_GAVE_UP = "ErrorInAnswer", "AnswerCut", "ServerGaveUp"
# Any other reason, also one that nobody knows yet, ends a whole answer.
GIVING_UP = frozenset(
    {"abort", "aborted", "error", "timeout", "cancelled", "canceled", "insufficient_system_resource"}
)
# The last event in OpenAI's Responses and in Anthropic's Messages, and how the events before it begin.
LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")
EARLIER_EVENTS = ("response.", "message_", "content_block_")

Chunk = dict[str, Any]


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str


def fault_in_body(text: str, content_type: str | None) -> Fault | None:
    if content_type == "application/json" and text.startswith("{") and not text.rstrip().endswith("}"):
        return Fault(ANSWER_CUT, f"the body ended in mid-JSON, after {len(text)} characters")
    if '"error"' not in text and "finish_reason" not in text:
        return None  # this spares the parsing of embeddings and images
    body = _parse(text)
    return _error(body) or _gave_up(body)


def fault_in_stream(data: Sequence[str], errors: Sequence[str], asked_tokens: int | None) -> Fault | None:
    """`data` and `errors` are the values of the stream's `data:` and `error:` fields.

    Of a whole answer, only the last two or three chunks are parsed.
    """
    for text in errors:
        return Fault(ERROR_IN_ANSWER, _message(_parse(text) or text))
    for text in data:
        if '"error"' in text and (fault := _error(_parse(text))):
            return fault
    ended, has_an_end, tokens = False, False, 0
    for text in reversed(data):
        chunk = _parse(text)
        if any(_finish_reasons(chunk)) or chunk.get("type") in LAST_EVENTS or chunk.get("generated_text"):
            return _gave_up(chunk)
        ended |= text == "[DONE]" or bool(chunk.get("usage") and chunk.get("choices") == [] and not tokens)
        has_an_end |= "choices" in chunk or "token" in chunk
        has_an_end |= str(chunk.get("type")).startswith(EARLIER_EVENTS)
        tokens += any(map(_has_text, _choices(chunk)))
    if ended or not has_an_end or (asked_tokens and tokens >= asked_tokens):
        return None
    return Fault(ANSWER_CUT, "the stream ended with no finish reason and no closing event")


def fault_in_engine_error(message: str) -> Fault:
    """With the server's words alone, as the engine wraps them in the name of its exception."""
    wrapped = re.fullmatch(r"SSEResponseError\(.Error occurred in SSE response: (.*).\)", message, re.DOTALL)
    return Fault(ERROR_IN_ANSWER, wrapped[1] if wrapped else message)


def _parse(text: str) -> Chunk:
    try:
        return _object(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _object(value: object) -> Chunk:
    return value if isinstance(value, dict) else {}


def _choices(chunk: Chunk) -> list[Chunk]:
    choices = chunk.get("choices")
    return [_object(each) for each in choices] if isinstance(choices, list) else []


def _has_text(choice: Chunk) -> bool:
    delta = _object(choice.get("delta"))
    return bool(choice.get("text") or any(value for name, value in delta.items() if name != "role"))


def _error(chunk: Chunk) -> Fault | None:
    for part in (chunk, _object(chunk.get("response")), *_choices(chunk)):
        if part.get("error") or "error" in (part.get("object"), part.get("type")):
            return Fault(ERROR_IN_ANSWER, _message(part.get("error") or part))
    return None


def _message(error: object) -> str:
    return str(_object(error).get("message") or error)


def _finish_reasons(chunk: Chunk) -> Iterator[str]:
    for part in (*_choices(chunk), _object(chunk.get("details"))):
        yield str(part.get("finish_reason") or "")


def _gave_up(chunk: Chunk) -> Fault | None:
    for reason in _finish_reasons(chunk):
        if reason.lower() in GIVING_UP:
            return Fault(SERVER_GAVE_UP, f"the server ended the answer with the finish reason {reason!r}")
    return None

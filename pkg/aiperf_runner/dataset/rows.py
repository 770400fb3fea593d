"""What one row asks for, whichever tool it was written for."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from typing import Any

Json = dict[str, Any]

MEDIA = ("image", "images", "audio", "audios", "video", "videos")
MILLISECONDS = {"s": 1000, "ms": 1, "us": 1e-3, "ns": 1e-6}

_TEXTS = ("text", "prompt", "instruction", "question", "query", "input", "prompts")
_CHATS = ("messages", "conversations", "conversation")
_INPUT_LENGTHS = ("input_length", "input_tokens", "prompt_tokens", "contexttokens", "isl")
_OUTPUT_LENGTHS = (
    *("output_length", "max_completion_tokens", "max_tokens", "max_output_tokens", "max_new_tokens"),
    *("output_tokens", "output_tokens_count", "generatedtokens", "osl"),
)
COLUMNS = frozenset({*_TEXTS, *_CHATS, *_INPUT_LENGTHS, "turns", "text_input", "request_tokens"})
_SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "stop", "frequency_penalty", "presence_penalty"),
    *("repetition_penalty", "ignore_eos", "min_tokens", "response_format", "tool_choice", "reasoning_effort"),
)
# Of a batch request's body, what does not go with the request as it is. The endpoint decides the first three.
_NOT_EXTRA = frozenset({"model", "stream", "stream_options", "messages", "tools", *_TEXTS, *_OUTPUT_LENGTHS})
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "bard": "assistant",
    "bing": "assistant",
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")


class BadDataset(Exception):
    """Its text names the row and the cause. It never quotes a prompt."""


class Shape(Enum):
    TEXT = "a prompt"
    MEDIA = "media or several texts"
    CHAT = "a conversation's history"
    TURNS = "several turns"
    TRACE = "a trace's lengths"


@dataclass(slots=True)
class Row:
    shape: Shape
    fields: Json  # under the engine's names
    has_unit: bool = False  # its timestamp was a date or had a unit in its name, and is in milliseconds


def column_name(written: str) -> str:
    return re.sub(r"\W+", "_", written.strip().lower()).strip("_")


def read_row(given: Any, *, as_turns: bool) -> Row:
    """`as_turns` plays a chat's user messages one by one. Raises ValueError."""
    if isinstance(given, str):
        given = {"text": given}
    if not isinstance(given, dict):
        raise ValueError("is neither text nor a JSON object")
    if not COLUMNS.intersection(given):
        given = {column_name(key): value for key, value in given.items()}
    if isinstance(body := given.get("body"), dict):  # OpenAI's batch format
        given = body | {"extra": {key: value for key, value in body.items() if key not in _NOT_EXTRA}}
    given = {key: value for key, value in given.items() if value is not None}
    row = _read_content(given, as_turns)
    _read_settings(given, row)
    return row


def _read_content(given: Json, as_turns: bool) -> Row:
    if "turns" in given:
        turns = [read_row(each, as_turns=False) for each in _list(given["turns"], "turns")]
        if any(turn.shape not in (Shape.TEXT, Shape.MEDIA) for turn in turns):
            raise ValueError("has a turn that is no prompt")
        return Row(Shape.TURNS, {"turns": [turn.fields for turn in turns]})
    if key := _first(given, _CHATS):
        return _read_chat(given, _list(given[key], key), as_turns or key != "messages")
    if media := {key: given[key] for key in (*MEDIA, "texts", "image_uuids") if given.get(key)}:
        return Row(Shape.MEDIA, media | ({"text": _text(given)} if _first(given, _TEXTS) else {}))
    if (key := _first(given, _TEXTS)) and isinstance(given[key], list):
        if all(isinstance(each, str) for each in _list(given[key], key)):
            return Row(Shape.MEDIA, {"texts": given[key]})
        return _read_chat(given, given[key], as_turns)
    if key:
        return _read_chat(given, [{"role": "user", "content": _text(given)}], as_turns=False)
    if key := _first(given, ("text_input", "payload")):
        return Row(Shape.TRACE, {key: given[key]})
    if key := _first(given, _INPUT_LENGTHS):
        blocks = {"hash_ids": _parsed(given["hash_ids"], "hash_ids")} if "hash_ids" in given else {}
        return Row(Shape.TRACE, {"input_length": _count(given[key], key, least=0), **blocks})
    found = ", ".join(key[:30] for key in list(given)[:8]) or "nothing"
    raise ValueError(f"has no prompt, text, messages, conversations, turns or input_length; it has {found}")


def _text(given: Json) -> str:
    key = _first(given, _TEXTS) or ""
    text = given[key]
    if not isinstance(text, str):
        raise ValueError(f"has a {key} that is not text")
    if not text.strip():
        raise ValueError(f"has an empty {key}")
    return f"{text}\n\n{given['input']}" if key == "instruction" and given.get("input") else text


def _read_chat(given: Json, written: list[Any], as_turns: bool) -> Row:
    messages = [_message(each, number) for number, each in enumerate(written, 1)]
    if key := _first(given, ("system", "system_prompt", "instructions")):
        messages[:0] = [{"role": "system", "content": given[key]}] if given[key] else []
    while messages and messages[-1]["role"] == "assistant":  # the answer, which the server is to give
        messages.pop()
    if not any(message["role"] != "system" for message in messages):
        raise ValueError("has no message from the user")
    tools = {"tools": _list(given["tools"], "tools")} if given.get("tools") else {}
    match messages:
        case [{"role": "user", "content": str(text)}] if text and not tools:
            return Row(Shape.TEXT, {"text": text})
    if not as_turns:
        return Row(Shape.CHAT, {"messages": messages, **tools})
    spoken = [
        each for each in messages if each["role"] == "user" or (each is messages[0] and _is_system(each))
    ]
    if tools or not all(isinstance(each.get("content"), str) and each["content"] for each in spoken):
        raise ValueError("cannot be played in turns: it has tools, or a message that is empty or not text")
    turns = [{"text": each["content"]} | ({"role": "system"} if _is_system(each) else {}) for each in spoken]
    return Row(Shape.TURNS, {"turns": turns})


def _is_system(message: Json) -> bool:
    return message["role"] in ("system", "developer")


def _message(given: Any, number: int) -> Json:
    match given:
        case {"role": str()} if given.keys() & {"content", "tool_calls"}:
            return dict(given)
        case {"from": str(speaker), "value": content}:
            return {"role": _ROLES.get(speaker.lower(), speaker.lower()), "content": content}
    raise ValueError(f"has a message (number {number}) without its role or its content")


def _read_settings(given: Json, row: Row) -> None:
    settings: Json = {key: str(given[key]) for key in ("session_id", "role") if key in given}
    if key := _first(given, _OUTPUT_LENGTHS):
        settings["output_length"] = _count(given[key], key, least=0 if row.shape is Shape.TRACE else 1)
    if "delay" in given:
        settings["delay"] = _number(given["delay"], "delay")
    if "timestamp" in given:
        settings["timestamp"], row.has_unit = _timestamp(given["timestamp"])
    elif unit := next((unit for unit in MILLISECONDS if f"timestamp_{unit}" in given), None):
        settings["timestamp"] = _number(given[f"timestamp_{unit}"], "timestamp") * MILLISECONDS[unit]
        row.has_unit = True
    extra = _parsed(given.get("extra", {}), "extra")
    if not isinstance(extra, dict):
        raise ValueError("has an extra that is not a JSON object")
    if extra := {key: _setting(given[key], key) for key in _SAMPLING if key in given} | extra:
        settings["extra"] = extra
    if row.shape is not Shape.TURNS:
        row.fields |= settings
        return
    if "session_id" in settings:
        row.fields["session_id"] = settings["session_id"]
    asked = [turn for turn in row.fields["turns"] if turn.get("role") != "system"]
    for number, turn in enumerate(asked):
        for key in ("output_length", "extra", "delay" if number else "timestamp"):
            if key in settings:
                turn.setdefault(key, settings[key])


def _first(given: Json, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if key in given), None)


def _parsed(value: Any, key: str) -> Any:
    """A table's cell holds a list or an object as JSON."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"has text for its {key}, where JSON belongs") from None


def _list(value: Any, key: str) -> list[Any]:
    items = _parsed(value, key)
    if not isinstance(items, list) or not items:
        raise ValueError(f"has no list in its {key}, or an empty one")
    return items


def _setting(value: Any, key: str) -> Any:
    if not isinstance(value, str) or key in ("stop", "tool_choice", "reasoning_effort"):
        return value
    return _parsed(value.lower() if key == "ignore_eos" else re.sub(r"^(\d+),(\d+)$", r"\1.\2", value), key)


def _number(value: Any, key: str) -> float:
    """Also as a spreadsheet writes it, unless that could mean two things."""
    if isinstance(value, str) and "," in value and _THOUSANDS.fullmatch(value):
        raise ValueError(f"has the {key} {value}, whose comma is ambiguous; write it without one")
    with suppress(ValueError, TypeError, OverflowError):
        number = value if isinstance(value, int) else float(str(value).replace(",", "."))
        if math.isfinite(number) and number >= 0 and not isinstance(value, bool):
            return int(number) if number == int(number) else number
    raise ValueError(f"has the {key} {str(value)[:30]!r}, which is not a number of 0 or more")


def _count(value: Any, key: str, least: int) -> int:
    number = _number(value, key)
    if (
        not isinstance(number, int)
        or number < least
        or (isinstance(value, str) and _THOUSANDS.fullmatch(value))
    ):
        raise ValueError(
            f"has the {key} {str(value)[:30]}; write a whole number of {least} or more, in digits only"
        )
    return number


def _timestamp(value: Any) -> tuple[float, bool]:
    if not isinstance(value, str):
        return _number(value, "timestamp"), False
    if re.fullmatch(r"\d[.,]\d{1,5}E\+\d\d", value):
        raise ValueError(f"has the timestamp {value}, which a spreadsheet has rounded; save all its digits")
    if not re.search(r"\d[-/:]\d", value):
        return _number(value, "timestamp"), False
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise ValueError(f"has the timestamp {value[:30]}; write it like 2025-01-31T12:00:00") from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000, 3), True

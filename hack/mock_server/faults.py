"""The ways in which real servers misbehave."""

import math
from enum import StrEnum, auto

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt


class Kind(StrEnum):
    """N is the fault's `tokens`."""

    # Failures under HTTP 200, after N tokens: by default 3, and always fewer than the request asked for.
    ERROR_EVENT = auto()
    """An error object, then [DONE]. Unstreamed, the object is the whole body."""
    ERROR_FIELD = auto()
    """The same in an `error:` field, as llama.cpp once sent it."""
    CUT = auto()
    """The body ends cleanly, with no finish reason and no [DONE]. Unstreamed, half of the JSON."""
    GIVES_UP = auto()
    """Ends as a whole answer does, but with `finish_reason`."""
    HANGS = auto()
    """Nothing more, ever."""
    SILENT = auto()
    """Not even the response's headers."""

    # Whole answers that end unusually.
    ODD_FINISH = auto()
    """`finish_reason` in place of `length`. With null there is none, but still [DONE]."""
    NO_DONE = auto()
    DROPS_CONNECTION = auto()
    """Offers to keep the connection but closes it just after the stream, unread, as llama.cpp does."""

    # Whole answers with no token timings.
    BUFFERED = auto()
    """All chunks in one write."""
    UNSTREAMED = auto()
    """One JSON body, though the request asked for a stream."""

    # Token counts that differ from the client's.
    DOUBLE_TEXT = auto()
    """Each token's text is two gpt2 tokens."""
    NO_USAGE = auto()
    HIDDEN_REASONING = auto()
    """The first N tokens, by default half, are counted but never sent."""
    TRUNCATES_PROMPT = auto()
    """Only the last N tokens of the prompt, by default half, are read."""
    CHAT_TEMPLATE = auto()
    """N tokens, by default 30, come before each prompt."""

    # What the request asks for is not honoured.
    IGNORES_MAX_COMPLETION_TOKENS = auto()
    """Without `max_tokens`, an answer has N tokens, by default 50."""
    STOPS_EARLY = auto()
    """Stops after N tokens, by default half, unless `ignore_eos` or `min_tokens` forbids it."""
    REFUSES_UNKNOWN_FIELDS = auto()
    """400 for a field that OpenAI's API lacks, such as `ignore_eos`, or that `fields` names."""
    OLLAMA = auto()
    """No /health, /version or /metrics; model ids end in `:latest`; ignores `max_completion_tokens`."""


BREAKING = frozenset({Kind.ERROR_EVENT, Kind.ERROR_FIELD, Kind.CUT, Kind.GIVES_UP, Kind.HANGS})


class Fault(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Kind
    share: float = Field(1, ge=0, le=1)
    tokens: NonNegativeInt | None = None
    finish_reason: str | None = "abort"
    message: str = "engine died"
    fields: frozenset[str] = frozenset()

    def tokens_or(self, default: int) -> int:
        return default if self.tokens is None else self.tokens


def among_share(share: float, number: int) -> bool:
    """Picks a share of the numbers from 0, evenly spaced: at 0.25, every fourth."""

    def picked(numbers: int) -> int:
        return math.floor(numbers * share + 1e-9)  # 100 * 0.29 is just under 29

    return picked(number + 1) > picked(number)

"""The OpenAI wire format of chat and text completions."""

import time
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

MAX_OUTPUT_TOKENS = 1_000_000
# Each is one gpt2 token, alone or joined, so a client that tokenizes the answer counts what we sent.
WORDS = (" the", " quick", " brown", " fox", " jumps", " over", " a", " lazy", " dog")
OPENAI_FIELDS = frozenset(
    {"model", "messages", "prompt", "max_tokens", "max_completion_tokens", "stream", "stream_options", "n"}
    | {"temperature", "top_p", "stop", "seed", "user", "frequency_penalty", "presence_penalty", "logprobs"}
    | {"logit_bias", "tools", "tool_choice", "response_format", "reasoning_effort", "metadata"}
)


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def error_object(message: str, code: int) -> dict[str, Any]:
    return {"message": message, "type": "mock_error", "code": code}


class Part(BaseModel):
    text: str = ""


class Message(BaseModel):
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return " ".join(part.text for part in self.content)
        return self.content or ""


class StreamOptions(BaseModel):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class Query(BaseModel):
    model_config = ConfigDict(extra="allow")

    model: str
    messages: list[Message] = Field(default_factory=list)
    prompt: str | list[str] = ""
    max_tokens: int | None = Field(None, ge=1, le=MAX_OUTPUT_TOKENS)
    max_completion_tokens: int | None = Field(None, ge=1, le=MAX_OUTPUT_TOKENS)
    min_tokens: int = 0
    ignore_eos: bool = False
    stream: bool = False
    stream_options: StreamOptions | None = None

    @property
    def texts(self) -> list[str]:
        prompts = [self.prompt] if isinstance(self.prompt, str) else self.prompt
        return [message.text for message in self.messages] or prompts


@dataclass(frozen=True)
class Answer:
    number: int
    chat: bool
    model: str
    prompt_tokens: int
    cached_tokens: int
    tokens: int
    finish_reason: str | None = "length"
    hidden_tokens: int = 0
    """How many of the first tokens are reasoning, which has no text."""
    words_per_token: int = 1
    reports_usage: bool = True

    def whole(self) -> dict[str, Any]:
        text = "".join(self._text(index) for index in range(self.hidden_tokens, self.tokens))
        content = {"message": {"role": "assistant", "content": text}} if self.chat else {"text": text}
        choice = {"index": 0, **content, "finish_reason": self.finish_reason}
        return self._envelope("chat.completion", [choice]) | self.usage(self.tokens)

    def chunk(self, index: int) -> dict[str, Any]:
        return self._chunk(
            self._text(index), first=index == self.hidden_tokens, last=index == self.tokens - 1
        )

    def empty_chunk(self) -> dict[str, Any]:
        """The only chunk of an answer with no text."""
        return self._chunk("", first=True, last=True)

    def usage_chunk(self) -> dict[str, Any]:
        return self._envelope("chat.completion.chunk", []) | self.usage(self.tokens)

    def usage(self, tokens_so_far: int) -> dict[str, Any]:
        usage: dict[str, Any] = {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": tokens_so_far,
            "total_tokens": self.prompt_tokens + tokens_so_far,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
        }
        if self.hidden_tokens:
            usage["completion_tokens_details"] = {"reasoning_tokens": self.hidden_tokens}
        return {"usage": usage} if self.reports_usage else {}

    def _text(self, index: int) -> str:
        return WORDS[index % len(WORDS)] * self.words_per_token

    def _chunk(self, text: str, *, first: bool, last: bool) -> dict[str, Any]:
        role = {"role": "assistant"} if first else {}
        content = {"delta": {**role, "content": text}} if self.chat else {"text": text}
        choice = {"index": 0, **content, "finish_reason": self.finish_reason if last else None}
        return self._envelope("chat.completion.chunk", [choice])

    def _envelope(self, chat_object: str, choices: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            "id": f"cmpl-{self.number}",
            "object": chat_object if self.chat else "text_completion",
            "created": int(time.time()),
            "model": self.model,
            "choices": choices,
        }

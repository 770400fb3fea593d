"""What a test can ask of the mock."""

from dataclasses import fields
from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from hack.mock_server.faults import Fault
from hack.mock_server.scheduler import Server

DEFAULT_MODEL = "mock"
BLOCK_TOKENS = 16
"""The unit of the prefix cache, and of vLLM's flag for the KV cache's size."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    step_ms: NonNegativeFloat = Server.step_ms
    """What any step costs."""
    sequence_ms: NonNegativeFloat = Server.sequence_ms
    """Added to a step for each running sequence."""
    prompt_token_ms: NonNegativeFloat = Server.prompt_token_ms
    """Added to a step for each prompt token in it."""
    max_num_seqs: PositiveInt = Server.max_num_seqs
    """The most sequences in a step."""
    max_num_batched_tokens: PositiveInt = Server.max_num_batched_tokens
    """The most tokens in a step."""
    kv_cache_tokens: PositiveInt = Server.kv_cache_tokens
    """The most tokens that all running sequences hold."""
    max_model_len: PositiveInt = 131_072
    """The most tokens in a prompt and its answer. The KV cache's size bounds it too."""

    ttft_ms: NonNegativeFloat | None = None
    """A fixed time to the first token, in place of batching."""
    itl_ms: NonNegativeFloat | None = None
    """A fixed time between tokens, in place of batching."""
    capacity: PositiveInt | None = None
    """With more requests than this in flight, fixed times grow in proportion, so throughput levels off."""

    output_tokens: PositiveInt = 16
    """Length of an answer when the request sets no limit."""
    fault: Fault | None = None
    """How the server misbehaves."""
    error_rate: float = Field(0, ge=0, le=1)
    """Share of requests that fail, evenly spaced: at 0.25, every fourth."""
    error_status: int = Field(500, ge=400, le=599)
    error_requests: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """Errors only from request number `start` (the first is 0) up to, but not including, `end`."""
    error_seconds: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    """Errors only from `start` to `end` seconds after the first request."""
    error_echoes_headers: bool = False
    """The error's body repeats the request's headers, as some gateways do."""
    stall_after: NonNegativeInt | None = None
    """Requests after this many get no answer until the settings change."""
    not_ready_seconds: NonNegativeFloat = 0
    """Health, models and inference answer 503 for this long after the settings are applied."""

    models: list[str] | None = None
    """The only models served. Unset, the list holds `mock` and any name is accepted."""
    api_key: str | None = None
    """The bearer token that models and inference require."""
    prefix_cache: bool = False
    """The start of a prompt costs nothing if an earlier prompt began with it."""

    @property
    def server(self) -> Server:
        return Server(**{field.name: getattr(self, field.name) for field in fields(Server)})

    @property
    def context_tokens(self) -> int:
        return min(self.max_model_len, self.kv_cache_tokens)

    @property
    def batches(self) -> bool:
        return self.ttft_ms is None and self.itl_ms is None and self.capacity is None

    @model_validator(mode="after")
    def _is_a_possible_server(self) -> Self:
        _ = self.server  # raises ValueError
        return self

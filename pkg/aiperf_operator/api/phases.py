"""`benchmark.phases`: the load, one phase after another."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema, field_validator

from aiperf_operator.api.base import EngineModel, is_pending, optional
from aiperf_operator.api.errors import Problem

_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(s|sec|m|min|h|hr|hour)?")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}
_RATE_TYPES = ("poisson", "gamma", "constant", "user_centric")
_TYPES_THAT_TAKE = {
    "rate": _RATE_TYPES,
    "rateRamp": _RATE_TYPES,
    "rateSeries": ("poisson", "gamma", "constant"),
    "smoothness": ("gamma",),
    "users": ("user_centric",),
    "autoOffset": ("fixed_schedule",),
    "startOffset": ("fixed_schedule",),
    "endOffset": ("fixed_schedule",),
}


def _seconds(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
        return float(value)
    if isinstance(value, str):
        text = value.strip().lower()
        if text in ("inf", "infinity"):
            return math.inf
        if match := _DURATION.fullmatch(text):
            return float(match[1]) * _UNIT_SECONDS[(match[2] or "s")[0]]
    raise ValueError("must be a number of seconds, or a duration such as 30s, 5m, 2h or inf")


Seconds = Annotated[float, PlainValidator(_seconds), WithJsonSchema({})]


class Phase(EngineModel):
    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$", description="Unique, ignoring case.")
    kind: Literal["warmup", "profiling"] = Field(
        description="Warmup is left out of the results. A phase named warmup or profiling has that kind."
    )
    type: Literal["concurrency", "poisson", "gamma", "constant", "user_centric", "fixed_schedule"] = Field(
        description="What paces the requests."
    )
    requests: int | None = optional(
        "Stop after this many requests. With no other stop condition: max(10, 2 x concurrency).", ge=1
    )
    duration: Seconds | None = optional("Stop after this long: seconds, or 30s, 5m, 2h, inf.")
    sessions: int | None = optional("Stop after this many sessions.", ge=1)
    concurrency: int | None = optional("Sessions at once: 1 for type concurrency, else a cap.", ge=1)
    concurrency_ramp: Any = optional("Time to reach concurrency: a duration, or {duration, strategy}.")
    prefill_concurrency: int | None = optional("Cap on requests awaiting a first token.", ge=1)
    prefill_ramp: Any = optional("Time to reach prefillConcurrency.")
    rate: float | None = optional("Requests a second.", gt=0)
    rate_ramp: Any = optional("Time to reach rate.")
    rate_series: Any = optional("A rate that changes: [{timeS, qps}], or the path of a JSON file in the pod.")
    smoothness: float | None = optional("Shape of gamma arrivals; 1 is Poisson.", gt=0)
    users: int | None = optional("Simulated users of a user_centric phase.", ge=1)
    grace_period: Seconds | None = optional("Time for open requests to finish after duration.")
    cancellation: Any = optional("Cancel some requests on purpose: {rate (percent), delay}.")
    seamless: bool = Field(False, description="Start without waiting for the last phase's open requests.")
    exclude_from_results: bool | None = optional("Must agree with kind.")
    auto_offset: bool = Field(True, description="Start a fixed schedule at its first timestamp.")
    start_offset: int | None = optional("First millisecond of a fixed schedule to replay.", ge=0)
    end_offset: int | None = optional("Last millisecond of a fixed schedule to replay.", ge=0)

    needed_early = frozenset(
        {
            "name",
            "kind",
            "type",
            "requests",
            "duration",
            "sessions",
            "concurrency",
            "rate",
            "rate_series",
            "users",
        }
    )

    @field_validator("duration")
    @classmethod
    def _lasts(cls, value: float | None) -> float | None:
        if value == 0:
            raise ValueError("must be greater than 0")
        return value

    def model_post_init(self, context: Any, /) -> None:
        if self.type == "concurrency" and self.concurrency is None:
            self.concurrency = 1

    @property
    def ramp_seconds(self) -> float:
        """Of the longest ramp. One that only the pod can read counts as none."""
        longest = 0.0
        for ramp in (self.concurrency_ramp, self.prefill_ramp, self.rate_ramp):
            with suppress(ValueError):
                longest = max(longest, _seconds(ramp.get("duration") if isinstance(ramp, dict) else ramp))
        return min(longest, sys.float_info.max)

    def default_requests(self) -> int | None:
        """The request count for a phase that would otherwise never stop."""
        if self.type == "fixed_schedule" or self.requests or self.duration or self.sessions:
            return None
        return max(10, 2 * (self.concurrency or self.users or 1), self.users or 0)

    def problems(self) -> Iterator[Problem]:
        if self.name in ("warmup", "profiling") and self.kind != self.name:
            yield Problem("kind", f"a phase named {self.name} must have that kind", "Rename the phase.")
        if self.exclude_from_results is (self.kind != "warmup"):
            cause = "warmup phases are always excluded and profiling phases never are"
            yield Problem("excludeFromResults", cause, "Remove it and set kind.")
        if _exceeds(self.prefill_concurrency, self.concurrency):
            yield Problem("prefillConcurrency", "must be <= concurrency", "Lower it or raise concurrency.")
        if self.grace_period is not None and self.duration is None:
            yield Problem("gracePeriod", "needs duration", "Set duration, or remove it.")
        given = {name.replace("_", "") for name in self.model_fields_set}
        for key, types in _TYPES_THAT_TAKE.items():
            if self.type not in types and key.lower() in given:
                fix = f"Remove it, or use type {' or '.join(types)}."
                yield Problem(key, f"is not used by a phase of type {self.type}", fix)
        yield from self._pacing_problems()

    def _pacing_problems(self) -> Iterator[Problem]:
        if self.type in _RATE_TYPES and (self.rate is None) == (self.rate_series is None):
            cause = f"a phase of type {self.type} needs exactly one of rate and rateSeries"
            yield Problem("rate", cause, "Set one of them.")
        if self.type == "user_centric":
            if self.users is None:
                yield Problem("users", "is required in a phase of type user_centric", "Add it.")
            for key, count in (("requests", self.requests), ("sessions", self.sessions)):
                if _exceeds(self.users, count):
                    yield Problem(key, "must be >= users", "Raise it or lower users.")
        if self.type == "fixed_schedule":
            if self.auto_offset is True and self.start_offset is not None:
                yield Problem("startOffset", "cannot be used with autoOffset", "Set autoOffset: false.")
            if _exceeds(self.start_offset, self.end_offset):
                yield Problem("startOffset", "must be <= endOffset", "Lower it or raise endOffset.")


def _exceeds(value: int | None, limit: int | None) -> bool:
    return value is not None and limit is not None and not is_pending(value, limit) and value > limit

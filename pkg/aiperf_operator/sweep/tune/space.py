"""The settings that a sweep may try. Each picks one value of each knob, or leaves the knob as it is."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

from aiperf_operator.api.credentials import REDACTED
from aiperf_operator.api.errors import Problem
from aiperf_operator.api.tuning import (
    CopyOf,
    TunedServerSpec,
    TuneEntry,
    Variant,
    as_text,
    filled_in,
    pod_spec_of,
)
from aiperf_operator.server.copy import check_can_be_copied
from aiperf_operator.server.flags import canonical
from aiperf_operator.server.original import CannotCopy, Change, Original
from aiperf_operator.server.pods import Pod
from aiperf_operator.server.secrets import Redactor
from aiperf_operator.sweep.ledger import AS_IT_IS, Setting, Surveyed

PRESENT = "present settings"
VARIANT = "variant"


class Role(Enum):
    """What a knob is known to do."""

    BATCH = auto()  # caps the requests that run at once
    MEMORY = auto()  # sizes the KV cache
    STEP_TOKENS = auto()  # caps the prompt tokens of a step


_ROLES = {
    name: role
    for role, names in {
        Role.BATCH: "--max-num-seqs --max-running-requests --max-batch-size --parallel LLAMA_ARG_N_PARALLEL",
        Role.MEMORY: "--gpu-memory-utilization --kv-cache-memory-bytes --num-gpu-blocks-override "
        "--mem-fraction-static --max-total-tokens --free-gpu-memory-fraction "
        "--kv-cache-free-gpu-memory-fraction",
        Role.STEP_TOKENS: "--max-num-batched-tokens --chunked-prefill-size --max-prefill-tokens "
        "--max-num-tokens --ubatch-size --batch-size",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Knob:
    name: str
    values: list[Any]
    changes: list[Change]
    role: Role | None = None

    @cached_property
    def amounts(self) -> list[float] | None:
        """Its values, if they are all numbers."""
        amounts = [amount for value in self.values if (amount := amount_of(value)) is not None]
        return amounts if len(amounts) == len(self.values) else None


class Space:
    def __init__(self, spec: TunedServerSpec) -> None:
        assert spec.copy_of is not None
        self.spec, self.original = spec, spec.copy_of
        self.knobs = [_knob_of(entry) for entry in spec.tune or ()]
        if variants := spec.variants:
            self.knobs = [Knob(VARIANT, [each.name for each in variants], list(map(_change_of, variants)))]

    @property
    def combinations(self) -> int:
        return math.prod(len(knob.values) for knob in self.knobs)

    @property
    def references(self) -> list[CopyOf]:
        return [self.original, *(each.copy_of for each in self.spec.variants or () if each.copy_of)]

    def variant(self, setting: Setting) -> Variant | None:
        return self.spec.variants[setting[0]] if self.spec.variants and setting[0] != AS_IT_IS else None

    def reference(self, setting: Setting) -> CopyOf:
        variant = self.variant(setting)
        return (variant and variant.copy_of) or self.original

    def port(self, setting: Setting) -> int | None:
        if variant := self.variant(setting):
            return variant.port or (None if variant.copy_of else self.spec.port)
        return self.spec.port

    def change(self, setting: Setting) -> Change:
        whole = Change()
        for knob, index in zip(self.knobs, setting, strict=True):
            whole |= Change() if index == AS_IT_IS else knob.changes[index]
        return whole

    def values(self, setting: Setting, survey: Surveyed) -> dict[str, Any]:
        """By the knob's name, without those that are left unset."""
        chosen = (
            (knob.name, _typed_like(knob, now) if index == AS_IT_IS else knob.values[index])
            for knob, index, now in zip(self.knobs, setting, survey.values, strict=True)
        )
        return {name: value for name, value in chosen if value is not None}

    def label(self, setting: Setting, survey: Surveyed) -> str:
        """Names what differs from the present settings."""
        if variant := self.variant(setting):
            return variant.name
        differing = (
            f"{knob.name}={as_text(knob.values[index])}"
            for knob, index, present in zip(self.knobs, setting, survey.present, strict=True)
            if index not in (present, AS_IT_IS)
        )
        return " ".join(differing) or PRESENT

    def alone(self, knob: int, index: int) -> Setting:
        return tuple(index if each == knob else AS_IT_IS for each in range(len(self.knobs)))

    def survey(self, originals: Mapping[str, Original]) -> Surveyed:
        """`originals` are by `str` of their reference. Tries each value on them, and raises CannotCopy."""
        original = originals[str(self.original)]
        present, unchanged = [AS_IT_IS] * len(self.knobs), original.changed(Change())
        check_can_be_copied(original, unchanged, self.spec.port)
        for number, knob in enumerate(self.knobs):
            for index, change in enumerate(knob.changes):
                setting = self.alone(number, index)
                source = originals[str(self.reference(setting))]
                try:
                    check_can_be_copied(source, spec := source.changed(change), self.port(setting))
                except CannotCopy as error:
                    raise CannotCopy(f"for {knob.name}={as_text(knob.values[index])[:80]}, {error}") from None
                has_own_price = (variant := self.variant(setting)) is not None and variant.cost is not None
                if source is original and spec == unchanged and not has_own_price:
                    present[number] = index
        values = [original.value_of(each.arg, each.env) for each in self.spec.tune or ()]
        digests = {name: each.digest for name, each in originals.items()}
        gpus = Pod({"spec": unchanged}).gpus
        return Surveyed(digests, tuple(present), tuple(values or [None] * len(self.knobs)), gpus)

    def problems(self) -> Iterator[Problem]:
        """Values show in labels and results."""
        where = "spec.server.variants" if self.spec.variants else "spec.server.tune"
        for number, knob in enumerate(self.knobs):
            for change in knob.changes:
                for name, value in (change.args | change.env).items():
                    if not isinstance(value, bool) and REDACTED in Redactor().setting(name, as_text(value)):
                        cause = f"{name} looks like a credential, which would show in labels and results"
                        fix = "Give it to the workload from a Secret."
                        yield Problem(where if self.spec.variants else f"{where}[{number}]", cause, fix)


def amount_of(value: Any) -> float | None:
    try:
        amount = float(as_text(value))
    except ValueError:
        return None
    return amount if math.isfinite(amount) else None


def _typed_like(knob: Knob, text: str | None) -> Any:
    if text is None or isinstance(knob.values[0], str) or (amount := amount_of(text)) is None:
        return text
    return int(amount) if amount.is_integer() else amount


def _knob_of(entry: TuneEntry) -> Knob:
    changes = [
        Change(
            {entry.arg: value} if entry.arg else {},
            {entry.env: value} if entry.env else {},
            entry.image and as_text(filled_in(entry.image, value)),
            _patches(filled_in(entry.patch, value)),
        )
        for value in entry.values
    ]
    role = _ROLES.get(canonical(entry.arg) if entry.arg else entry.env or "")
    # A value such as -1 or 0 means "no limit" or "automatic", and so has no place in the order.
    is_plain = not (entry.patch or entry.image) and all((amount_of(v) or 0) > 0 for v in entry.values)
    return Knob(entry.title, entry.values, changes, role if is_plain else None)


def _change_of(variant: Variant) -> Change:
    return Change(variant.args, variant.env, variant.image, _patches(variant.patch))


def _patches(patch: dict[str, Any] | None) -> tuple[dict[str, Any], ...]:
    return (pod,) if (pod := pod_spec_of(patch)) else ()

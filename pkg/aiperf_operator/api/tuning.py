"""A sweep's `spec.server`: the workload to copy, and the settings to try on the copies."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from aiperf_operator.api.base import Model, Rule, optional
from aiperf_operator.api.cost import Cost
from aiperf_operator.api.errors import Problem
from aiperf_operator.api.server import ServerSpec

VALUE = "$value"  # in an entry's image or patch
MAX_ENTRIES, MAX_VALUES = 8, 32
MAX_VALUE_LENGTH = 512
# As with podTemplate, a sweep cannot loosen these.
_GUARDED = ("securityContext", "hostNetwork", "hostPID", "hostIPC", "hostUsers")
_ABOUT_COPIES = ("tune", "variants", "budget", "readyTimeoutSeconds", "queueTimeoutSeconds")

Flag = Annotated[str, Field(pattern=r"^--?[A-Za-z][A-Za-z0-9_.-]*$", max_length=128)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=128)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=63)]
_PATCH = "A strategic merge patch of the workload, under spec.template.spec."


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class CopyOf(Model):
    kind: Literal["Deployment", "StatefulSet"] = Field(description="The workload's kind.")
    name: str = Field(
        pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$",
        max_length=253,
        description="Its name, in the sweep's namespace.",
    )
    container: str | None = optional("The container that serves, if that cannot be told.", min_length=1)

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class TuneEntry(Model):
    arg: Flag | None = optional("A flag of the server. The value true adds it bare, and false removes it.")
    env: Variable | None = optional("A variable of the server's container.")
    image: str | None = optional(f"The server's image, in which {VALUE} stands for each value.")
    patch: dict[str, Any] | None = optional(f"{_PATCH} In it, {VALUE} stands for each value.")
    values: list[Any] = Field(min_length=1, max_length=MAX_VALUES, description="The values to try.")
    name: Name | None = optional("What results call this setting. By default the flag or the variable.")

    @property
    def title(self) -> str:
        return self.name or self.arg or self.env or ("image" if self.image else "patch")

    def problems(self) -> Iterator[Problem]:
        texts = [as_text(value) for value in self.values]
        if not (self.arg or self.env or self.image or self.patch):
            yield Problem("", "changes nothing", "Give it an arg, an env, an image or a patch.")
        elif not (self.arg or self.env or VALUE in as_text([self.image, self.patch])):
            yield Problem("", "is the same for every value", f"Write {VALUE} where the value belongs.")
        if None in self.values or not all(texts):
            yield Problem("values", "holds an empty value", "Write false to leave a flag out.")
        if repeated := [text for text, count in Counter(texts).items() if count > 1]:
            yield Problem("values", f"{repeated[0][:60]} is listed twice", "Keep one.")
        if max(map(len, texts)) > MAX_VALUE_LENGTH:
            cause = f"a value is over {MAX_VALUE_LENGTH} characters long"
            yield Problem("values", cause, "Use server.variants for large alternatives.")
        if any(isinstance(value, float) and not math.isfinite(value) for value in self.values):
            yield Problem("values", "every number must be finite")
        for value in self.values:
            yield from _patch_problems(filled_in(self.patch, value))


class Variant(Model):
    name: Name = Field(description="What results call it.")
    copy_of: CopyOf | None = optional("Another workload to start from, such as another engine's.")
    args: dict[str, Any] = Field(default_factory=dict, description="Flags, and the value of each.")
    env: dict[str, Any] = Field(default_factory=dict, description="Variables, and the value of each.")
    image: str | None = optional("The server's image.", min_length=1)
    patch: dict[str, Any] | None = optional(_PATCH)
    port: int | None = optional("The port on which it serves, if that cannot be told.", ge=1, le=65535)
    cost: Cost | None = optional("Its price, if that is not spec.cost, as on another kind of GPU.")

    def problems(self) -> Iterator[Problem]:
        for flag in self.args:
            if not flag.startswith("-") or flag.split() != [flag] or "=" in flag:
                yield Problem(
                    "args", f"{flag.partition('=')[0][:60]!r} is not a flag", "Write --name: VALUE."
                )
        for name in self.env:
            if not (name.isascii() and name.isidentifier()):
                yield Problem("env", f"{name.partition('=')[0][:60]!r} is not a variable's name")
        if None in (*self.args.values(), *self.env.values()):
            yield Problem("", "a flag or a variable has no value", "Write true for a flag that takes none.")
        yield from _patch_problems(self.patch)


class Budget(Model):
    gpu_hours: float = Field(
        24, gt=0, le=10_000, description="For all copies, loading included. One with no GPU counts as one."
    )


class TunedServerSpec(ServerSpec):
    copy_of: CopyOf | None = optional("Measure copies of this workload, and send the live one no load.")
    tune: list[TuneEntry] | None = optional(
        "Settings to find the best values of.", min_length=1, max_length=MAX_ENTRIES
    )
    variants: list[Variant] | None = optional(
        "Named alternatives to compare, in place of tune.", min_length=1, max_length=MAX_VALUES
    )
    budget: Budget = Field(default_factory=Budget, description="What the copies may use.")
    ready_timeout_seconds: float = Field(
        1800, gt=0, le=86400, description="Seconds that a copy may take to get ready, once it has a node."
    )
    queue_timeout_seconds: float = Field(
        21600, gt=0, description="Seconds that a copy may wait for a quota or for Kueue."
    )

    rules = (
        *ServerSpec.rules,
        Rule(
            f"has(self.copyOf) || !({' || '.join(f'has(self.{key})' for key in _ABOUT_COPIES)})",
            f"server.{', '.join(_ABOUT_COPIES)} are about copies of a server; set server.copyOf",
            lambda server: "copyOf" in server or not server.keys() & _ABOUT_COPIES,
        ),
        Rule(
            "!has(self.tune) || !has(self.variants)",
            "server.tune and server.variants both say what to try; keep one",
            lambda server: not {"tune", "variants"} <= server.keys(),
        ),
    )

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.copy_of and (self.selector or self.service or self.wait_for_rollout):
            cause = "selector, service and waitForRollout are about the live server, which gets no load"
            yield Problem("", cause, "Remove them, or remove copyOf.")
        titles = [each.title for each in self.tune or ()] + [each.name for each in self.variants or ()]
        if repeated := [title for title, count in Counter(titles).items() if count > 1]:
            where = "tune" if self.tune else "variants"
            yield Problem(where, f"two entries are called {repeated[0]}", "Give each a name of its own.")


def filled_in(node: Any, value: Any) -> Any:
    """With `value` for each placeholder. One that is a whole string takes the value's own type."""
    if isinstance(node, dict):
        return {key: filled_in(child, value) for key, child in node.items()}
    if isinstance(node, list):
        return [filled_in(child, value) for child in node]
    if isinstance(node, str):
        return value if node == VALUE else node.replace(VALUE, as_text(value))
    return node


def pod_spec_of(patch: Any) -> dict[str, Any] | None:
    """None if the patch reaches outside the pod's spec."""
    for key in ("spec", "template", "spec"):
        if not isinstance(patch, dict) or patch.keys() != {key}:
            return None
        patch = patch[key]
    return patch if isinstance(patch, dict) else None


def _patch_problems(patch: dict[str, Any] | None) -> Iterator[Problem]:
    if patch is None:
        return
    if (pod := pod_spec_of(patch)) is None:
        yield Problem("patch", "may change only the pod's spec", "Put all of it under spec.template.spec.")
        return
    parts = [pod]
    for key in ("containers", "initContainers"):
        listed = pod.get(key, [])
        if isinstance(listed, list) and all(isinstance(c, dict) and "name" in c for c in listed):
            parts += listed
        else:
            yield Problem("patch", f"each of its {key} needs a name", "List them as [{name: ...}].")
    for key in _GUARDED:
        if any(key in part for part in parts):
            yield Problem("patch", f"may not change {key}, which the pod's security rests on", "Remove it.")

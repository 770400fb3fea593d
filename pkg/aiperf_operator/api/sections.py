"""The smaller sections of `benchmark`."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from aiperf_operator.api.base import EngineModel, Rule, is_pending, optional
from aiperf_operator.api.errors import Problem

_OVERWRITTEN = "The operator sets this; a value given here has no effect."


class ModelItem(EngineModel):
    name: str = Field(min_length=1, description="The model's name, as the server knows it.")
    weight: float | None = optional("Share of requests under the weighted strategy.", ge=0, le=1)


class Models(EngineModel):
    strategy: str = Field("round_robin", description="round_robin, random or weighted.")
    items: list[ModelItem] = Field(min_length=1, description="The models.")

    needed_early = frozenset({"items"})

    def problems(self) -> Iterator[Problem]:
        weights = [item.weight for item in self.items]
        if self.strategy != "weighted" or is_pending(*weights):
            return
        if None in weights or not 0.99 <= sum(weight or 0 for weight in weights) <= 1.01:
            yield Problem("items", "the weighted strategy needs a weight on each model, summing to 1")


class Dataset(EngineModel):
    name: str = Field(min_length=1, description="Names the dataset in results.")
    type: Literal["synthetic", "file", "public"] = Field("synthetic", description="Where prompts come from.")
    entries: int | None = optional("Number of distinct prompts or conversations.", ge=1)
    sampling: str = Field("sequential", description="Order of use: sequential, random or shuffle.")
    prompts: dict[str, Any] = Field(
        default_factory=dict,
        description="Synthetic text: isl and osl (tokens in and out), cacheBust and more.",
    )
    prefix_prompts: dict[str, Any] = Field(default_factory=dict, description="Prefixes that prompts share.")
    cache_bust: dict[str, Any] = Field(
        default_factory=dict, description="{target}: makes a file or public dataset's prompts unique."
    )
    system_prompt: str | None = optional("Text of the system message.")
    system_prompt_file: str | None = optional("File in the pod that holds the system message.")
    path: str | None = optional(
        "A file dataset's file or folder: in the pod, or where `run` uploads it from."
    )
    records: Any = optional("A file dataset's records, written inline in place of path.")
    format: str = Field("single_turn", description="A file dataset's format.")
    timestamp_unit: Literal["s", "ms", "us", "ns"] | None = optional(
        "The unit of a trace's timestamps and delays. By default ms, unless they seem otherwise."
    )
    dataset: str | None = optional("A public dataset's name.")

    needed_early = frozenset({"type", "entries", "prompts", "prefix_prompts", "cache_bust"})

    @property
    def cache_bust_target(self) -> object:
        block = self.prompts.get("cacheBust") or self.cache_bust
        return block.get("target") if isinstance(block, dict) else None

    def problems(self) -> Iterator[Problem]:
        if self.type == "file" and (self.path is None) == (self.records is None):
            yield Problem("path", "a file dataset needs exactly one of path and records", "Set one of them.")
        if self.type != "file" and self.timestamp_unit:
            yield Problem("timestampUnit", "is only for a dataset of type file", "Remove it.")
        if self.type == "public" and self.dataset is None:
            yield Problem("dataset", "is required in a public dataset", "Name one, such as sharegpt.")


class UserFile(EngineModel):
    path: str = Field(description="Where to write it, relative to the results folder.")
    format: Literal["json", "yaml", "text"] | None = optional(
        "Text for a string and json otherwise, if unset."
    )
    content: Any = Field(description="A string for text, else structured data. The engine renders its Jinja.")

    def problems(self) -> Iterator[Problem]:
        fix = "Use a path such as notes/run.txt."
        if not self.path or self.path.startswith("/"):
            yield Problem("path", "must be a relative path, not empty or absolute", fix)
        elif ".." in self.path.split("/"):
            yield Problem("path", "must not contain '..'", fix)
        elif re.search(r"[\x00-\x1f\x7f]", self.path):
            yield Problem("path", "must not contain control characters", fix)
        if self.format == "text" and not isinstance(self.content, str):
            yield Problem("content", "format text requires string content", "Use format json or yaml.")
        if self.format in ("json", "yaml") and isinstance(self.content, str):
            cause = f"format {self.format} requires structured content, not a string"
            yield Problem("content", cause, "Use format text.")


class Artifacts(EngineModel):
    dir: str | None = optional(f"Folder of the results. {_OVERWRITTEN}")
    prefix: str | None = optional("Stem of the exported files' names.")
    summary: Any = optional("Formats of the summary: [json], or false.")
    records: Any = optional("Formats of the per-request records: [jsonl], or false.")
    raw: bool = Field(False, description="Also export every request and response.")
    trace: bool = Field(False, description="Also export HTTP timings.")
    slice_duration: Any = optional("Also report metrics for each slice of this duration.")
    show_trace_timing: bool = Field(False, description="Print HTTP timings in the log.")
    user_files: list[UserFile] = Field(default_factory=list, description="Files to store with the results.")
    auto_plot: bool | None = optional("Draw plots after the run. On when spec.plot is set.")
    plot_required: bool = Field(False, description="Fail the run if plotting fails.")
    export_outputs_json: bool = Field(False, description="Also export the generated text.")

    needed_early = frozenset({"user_files"})


class Runtime(EngineModel):
    workers: int | None = optional("Load-sending processes. Follows from the concurrency when unset.", ge=1)
    workers_min: int | None = optional("Least number of workers when workers is unset.", ge=1)
    workers_per_pod: int | None = optional("Workers in one pod.", ge=1, le=100)
    record_processors: int | None = optional("Processes that compute metrics.", ge=1)
    record_processors_per_pod: int | None = optional("Record processors in one pod.", ge=1, le=100)
    stats_interval: float | None = optional("Seconds between live statistics.", ge=0, le=1000)
    ui: Literal["dashboard", "simple", "none"] | None = optional(f"Console display. {_OVERWRITTEN}")
    service_run_type: Literal["kubernetes", "multiprocessing"] | None = optional(
        f"How the engine starts its processes. {_OVERWRITTEN}"
    )
    communication: dict[str, Any] | None = optional(f"How the engine's processes talk. {_OVERWRITTEN}")
    api_port: int | None = optional(f"Port of the engine's API. {_OVERWRITTEN}", ge=1, le=65535)
    api_host: str | None = optional(f"Address of the engine's API; needs apiPort. {_OVERWRITTEN}")
    dataset_api_base_url: str | None = optional(f"Where workers fetch the dataset. {_OVERWRITTEN}")

    needed_early = frozenset(
        {"workers", "workers_min", "workers_per_pod", "record_processors", "record_processors_per_pod"}
    )
    rules = (
        Rule(
            "!has(self.apiHost) || has(self.apiPort)",
            "runtime.apiHost requires runtime.apiPort to be set",
            lambda r: "apiHost" not in r or "apiPort" in r,
        ),
        # int() fails on a template, but CEL's `||` is true if any side is.
        Rule(
            "!has(self.workersMin) || !has(self.workers) || int(self.workersMin) <= int(self.workers)"
            " || (type(self.workersMin) == string && self.workersMin.contains('{'))"
            " || (type(self.workers) == string && self.workers.contains('{'))",
            "runtime.workersMin must be <= runtime.workers",
            lambda r: (
                "workersMin" not in r
                or "workers" not in r
                or is_pending(r["workersMin"], r["workers"])
                or float(r["workersMin"]) <= float(r["workers"])
            ),
        ),
    )


class Tokenizer(EngineModel):
    name: str | None = optional("A Hugging Face name, a folder in the pod, or builtin. Default: the model.")
    revision: str = Field("main", description="Branch, tag or commit.")
    trust_remote_code: bool = Field(False, description="Let the tokenizer's repository run its own code.")
    apply_chat_template: bool = Field(False, description="Count the chat template's tokens as input.")


class Logging(EngineModel):
    level: Literal["TRACE", "DEBUG", "INFO", "NOTICE", "WARNING", "SUCCESS", "ERROR", "CRITICAL"] = Field(
        "INFO", description="Least severe message that the engine logs."
    )

"""`spec.benchmark`, normalized and rendered, and the checks that span its sections."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from aiperf_operator.api.base import EngineModel, is_pending, optional
from aiperf_operator.api.endpoint import Endpoint
from aiperf_operator.api.endpoint_types import types_with
from aiperf_operator.api.errors import Problem
from aiperf_operator.api.phases import Phase
from aiperf_operator.api.sections import Artifacts, Dataset, Logging, Models, Runtime, Tokenizer

# Admission sees these before normalization, when they have several shapes.
_TYPELESS = WithJsonSchema({})
_OPAQUE = WithJsonSchema({"type": "object"})


class Benchmark(EngineModel):
    models: Annotated[Models, _TYPELESS] = Field(
        description="Models to request: a name, a list of names, or {strategy, items: [{name, weight}]}."
    )
    model: Any = optional("Shorthand for models.")
    endpoint: Endpoint = Field(description="The server under test.")
    datasets: list[Annotated[Dataset, _OPAQUE]] = Field(
        min_length=1, max_length=1, description="The prompts: one dataset, with a name."
    )
    dataset: Any = optional("Shorthand for datasets: one dataset, named default unless it has a name.")
    phases: list[Annotated[Phase, _OPAQUE]] = Field(
        min_length=1, description="The load: phases in order, at least one of kind profiling."
    )
    warmup: Any = optional("Shorthand for a first phase named warmup. Needs profiling.")
    profiling: Any = optional("Shorthand for a phase named profiling, in place of phases.")
    artifacts: Artifacts = Field(default_factory=Artifacts, description="Which files a run leaves.")
    slos: dict[str, float | str] | None = optional(
        "Limits by metric tag; requests within all count as goodput."
    )
    tokenizer: Tokenizer | None = optional("The tokenizer that sizes prompts and counts tokens.")
    runtime: Runtime = Field(default_factory=Runtime, description="How many processes send the load.")
    logging: Logging | None = optional("The engine's log.")
    gpu_telemetry: Any = optional("DCGM exporters to read the server's GPUs from: a URL, or {enabled, urls}.")
    server_metrics: Any = optional(
        "The server's Prometheus metrics: a URL, or {enabled, urls}. On by default."
    )
    network_latency: Any = optional("Measure the network's round trip: {enabled, pingInterval, meanMs}.")
    otel: dict[str, Any] | None = optional("Export to OpenTelemetry: {metricsUrl, ...}.")
    mlflow: dict[str, Any] | None = optional("Export to MLflow: {trackingUri, experiment, ...}.")
    wandb: dict[str, Any] | None = optional("Export to Weights & Biases: {project, entity, ...}.")
    metrics: dict[str, Any] | None = optional("The engine's metric settings.")
    accuracy: dict[str, Any] | None = optional("Grade the answers: {benchmark, tasks, ...}.")
    scenario: str | None = optional("One of the engine's fixed scenarios.")
    unsafe_override: bool = Field(False, description="Allow settings that the scenario forbids.")

    needed_early = frozenset(
        {"models", "endpoint", "datasets", "phases", "artifacts", "tokenizer", "runtime"}
    )

    def model_post_init(self, context: Any, /) -> None:
        self.dataset = self.datasets[0]

    def problems(self) -> Iterator[Problem]:
        yield from self._phase_order_problems()
        for index, phase in enumerate(self.phases):
            yield from self._phase_fit_problems(f"phases[{index}]", phase)
        yield from self._endpoint_support_problems()

    def _phase_order_problems(self) -> Iterator[Problem]:
        seen = set()
        for index, phase in enumerate(self.phases):
            if phase.name.lower() in seen:
                cause = f"duplicate phase name '{phase.name[:63]}': names must be unique, ignoring case"
                yield Problem(f"phases[{index}].name", cause, "Rename one of them.")
            seen.add(phase.name.lower())
        if all(phase.kind == "warmup" for phase in self.phases):
            yield Problem("phases", "a 'profiling' phase is required", "Add a phase of kind profiling.")
        if self.phases[0].seamless is True:
            yield Problem("phases[0].seamless", "the first phase cannot be seamless", "Remove it.")

    def _phase_fit_problems(self, path: str, phase: Phase) -> Iterator[Problem]:
        if phase.prefill_concurrency is not None and not (
            self.endpoint.streaming and self.endpoint.supports.streaming
        ):
            cause = "prefill_concurrency requires endpoint.streaming=true"
            yield Problem(f"{path}.prefillConcurrency", cause, "Turn streaming on, or remove it.")
        dataset = self.datasets[0]
        if dataset.type != "file":
            return
        if phase.type == "fixed_schedule" and _differs(dataset.sampling, "sequential"):
            cause = "a fixed_schedule phase requires sequential sampling of its file dataset"
            yield Problem(f"{path}.type", cause, "Set the dataset's sampling to sequential.")
        if phase.type == "user_centric" and _differs(dataset.format, "multi_turn"):
            cause = "a user_centric phase requires a file dataset of format multi_turn"
            yield Problem(f"{path}.type", cause, "Change the dataset's format or the phase's type.")

    def _endpoint_support_problems(self) -> Iterator[Problem]:
        dataset = self.datasets[0]
        uses = (
            ("tokenizer", "a tokenizer", "tokenizing", self.tokenizer and self.tokenizer.model_fields_set),
            ("datasets[0]", "cacheBust", "cache_bust", _differs(dataset.cache_bust_target or "none", "none")),
            (
                "datasets[0]",
                "a system prompt",
                "system_prompt",
                dataset.system_prompt or dataset.system_prompt_file,
            ),
        )
        for path, what, feature, used in uses:
            if used and not getattr(self.endpoint.supports, feature):
                cause = f"endpoint type {self.endpoint.type} does not support {what}"
                yield Problem(path, cause, f"Remove it, or use one of {', '.join(types_with(feature))}.")


def _differs(value: object, member: str) -> bool:
    """Compares as the engine's enums do, ignoring case and the choice of dash or underscore."""
    return not is_pending(value) and str(value).lower().replace("-", "_") != member

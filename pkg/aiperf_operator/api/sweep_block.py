"""The `sweep` block of an AIPerfSweep. It is free-form in the CRD, so these models are its only check."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from aiperf_operator.api.base import Model, parse
from aiperf_operator.api.common_spec import SLAFilter
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.api.tree import leaves

MAX_DIMENSIONS = 32
MAX_LIMITS = 32
PRECISION_REQUESTS = {"coarse": 300, "normal": 1000, "tight": 10000}

Scalar = str | bool | int | float | None
MetricTag = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:/-]+$", max_length=128)]


def _require_unique(names: Iterable[str | None], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name is not None]:
        raise ValueError(f"{what} must be unique; repeated: {repeated}")


def _check_range(lo: float, hi: float, *, log: bool, integer: bool) -> None:
    if hi <= lo:
        raise ValueError(f"hi ({hi:g}) must be above lo ({lo:g})")
    if max(abs(lo), abs(hi)) > 1e15:
        raise ValueError("lo and hi must lie between -1e15 and 1e15")
    if log and lo <= 0:
        raise ValueError(f"a logarithmic range needs lo above 0, not {lo:g}")
    if integer and math.ceil(lo) > math.floor(hi):
        raise ValueError(f"there is no integer between {lo:g} and {hi:g}")


class Objective(Model):
    metric: MetricTag
    stat: Literal["avg", "p50", "p90", "p95", "p99"] = "avg"
    direction: Literal["maximize", "minimize"]
    threshold: float | None = Field(None, description="A point worse than this is not feasible.")


class Scenario(Model):
    name: str | None = Field(None, min_length=1, max_length=253)
    variables: dict[str, Any] = Field(default_factory=dict)
    benchmark: dict[str, Any] = Field(default_factory=dict)
    values: dict[str, Scalar] | None = Field(None, description="Shown in place of the overrides.")

    @model_validator(mode="after")
    def _name_is_path_safe(self) -> Self:
        if self.name is not None and re.search(r"[/\\\x00-\x1f]|\.\.|^\.$", self.name):
            raise ValueError(f"name {self.name!r} must be usable as a directory name: no slash and no '..'")
        return self


class EarlyStop(Model):
    """Skips the higher loads of a series once one load brings errors or saturates the server."""

    load: str | None = Field(None, description="Default: the swept concurrency, rate or users.")
    metric: MetricTag = "request_throughput"
    on_saturation: bool = Field(True, description="If false, only errors stop a series.")
    min_scaling: float = Field(
        0.1, ge=0, lt=1, description="Saturated: the metric rose by less than this share of the rise in load."
    )


class _Sweep(Model):
    cooldown_seconds: float = Field(0, ge=0, le=86400)
    sla_filters: list[SLAFilter] = Field([], max_length=MAX_LIMITS)
    recipe_name: str | None = Field(None, max_length=253)
    post_process: Any = None

    @model_validator(mode="after")
    def _no_post_process(self) -> Self:
        if self.post_process is not None:
            raise ValueError("postProcess handlers are not run; remove it and read the stored aggregate.json")
        return self


class _FixedSweep(_Sweep):
    iteration_order: Literal["repeated", "independent"] = "repeated"
    same_seed: bool | None = Field(None, description="Default: true if the variations differ in endpoint.")
    objectives: list[Objective] = Field(
        [
            Objective(metric="request_throughput", direction="maximize"),
            Objective(metric="request_latency", stat="p99", direction="minimize"),
        ],
        min_length=1,
        max_length=8,
        description="The first picks the best point; all of them make the Pareto front.",
    )


class _ParameterSweep(_FixedSweep):
    parameters: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(max_length=MAX_DIMENSIONS)
    early_stop: EarlyStop | None = None


class GridSweep(_ParameterSweep):
    type: Literal["grid"]


class ZipSweep(_ParameterSweep):
    type: Literal["zip"]

    @model_validator(mode="after")
    def _equal_lengths(self) -> Self:
        lengths = {path: len(values) for path, values in self.parameters.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the parameters of a zip sweep must be of equal length, not {lengths}")
        return self


class ScenarioSweep(_FixedSweep):
    type: Literal["scenarios"]
    runs: list[Scenario] = Field(min_length=1)

    @model_validator(mode="after")
    def _unique_names(self) -> Self:
        _require_unique((run.name or f"scenario_{i}" for i, run in enumerate(self.runs)), "the names of runs")
        return self


class SamplingDimension(Model):
    path: str
    lo: float | None = None
    hi: float | None = None
    scale: Literal["linear", "log"] = "linear"
    kind: Literal["real", "int"] = "real"
    choices: list[Scalar] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _range_or_choices(self) -> Self:
        if self.choices is None and self.lo is not None and self.hi is not None:
            _check_range(self.lo, self.hi, log=self.scale == "log", integer=self.kind == "int")
        elif self.choices is None or self.lo is not None or self.hi is not None:
            raise ValueError("give either lo and hi, or choices")
        return self


class _SampledSweep(_FixedSweep):
    samples: int = Field(ge=2)
    seed: int | None = Field(None, ge=0)
    dimensions: list[SamplingDimension] = Field(min_length=1, max_length=MAX_DIMENSIONS)
    label_format: Literal["index", "kv"] = "index"


class SobolSweep(_SampledSweep):
    type: Literal["sobol"]
    scramble: bool = True


class LatinHypercubeSweep(_SampledSweep):
    type: Literal["latin_hypercube"]
    optimization: Literal["random-cd", "lloyd", "none"] = "random-cd"

    @model_validator(mode="after")
    def _lloyd_is_affordable(self) -> Self:
        # It builds Voronoi diagrams, whose size grows exponentially with the dimensions.
        if self.optimization == "lloyd" and not 2 <= len(self.dimensions) <= 4:
            raise ValueError("optimization: lloyd takes 2 to 4 dimensions; use random-cd")
        return self


class SearchDimension(Model):
    path: str
    lo: float
    hi: float
    kind: Literal["real", "int"] = "real"
    prior: Literal["uniform", "log-uniform"] = "uniform"

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        _check_range(self.lo, self.hi, log=self.prior == "log-uniform", integer=self.kind == "int")
        return self


class OutcomeConstraint(Model):
    metric: MetricTag
    op: Literal["<=", ">=", "=="]
    bound: float


class SLATier(Model):
    label: str = Field(min_length=1, max_length=253)
    filters: list[SLAFilter] = Field(min_length=1, max_length=MAX_LIMITS)
    ordering_rank: int | None = Field(None, ge=0, description="Tiers are searched and listed in this order.")


_ONE_OBJECTIVE = ("logei", "qlogei", "qnei", "qlognei")
_OPTUNA_ONLY = (
    "plateau_window",
    "plateau_threshold",
    "improvement_patience",
    "optuna_sampler",
    "optuna_acquisition",
    "constraint_mode",
)


class AdaptiveSearch(_Sweep):
    type: Literal["adaptive_search"]
    planner: Literal["bayesian", "optuna", "monotonic_sla", "smooth_isotonic"] = "bayesian"
    search_space: list[SearchDimension] = Field(min_length=1, max_length=MAX_DIMENSIONS)
    objectives: list[Objective] = Field(min_length=1, max_length=8)
    outcome_constraints: list[OutcomeConstraint] = Field([], max_length=MAX_LIMITS)
    max_iterations: int = Field(ge=2, le=200)
    budget_seconds: float | None = Field(None, gt=0, description="For each search, pod starts included.")
    n_initial_points: int = Field(5, ge=1)
    plateau_window: int = Field(8, ge=2)
    plateau_threshold: float = Field(0.01, gt=0)
    improvement_patience: int = Field(10, ge=2)
    random_seed: int | None = Field(None, ge=0)
    optuna_sampler: Literal["botorch", "gp", "tpe"] = "botorch"
    optuna_acquisition: (
        Literal["logei", "qlogei", "qnei", "qlognei", "qehvi", "qnehvi", "qlognehvi"] | None
    ) = None
    optuna_terminator: Literal["none", "regret", "emmr"] = "none"
    objective_pooling: Literal["mean", "pooled"] = "mean"
    monotonic_stability_trials: int = Field(2, ge=1)
    sla_replicates: int = Field(0, ge=0)
    sla_precision: Literal["tight", "normal", "coarse"] | None = None
    sla_warmup_seconds: float | None = Field(None, ge=0)
    constraint_mode: Literal["penalty", "eic"] = "penalty"
    sla_tiers: list[SLATier] = Field([], max_length=8)
    scenarios: list[Scenario] = Field([], max_length=64, description="One search runs for each.")

    @property
    def finds_boundary(self) -> bool:
        """Whether it looks for the highest load within an SLA, rather than for the best objective."""
        return self.planner in ("monotonic_sla", "smooth_isotonic") or bool(self.sla_tiers)

    @property
    def precision_requests(self) -> int | None:
        return PRECISION_REQUESTS[self.sla_precision] if self.sla_precision else None

    @property
    def agreeing_probes(self) -> int:
        return self.sla_replicates or self.monotonic_stability_trials

    @model_validator(mode="after")
    def _fits_its_planner(self) -> Self:
        _require_unique((tier.label for tier in self.sla_tiers), "the labels of slaTiers")
        names = (each.name or f"scenario_{i}" for i, each in enumerate(self.scenarios))
        _require_unique(names, "the names of scenarios")
        if self.optuna_terminator != "none":
            raise ValueError(
                f"optunaTerminator: {self.optuna_terminator} needs PyTorch, which is not included; "
                "use improvementPatience or plateauWindow"
            )
        if self.finds_boundary:
            self._check_boundary_search()
        else:
            self._check_optuna_search()
        return self

    def _check_boundary_search(self) -> None:
        who = "slaTiers" if self.sla_tiers else self.planner
        # NVIDIA's recipes write nInitialPoints: 1 here, which is just what a bracket starts from.
        self._refuse(who, *_OPTUNA_ONLY, *([] if self.n_initial_points == 1 else ["n_initial_points"]))
        if len(self.search_space) != 1:
            raise ValueError(f"{who} searches one dimension, not {len(self.search_space)}; use bayesian")
        if not (self.sla_filters or self.sla_tiers or self.outcome_constraints):
            raise ValueError(f"{who} needs slaFilters, as it looks for the highest load that keeps them")
        if self.sla_replicates and self.monotonic_stability_trials not in (2, self.sla_replicates):
            raise ValueError("slaReplicates and monotonicStabilityTrials set the same number; keep one")
        if self.agreeing_probes > self.max_iterations:
            raise ValueError(f"{self.agreeing_probes} probes cannot agree within maxIterations; raise it")

    def _check_optuna_search(self) -> None:
        self._refuse(self.planner, "monotonic_stability_trials", "sla_replicates")
        if self.n_initial_points >= self.max_iterations:
            raise ValueError(f"nInitialPoints ({self.n_initial_points}) must be below maxIterations")
        acquisition, count = self.optuna_acquisition, len(self.objectives)
        if acquisition and (acquisition in _ONE_OBJECTIVE) != (count == 1):
            takes = "one objective" if acquisition in _ONE_OBJECTIVE else "several objectives"
            raise ValueError(f"optunaAcquisition: {acquisition} is for {takes}, but there are {count}")

    def _refuse(self, who: str, *names: str) -> None:
        for name in names:
            field = type(self).model_fields[name]
            if getattr(self, name) != field.default:
                raise ValueError(f"{field.alias} has no meaning with {who}; remove it")


FixedSweep = GridSweep | ZipSweep | ScenarioSweep | SobolSweep | LatinHypercubeSweep
Sweep = FixedSweep | AdaptiveSearch
_TYPES: dict[str, type[Sweep]] = {
    "grid": GridSweep,
    "zip": ZipSweep,
    "scenarios": ScenarioSweep,
    "sobol": SobolSweep,
    "latin_hypercube": LatinHypercubeSweep,
    "adaptive_search": AdaptiveSearch,
}


def parse_sweep(block: dict[str, Any]) -> Sweep:
    """Raises SpecError."""
    kind = block.get("type")
    if not isinstance(kind, str) or kind not in _TYPES:
        raise SpecError([Problem("spec.sweep.type", f"must be one of {', '.join(_TYPES)}")])
    if kind == "latin_hypercube" and block.get("optimization", "") is None:
        block = block | {"optimization": "none"}  # elsewhere a null means the default
    sweep: Sweep = parse(_TYPES[kind], block, "spec.sweep")
    if any(isinstance(leaf, float) and not math.isfinite(leaf) for leaf in leaves(block)):
        raise SpecError([Problem("spec.sweep", "every number must be finite")])
    return sweep

"""A sweep's results: whole in aggregate.json, and as an extract in `status.aggregate`.

A field with a default is left out of the JSON while it has that value.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator
from pydantic.alias_generators import to_camel

from aiperf_operator.api.cost import Provision
from aiperf_operator.api.sweep_block import Objective
from aiperf_operator.model.bottleneck import Bottleneck
from aiperf_operator.model.document import Document
from aiperf_operator.model.limit import Limit
from aiperf_operator.model.run import CACHE_SHARE, Run
from aiperf_operator.model.tuning import Recommendation, Tuning
from aiperf_runner.measure.cost import OUTPUT_COST
from aiperf_runner.measure.figures import Figure, Json

SCHEMA_VERSION = 1
HEADLINE = (
    Figure("request_throughput"),
    Figure("output_token_throughput"),
    Figure("time_to_first_token", "p50"),
    Figure("inter_token_latency", "p50"),
    Figure("request_latency", "p50"),
    Figure("request_latency", "p99"),
    Figure(OUTPUT_COST),
    CACHE_SHARE,
)

Outcome = Literal["Bracketed", "LimitNotReached", "NothingPassed", "BestFound", "Inconclusive", "Searching"]


class Estimate(Document):
    """A mean over trials. One trial says nothing of the spread, which is then None and never zero."""

    n: int
    mean: float
    std: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None

    @property
    def half_width(self) -> float | None:
        return None if self.ci_high is None else self.ci_high - self.mean


class MetricEstimates(Document):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Estimate] = Field(init=False)
    unit: str = ""

    @property
    def stats(self) -> dict[str, Estimate]:
        return self.__pydantic_extra__


class VariationResult(Document):
    """Of one variation, or of all the probes that a search made of one point."""

    index: int
    label: str
    values: Json  # by the path that is swept
    trials: int  # that entered the means
    failed_trials: int
    metrics: dict[str, MetricEstimates]
    variations: tuple[int, ...] = ()  # a search point's probes
    feasible: bool | None = None
    misses: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()  # why nobody can tell whether it is feasible
    validity: tuple[str, ...] = ()  # the reasons of its trials' findings
    bottleneck: str = ""  # the commonest reason among its trials
    skipped: str = ""  # why it never ran
    converged: bool | None = None
    p_value: float | None = None
    pooled: dict[str, float] = Field({})
    per_request_error: str = ""
    scenario: str = ""

    def estimate(self, figure: Figure) -> Estimate | None:
        found = self.metrics.get(figure.metric)
        return found.stats.get(figure.stat) if found else None

    @property
    def title(self) -> str:
        """The label, but with the values where a search or a sampler only numbered its point."""
        spelt_out = ", ".join(f"{path}={value}" for path, value in self.values.items())
        if re.search(r"search_iter_\d+", self.label):
            return ", ".join(filter(None, (self.scenario, spelt_out)))
        return spelt_out if re.fullmatch(r"(sobol|latin_hypercube)_\d+", self.label) else self.label


class Interval(Document):
    """Holds the capacity, at the aggregate's confidence level."""

    low: int | float
    high: int | float | None = None  # None if it may lie above what could be searched


class SearchAnswer(Document):
    """For one scenario and one SLA tier."""

    outcome: Outcome
    probes: int
    stop_reason: str = ""
    scenario: str = ""
    tier: str = ""
    non_monotonic: bool = False
    passing: VariationResult | None = None
    failing: VariationResult | None = None
    demand: Provision | None = None  # what `spec.cost.demand` needs
    interval: Interval | None = None
    binding: str = ""  # the limit that is missed first; empty if it is errors or a growing queue
    bottleneck: Bottleneck | None = None  # at the failing point, or else at the passing one
    subject: str = ""  # a digest of the server and the workload, by which a later search finds this answer
    seconds: int = 0  # spent so far
    seconds_left: int | None = None  # an estimate, as of the last probe's end


class Aggregate(Document):
    confidence_level: float
    best: VariationResult | None = None
    pareto: list[int]  # indexes of variations, best first
    searches: list[SearchAnswer] | None = None  # None unless the sweep is a search
    variations: list[VariationResult]
    truncated: bool = False  # only an extract leaves entries out
    tuning: Tuning | None = None  # if it measured copies of a server
    recommendation: Recommendation | None = None  # once such a sweep has ended

    @staticmethod
    def from_status(status: Json) -> "Aggregate | None":
        """None before the first run is chosen, and of a sweep that NVIDIA's operator ran."""
        extract = status.get("aggregate") or {}
        if "pareto" not in extract:
            return None
        confidence = extract["confidence"]
        means = {"confidenceLevel": confidence["level"], "variations": confidence["variations"]}
        return Aggregate.model_validate(extract | means)

    def to_status(self) -> Json:
        extract = self.to_json()
        confidence = {"level": extract.pop("confidenceLevel"), "variations": extract.pop("variations")}
        return extract | {"confidence": confidence, "truncated": self.truncated}


class StatedLimit(Document):
    metric: str
    stat: str
    op: Literal["<", "<=", ">", ">=", "=="]
    threshold: float
    tier: str = ""


def outcome_json(run: Run) -> Json:
    """How a run ended, as `Run.from_status` reads it."""
    return {
        "phase": run.phase,
        "reason": run.reason,
        "error": run.message,
        "partial": run.partial,
        "summary": run.summary.to_json(),
        **({"steady": run.steady.to_json()} if run.steady else {}),
        **({"server": run.server.to_json()} if run.server else {}),
        **({"bottleneck": run.bottleneck.to_json()} if run.bottleneck else {}),
        "validity": [finding.to_json() for finding in run.findings],
    }


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of a variation. Once it has a job, `run.name` and `run.run_id` are the job's name and UID."""

    index: int  # of the variation
    trial: int
    seed: int | None
    warmup: bool
    run: Run
    epoch: int | None = None  # of the job
    attempts: int = 1
    started_at: str | None = None
    completed_at: str | None = None

    def to_json(self) -> Json:
        data: Json = {"index": self.index, "trial": self.trial, "seed": self.seed, "warmup": self.warmup}
        if self.run.name:
            data |= {"childName": self.run.name, "childUid": self.run.run_id, "childRunEpoch": self.epoch}
        if self.run.phase == "Running":
            return data | {"phase": "Running"}
        times = {"attempts": self.attempts, "startedAt": self.started_at, "completedAt": self.completed_at}
        return data | times | outcome_json(self.run)

    @staticmethod
    def parse(data: Any) -> "Trial":
        if isinstance(data, Trial):
            return data
        try:
            run = replace(Run.from_status(data, data.get("childName", "")), run_id=data.get("childUid", ""))
            times = data.get("attempts", 1), data.get("startedAt"), data.get("completedAt")
            place = int(data["index"]), int(data["trial"]), data["seed"], data["warmup"]
            return Trial(*place, run, data.get("childRunEpoch"), *times)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"not a run of a sweep ({error!r})") from error


class Sweep(Aggregate):
    """All of aggregate.json."""

    namespace: str
    name: str
    uid: str  # which is also the id of its stored run
    run_epoch: int | None = None
    phase: str
    error: str = ""
    started_at: str | None = None
    completed_at: str | None = None
    completed_runs: int | None = None
    failed_runs: int | None = None
    type: str
    recipe_name: str | None
    objectives: list[
        Annotated[Objective, PlainSerializer(lambda each: each.model_dump(by_alias=True, exclude_none=True))]
    ]
    sla: list[StatedLimit]
    notes: list[str]
    runs: list[Annotated[Trial, PlainValidator(Trial.parse), PlainSerializer(Trial.to_json)]]
    # The store's record has these two; the file does not.
    spec: Json = Field({}, exclude=True)
    created_at: float | None = Field(None, exclude=True)

    @classmethod
    def parse(cls, text: bytes | str, **known: Any) -> Self:
        """`known` overrides fields. Raises ValueError for what is no aggregate that this release knows."""
        data = orjson.loads(text)
        if not isinstance(data, dict) or data.get("schemaVersion") != SCHEMA_VERSION:
            raise ValueError(f"it is not a sweep's aggregate of version {SCHEMA_VERSION}")
        data |= {to_camel(name): value for name, value in known.items()}
        fields = cls.model_fields.items()
        if missing := [to_camel(name) for name, f in fields if f.is_required() and f.alias not in data]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        return cls.model_validate(data)

    def to_json(self) -> Json:
        return {"schemaVersion": SCHEMA_VERSION} | super().to_json()

    @property
    def limits(self) -> list[Limit]:
        """Of all tiers."""
        return list(
            dict.fromkeys(Limit(each.metric, each.stat, each.op, each.threshold) for each in self.sla)
        )

    @cached_property
    def seeds(self) -> dict[int, int | None]:
        """Of each variation's first trial."""
        return {each.index: each.seed for each in reversed(self.runs)}

    @cached_property
    def trials(self) -> dict[int, list[Run]]:
        """By the index of their variation. A job's UID also finds its stored run."""
        trials: dict[int, list[Run]] = {each.index: [] for each in self.variations}
        for each in self.runs:
            named = replace(each.run, name=each.run.name or f"trial {each.trial}", namespace=self.namespace)
            trials.setdefault(each.index, []).append(named)
        return trials

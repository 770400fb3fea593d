"""The record of one stored run. Every later release must read what is written here; see docs/results.md.

Figures stay as they were stored, so that nothing is lost when a record is saved again. `run()` reads them.
"""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from aiperf_operator.api.names import created_in
from aiperf_operator.model.aggregate import Sweep
from aiperf_operator.model.bottleneck import bottleneck_from_json
from aiperf_operator.model.findings import findings_from_json
from aiperf_operator.model.run import Run
from aiperf_operator.model.server import server_from_json
from aiperf_operator.store.query import Plural as Plural
from aiperf_operator.store.query import Query
from aiperf_runner.engine.output import file_names
from aiperf_runner.measure.figures import Figures, Steady

DAY = 86_400
MIB = 2**20
MAX_FILES = 10_000
NEARLY_FULL = 0.8  # also in config/prometheus/alerts.yaml
PASSED = ("Completed", "Succeeded")
AGGREGATE = "aggregate.json"  # the main file of a sweep


def no_room(needed: int, room: int) -> str:
    return (
        f"the results store has room for {room // MIB} MiB and about {math.ceil(needed / MIB)} MiB "
        "are needed; "
        "enlarge its volume, let runs expire sooner, or raise its --max-run-gib"
    )


def nearly_full(used_share: float | None) -> str | None:
    if used_share is None or used_share < NEARLY_FULL:
        return None
    return (
        f"the results volume is {used_share:.0%} full, and no job starts once it is; "
        "enlarge it, delete runs, or give the results service --retention-days"
    )


def expiry_of(ended_at: float | None, ttl_days: int | None) -> float | None:
    return ended_at + ttl_days * DAY if ended_at and ttl_days else None


def check_file_name(name: str) -> str:
    if {"", ".", ".."} & set(name.split("/")) or "\\" in name or not name.isprintable():
        raise ValueError("a file's name must be a relative path with no '..', backslash or control character")
    return name


FileName = Annotated[str, AfterValidator(check_file_name)]


class Document(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, serialize_by_alias=True, allow_inf_nan=False
    )


class RunKey(NamedTuple):
    namespace: str
    plural: Plural
    name: str
    uid: str  # of the resource
    run_id: str  # the leader pod's UID; for a sweep, its own

    @property
    def path(self) -> str:
        return "/".join(self)

    @property
    def url(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/{self.plural}/{self.name}/runs/{self.run_id}"


class StoredFile(Document):
    name: FileName
    size: int = Field(ge=0)
    sha256: str | None = None  # known once the run is committed
    in_parts: bool = False  # the run is not committed, or there was no room to join them


class Verdict(Document):
    phase: str
    reason: str
    message: str = ""
    validity: list[dict[str, str]] = []
    gate: dict[str, Any] | None = Field(None, exclude_if=lambda gate: gate is None)  # as in status
    bottleneck: dict[str, Any] | None = Field(None, exclude_if=lambda found: found is None)


class Acceptance(Document):
    """Someone has made this run the new normal of its series."""

    at: float
    note: str = ""


class Selector(Document):
    """How a gate names its baseline."""

    namespace: str
    plural: Plural
    run: str = ""
    labels: dict[str, str] = {}

    @staticmethod
    def of(namespace: str, plural: Plural, spec: dict[str, Any]) -> "Selector | None":
        gate = (spec.get("thresholds") or {}).get("baseline") or {}
        named = {field: gate[field] for field in ("run", "labels") if gate.get(field)}
        return Selector(namespace=namespace, plural=plural, **named) if named else None

    def query(self) -> Query:
        """The gate chooses the newest of these runs."""
        labels = {} if self.run else self.labels
        return Query.of(self.namespace, self.plural, run=self.run, labels=labels, passed=True)


class RunEntry(Document):
    """What is known of a run without opening it."""

    format_version: Literal[1] = 1
    namespace: str
    plural: Plural
    name: str
    uid: str
    run_id: str
    epoch: int
    labels: dict[str, str] = {}
    created_at: float
    committed_at: float | None = None
    closed_at: float | None = None  # when the verdict came
    ttl_days: int | None = None  # the run's own, or else the service's; None never expires
    partial: bool = True
    verdict: Verdict | None = None
    summary: dict[str, Any] = {}
    steady: dict[str, Any] | None = None
    engine_version: str = ""
    server: dict[str, Any] | None = Field(None, exclude_if=lambda server: server is None)  # as in status
    baseline: Selector | None = None
    accepted: Acceptance | None = Field(None, exclude_if=lambda accepted: accepted is None)
    file_count: int = 0
    size: int = 0

    @property
    def key(self) -> RunKey:
        return RunKey(self.namespace, self.plural, self.name, self.uid, self.run_id)

    @property
    def kind(self) -> str:
        return "job" if self.plural == "aiperfjobs" else "sweep"

    @property
    def passed(self) -> bool:
        """Or was accepted all the same. Only such a run is a baseline."""
        if self.verdict is None or self.partial:
            return False
        return self.verdict.phase in PASSED or self.accepted is not None

    @property
    def in_series(self) -> bool:
        """Whether it shows a gate how runs differ: it passed, or only its gate failed it."""
        return self.passed or (self.verdict is not None and bool(self.verdict.gate) and not self.partial)

    @property
    def ended_at(self) -> float | None:
        return self.committed_at or self.closed_at

    @property
    def expires_at(self) -> float | None:
        return expiry_of(self.ended_at, self.ttl_days)

    def run(self) -> Run:
        verdict = self.verdict or Verdict(phase="Running", reason="")
        return Run(
            self.name,
            verdict.phase,
            self.namespace,
            self.run_id,
            verdict.reason,
            verdict.message,
            self.partial,
            Figures.from_json(self.summary),
            Steady.from_json(self.steady),
            findings_from_json(verdict.validity),
            labels=self.labels,
            started_at=created_in(self.epoch),  # as it was shown before anything was stored
            engine_version=self.engine_version,
            server=server_from_json(self.server),
            bottleneck=bottleneck_from_json(verdict.bottleneck),
        )


class RunRecord(RunEntry):
    spec: dict[str, Any] = {}  # redacted
    image: str = ""
    image_digest: str = ""
    outcome: str = ""  # as the runner encoded it
    records_file: str = ""
    files: list[StoredFile] = []
    reserved_bytes: int = Field(0, exclude_if=lambda size: not size)  # set aside for it, until it ends

    @property
    def own_ttl_days(self) -> int | None:
        """Only its spec can say: 0.1.0 wrote a default of 30 into `ttl_days`, which nobody had asked for."""
        return self.spec.get("resultsTtlDays")

    @property
    def records_name(self) -> str:
        """Of the file with one line for each request."""
        return self.records_file or file_names({"benchmark": self.spec.get("benchmark", {})})[1]

    def run(self) -> Run:
        return replace(super().run(), spec=self.spec, image=self.image, image_digest=self.image_digest)

    def sweep(self, aggregate: bytes | str) -> Sweep:
        """Raises ValueError if the file is no aggregate that this release knows."""
        return Sweep.parse(aggregate, spec=self.spec, created_at=created_in(self.epoch))

    def file(self, name: str) -> StoredFile | None:
        return next((file for file in self.files if file.name == name), None)

    def entry(self) -> RunEntry:
        return RunEntry.model_construct(**{field: getattr(self, field) for field in RunEntry.model_fields})

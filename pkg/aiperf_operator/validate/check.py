"""Runs both layers of validation on manifests, and places each finding on its line."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from aiperf_operator.api.errors import Note, Problem, SpecError
from aiperf_operator.api.names import API_VERSION, GROUP
from aiperf_operator.api.resolve import resolve_job
from aiperf_operator.api.schema import KINDS, declared_rules
from aiperf_operator.validate.admission import admit
from aiperf_operator.validate.config import to_resource
from aiperf_operator.validate.local_files import faults, local_files, missing
from aiperf_operator.validate.manifests import Document, ManifestError, find_sources, is_config, read_source

Layer = Literal["file", "admission", "operator"]

_MOST_PER_RESOURCE = 200
_ONLY_RUN_UPLOADS = "is on this machine; `aiperf-operator run` uploads it, and kubectl does not"
_RULE_MESSAGES = frozenset(rule.message for rule in declared_rules().values())


@dataclass(frozen=True, slots=True)
class Finding:
    file: str
    line: int  # 0 for the whole file
    resource: str
    layer: Layer
    path: str
    message: str

    def describe(self, severity: str = "error") -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = ": ".join(filter(None, (place, severity, self.resource, self.path, self.message)))
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@dataclass(slots=True)
class Report:
    checked: int = 0
    skipped: int = 0  # documents of other kinds
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    to_upload: list[Finding] = field(default_factory=list)  # warnings, unless the command is `run`


def check_sources(arguments: Sequence[str]) -> Report:
    report = Report()
    for source in find_sources(arguments):
        try:
            for document in read_source(source):
                check_document(document, report)
        except ManifestError as error:
            report.errors.append(Finding(error.source, error.line, "", "file", "", error.cause))
    if not report.checked and not report.errors:
        message = f"holds no {', '.join(KINDS)} or AIPerf config"
        report.errors.append(Finding(", ".join(arguments[:5]), 0, "", "file", "", message))
    return report


def is_ours(data: Any) -> bool:
    """Whether a document is meant as one of our kinds, however badly."""
    if not isinstance(data, dict):
        return False
    kind, spec = data.get("kind"), data.get("spec")
    if is_config(data) or (kind is None and isinstance(spec, dict) and "benchmark" in spec):
        return True
    return str(data.get("apiVersion")).startswith(GROUP) or str(kind).lower() in map(str.lower, KINDS)


def as_resource(document: Document, report: Report) -> Document | None:
    """Converts an AIPerf config. If that fails, `report` says why."""
    try:
        return to_resource(document) if is_config(document.data) else document
    except SpecError as error:
        report.errors += (
            Finding(document.source, document.line_of_spec(each.path), "", "file", each.path, each.message)
            for each in error.problems[:_MOST_PER_RESOURCE]
        )
    except ManifestError as error:
        report.errors.append(Finding(error.source, error.line, "", "file", "", error.cause))
    return None


def check_document(written: Document, report: Report) -> dict[str, Any] | None:
    """Adds the document's findings to `report`. Returns a valid resource as it would be stored."""
    if not is_ours(written.data):
        report.skipped += 1
        return None
    report.checked += 1
    if (document := as_resource(written, report)) is None:
        return None
    resource = _describe(document.data)

    def finding(layer: Layer, path: str, message: str) -> Finding:
        return Finding(document.source, document.line_of(path), resource, layer, path, message)

    stored: dict[str, Any] = {}
    if not (refusals := _type_problems(document.data)):
        stored, refusals = admit(document.data)
    failures, notes = _operator_checks(stored)
    refusals = refusals[:_MOST_PER_RESOURCE]
    errors = [finding("admission", problem.path, problem.message) for problem in refusals]
    errors += (
        finding("operator", problem.path, problem.message)
        for problem in failures[:_MOST_PER_RESOURCE]
        if not any(_repeats(problem, refusal) for refusal in refusals)
    )
    if not errors:
        files = local_files(document)
        errors += (
            finding("file", each.path, each.message) for each in [*missing(files), *faults(document, files)]
        )
        report.to_upload += (finding("file", each.field, _ONLY_RUN_UPLOADS) for each in files if each.path)
    report.errors += sorted(errors, key=lambda error: error.line)
    report.warnings += (
        Finding(document.source, at, resource, "file", "", text) for at, text in document.warnings
    )
    for note in notes[:_MOST_PER_RESOURCE]:
        path, _, message = note.message.partition(": ") if note.message.startswith("spec.") else ("", "", "")
        report.warnings.append(finding("operator", *((path, message) if message else ("", note.message))))
    return None if errors else stored


def _describe(data: dict[str, Any]) -> str:
    match data:
        case {"kind": str(kind), "metadata": {"name": str(name)}}:
            return f"{kind[:63]}/{name[:63]}"
    return ""


def _type_problems(data: dict[str, Any]) -> list[Problem]:
    allowed = {"apiVersion": [API_VERSION], "kind": list(KINDS)}
    return [
        Problem(key, f"must be {' or '.join(ok)}") for key, ok in allowed.items() if data.get(key) not in ok
    ]


def _operator_checks(stored: dict[str, Any]) -> tuple[list[Problem], Sequence[Note]]:
    if not isinstance(stored.get("spec"), dict):
        return [], []
    try:
        return [], list(_resolve(stored["kind"], stored["spec"]))
    except SpecError as error:
        return error.problems, []


def _resolve(kind: str, spec: dict[str, Any]) -> Iterable[Note]:
    if kind == "AIPerfJob":
        return resolve_job(spec).notes
    from aiperf_operator.sweep.plan import resolve_sweep  # jobs need none of it

    return resolve_sweep(spec).notes


def _repeats(problem: Problem, refusal: Problem) -> bool:
    """Whether the operator's problem is one that admission has reported in other words."""
    if refusal.cause in _RULE_MESSAGES:
        return refusal.cause in problem.cause
    return problem.path == refusal.path or problem.path.startswith((f"{refusal.path}.", f"{refusal.path}["))

"""From a file, which holds a resource or a plain AIPerf config, to the resource to create."""

from dataclasses import dataclass, field
from pathlib import Path

from aiperf_operator.api.base import parse
from aiperf_operator.api.baseline import Measurement
from aiperf_operator.api.errors import SpecError
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.output.display import say
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.validate.check import Report, as_resource, check_document, is_ours
from aiperf_operator.validate.manifests import Document, ManifestError, parse_documents, read_source
from aiperf_runner.dataset.convert import UNIT_KEY
from controller_runtime import Kind, Object
from controller_runtime.meta import pick


@dataclass(frozen=True)
class Overrides:
    name: str | None = None
    image: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    timestamp_unit: str | None = None


def read(source: str) -> Document:
    try:
        documents = list(read_source(source))
    except ManifestError as error:
        raise CommandError(str(error), ExitCode.INVALID) from error
    ours = [document for document in documents if is_ours(document.data)]
    if len(ours) != 1:
        raise CommandError(
            f"{source} must hold one AIPerfJob, AIPerfSweep or AIPerf config, and holds {len(ours)}",
            ExitCode.INVALID,
        )
    if len(documents) > 1:
        say(f"warning: {source} holds other documents too, which are not applied; use kubectl for those")
    return ours[0]


def checked(written: Document, overrides: Overrides) -> Document:
    """As a resource. Checks it as `validate` does, and prints the warnings."""
    _override_spec(written, overrides)
    document = as_resource(written, report := Report())
    if document is None:
        raise _refusal(report)
    _attach_baseline(document.data, Path(document.source).parent)
    _override_metadata(document.data, overrides)
    for warning in check(document).warnings:
        say(warning.describe("warning"))
    return document


def to_create(document: Document) -> tuple[Kind, Object]:
    resource = document.data
    # What `kubectl get -o yaml` adds belongs to the earlier resource.
    metadata = pick(resource["metadata"], "name", "generateName", "namespace", "labels", "annotations")
    kind = AIPERF_SWEEP if resource["kind"] == AIPERF_SWEEP.kind else AIPERF_JOB
    return kind, {"metadata": metadata, "spec": resource["spec"]}


def load(source: str, overrides: Overrides) -> tuple[Kind, Object]:
    return to_create(checked(read(source), overrides))


def check(document: Document) -> Report:
    report = Report()
    check_document(document, report)
    if report.errors:
        raise _refusal(report)
    return report


def check_text(manifest: str) -> Report:
    """Of one that a command wrote itself."""
    try:
        return check(next(parse_documents(manifest.encode(errors="surrogateescape"), "the manifest")))
    except ManifestError as error:
        raise CommandError(str(error), ExitCode.INVALID) from error


def _refusal(report: Report) -> CommandError:
    findings = "\n".join(error.describe("") for error in report.errors)
    return CommandError(f"the spec is invalid\n{findings}", ExitCode.INVALID)


def _attach_baseline(resource: Object, folder: Path) -> None:
    """The operator cannot read the user's files. Only what is a baseline file is sent to it."""
    match resource:
        case {"spec": {"thresholds": {"baseline": {"file": str(file)} as baseline}}} if not baseline.get(
            "data"
        ):
            try:
                documents = [each.data for each in read_source(str((folder / file).absolute()))]
                parse(Measurement, documents[0] if len(documents) == 1 else {}, "")
            except (ManifestError, SpecError) as error:
                raise CommandError(
                    "thresholds.baseline.file: "
                    f"{file} is not a file from `aiperf-operator baseline`: {error}",
                    ExitCode.INVALID,
                ) from error
            baseline["data"] = documents[0]


def _override_spec(written: Document, overrides: Overrides) -> None:
    """Leaves a part of the wrong type as it is, for the check to name."""
    spec = written.data.get("spec", written.data)
    if not isinstance(spec, dict):
        return
    if overrides.image:
        spec["image"] = overrides.image
    match spec.get("benchmark", spec):
        case {"endpoint": dict(endpoint)} if overrides.url:
            endpoint.pop("url", None)
            endpoint["urls"] = [overrides.url]
    match spec.get("benchmark", spec):
        case {"dataset": dict(dataset)} | {"datasets": [dict(dataset)]} if overrides.timestamp_unit:
            dataset.pop("timestamp_unit", None)
            dataset[UNIT_KEY] = overrides.timestamp_unit


def _override_metadata(resource: Object, overrides: Overrides) -> None:
    if isinstance(metadata := resource.setdefault("metadata", {}), dict):
        if overrides.name:
            metadata["name"] = overrides.name
        if overrides.labels and isinstance(labels := metadata.get("labels") or {}, dict):
            metadata["labels"] = labels | overrides.labels

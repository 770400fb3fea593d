"""From a file, which holds a resource or a plain AIPerf config, to the resource to create."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from aiperf_operator.api.base import parse
from aiperf_operator.api.baseline import Measurement
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.names import API_VERSION
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.output.display import say
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.validate.check import Report, check_document, is_ours
from aiperf_operator.validate.manifests import Document, ManifestError, parse_documents, read_source
from controller_runtime import Kind, Object
from controller_runtime.meta import pick

MAX_STEM = 28  # NVIDIA's client takes names of 35 characters


@dataclass(frozen=True)
class Overrides:
    name: str | None = None
    image: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


def load(source: str, overrides: Overrides) -> tuple[Kind, Object]:
    """Checks it as `validate` does, and prints the warnings."""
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
    document = ours[0]
    if "kind" not in document.data and "benchmark" in document.data:
        document = _wrap(document, source)
    _attach_baseline(document.data, Path(source).parent)
    _override(document, overrides)
    for warning in check(document).warnings:
        say(warning.describe("warning"))
    resource = document.data
    # What `kubectl get -o yaml` adds belongs to the earlier resource.
    metadata = pick(resource["metadata"], "name", "generateName", "namespace", "labels", "annotations")
    kind = AIPERF_SWEEP if resource["kind"] == AIPERF_SWEEP.kind else AIPERF_JOB
    return kind, {"metadata": metadata, "spec": resource["spec"]}


def check(document: Document) -> Report:
    report = Report()
    check_document(document, report)
    if report.errors:
        findings = "\n".join(error.describe("") for error in report.errors)
        raise CommandError(f"the spec is invalid\n{findings}", ExitCode.INVALID)
    return report


def check_text(manifest: str) -> Report:
    """Of one that a command wrote itself."""
    try:
        return check(next(parse_documents(manifest.encode(errors="surrogateescape"), "the manifest")))
    except ManifestError as error:
        raise CommandError(str(error), ExitCode.INVALID) from error


def _wrap(config: Document, source: str) -> Document:
    def camel_cased(node: Object) -> Object:
        renamed = {to_camel(key): value for key, value in node.items()}
        if len(renamed) < len(node):
            raise CommandError(
                f"{source} gives one key in both snake_case and camelCase; keep one", ExitCode.INVALID
            )
        config.lines[id(renamed)] = {to_camel(key): line for key, line in config.lines[id(node)].items()}
        return renamed

    spec = camel_cased(config.data)
    if isinstance(runs := spec.get("multiRun"), dict):
        runs = spec["multiRun"] = camel_cased(runs)
        if isinstance(runs.get("convergence"), dict):
            runs["convergence"] = camel_cased(runs["convergence"])
        if not spec.get("sweep") and (runs.get("numRuns") not in (None, 1) or runs.get("convergence")):
            order = {"iterationOrder": "independent"} if runs.get("convergence") else {}
            spec["sweep"] = {"type": "scenarios", "runs": [{"name": "base"}], **order}
    stem = re.sub("[^a-z0-9]+", "-", Path(source).stem.lower())[:MAX_STEM].strip("-") or "benchmark"
    resource = {
        "apiVersion": API_VERSION,
        "kind": (AIPERF_SWEEP if spec.get("sweep") else AIPERF_JOB).kind,
        "metadata": {"generateName": f"{stem}-"},
        "spec": spec,
    }
    return replace(config, data=resource)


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


def _override(document: Document, overrides: Overrides) -> None:
    """Leaves a part of the wrong type as it is, for the check to name."""
    resource = document.data
    if isinstance(metadata := resource.setdefault("metadata", {}), dict):
        if overrides.name:
            metadata["name"] = overrides.name
        if overrides.labels and isinstance(labels := metadata.get("labels") or {}, dict):
            metadata["labels"] = labels | overrides.labels
    if overrides.image and isinstance(resource.get("spec"), dict):
        resource["spec"]["image"] = overrides.image
    _give_lines(document, resource, document.line)


def _give_lines(document: Document, node: Any, line: int) -> None:
    """What was added is on its parent's line."""
    if isinstance(node, dict | list):
        lines = document.lines.setdefault(id(node), {})
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            _give_lines(document, value, lines.setdefault(key, line))

"""From an AIPerfJob's spec as stored to what the operator runs."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import orjson

from aiperf_operator.api.base import parse
from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.credentials import literal_credentials, redact_envelope
from aiperf_operator.api.engine_keys import ENGINE_KEYS
from aiperf_operator.api.errors import Note, Problem, SpecError, join_path
from aiperf_operator.api.job_spec import AIPerfJobSpec
from aiperf_operator.api.normalize import PATH, normalize_benchmark, path_as_written
from aiperf_operator.api.notes import benchmark_notes, environment_notes
from aiperf_operator.api.predicted_findings import predicted_findings, unmeasurable
from aiperf_operator.api.size_limits import oversized
from aiperf_operator.api.sweep_spec import AIPerfSweepSpec
from aiperf_operator.api.templates.render import find_templates, render
from aiperf_operator.api.templates.syntax import MAX_RENDERED_BYTES
from aiperf_operator.api.tree import check_depth

__all__ = ["Note", "ResolvedJob", "has_templates", "resolve_job", "spec_hash"]

_ENVELOPE_TYPES = {"benchmark": dict, "variables": dict, "randomSeed": int, "plot": dict}
_MUTABLE = {"AIPerfJob": AIPerfJobSpec.mutable, "AIPerfSweep": AIPerfSweepSpec.mutable}


@dataclass(frozen=True, slots=True)
class ResolvedJob:
    spec: AIPerfJobSpec
    benchmark: Benchmark
    envelope: dict[str, Any]  # the file for `aiperf profile --config`
    notes: list[Note]


def resolve_job(spec: dict[str, Any]) -> ResolvedJob:
    """Raises SpecError with every problem found. Blocks on a child process if `has_templates(spec)`."""
    check_depth(spec, "spec")
    problems: list[Problem] = []
    try:
        job = parse(AIPerfJobSpec, spec)
    except SpecError as error:
        problems += error.problems
    if not isinstance(written := spec.get("benchmark"), dict):
        raise SpecError(problems)
    try:
        envelope = _envelope(spec)
        config = _serialize(envelope)
        if _has_jinja_marks(config):
            envelope = render(envelope)
            config = _serialize(envelope)
        envelope["benchmark"] = normalize_benchmark(envelope["benchmark"])
    except SpecError as error:
        raise SpecError(problems + error.problems) from None
    _drop_nulls(envelope["benchmark"])
    problems += literal_credentials(spec, envelope)
    try:
        benchmark = parse(Benchmark, envelope["benchmark"], PATH)
    except SpecError as error:
        problems += (replace(p, path=path_as_written(p.path, written)) for p in error.problems)
    if not problems:
        problems += (replace(p, path=path_as_written(p.path, written)) for p in oversized(benchmark))
        figures = [(path, figure.metric_tag) for path, figure in job.thresholds.figures()]
        figures += [(join_path(f"{PATH}.slos", tag), tag) for tag in benchmark.slos or ()]
        problems += unmeasurable(figures, benchmark, job.cost)
    if problems:
        raise SpecError(problems)

    redact_envelope(spec, envelope)
    endpoint = envelope["benchmark"]["endpoint"]
    benchmark.endpoint.urls = endpoint["urls"]
    benchmark.endpoint.api_key = endpoint.get("apiKey")
    benchmark.endpoint.headers = endpoint.get("headers", {})
    notes = [
        *_default_stop_conditions(benchmark, envelope["benchmark"]["phases"], written),
        *benchmark_notes(benchmark, envelope["benchmark"], written),
        *environment_notes(config.decode(), job.pod_template.env),
        *job.pod_template.notes(),
        *predicted_findings(job, benchmark),
    ]
    return ResolvedJob(job, benchmark, envelope, notes)


def has_templates(spec: dict[str, Any]) -> bool:
    try:
        envelope = _envelope(spec)
        if not _has_jinja_marks(_serialize(envelope)):
            return False
        check_depth(envelope, "spec")
    except SpecError:
        return False  # resolve_job refuses it before any template runs
    return bool(find_templates(envelope))


def spec_hash(kind: str, spec: dict[str, Any]) -> str:
    """Changes when any immutable field does, which CEL does not always see inside free-form nodes."""
    fixed = {key: value for key, value in spec.items() if key not in _MUTABLE[kind]}
    try:
        text = orjson.dumps(fixed, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        text = b""  # nested far too deeply to be accepted
    return hashlib.sha256(text).hexdigest()[:32]


def _envelope(spec: dict[str, Any]) -> dict[str, Any]:
    envelope = {key: spec[key] for key, kind in _ENVELOPE_TYPES.items() if isinstance(spec.get(key), kind)}
    if "variables" in envelope:
        envelope["variables"] = dict(envelope["variables"])
    return envelope


def _serialize(envelope: dict[str, Any]) -> bytes:
    try:
        config = orjson.dumps(envelope)
    except orjson.JSONEncodeError:
        raise SpecError([Problem("spec", "holds a value that JSON cannot carry")]) from None
    if len(config) > MAX_RENDERED_BYTES:
        cause = f"is larger than {MAX_RENDERED_BYTES >> 10} KiB, and must fit in a ConfigMap"
        raise SpecError([Problem(PATH, cause, "Mount large data as a file, and name it in dataset.path.")])
    return config


def _has_jinja_marks(config: bytes) -> bool:
    return b"{{" in config or b"{%" in config  # JSON has neither outside its strings


def _drop_nulls(benchmark: dict[str, Any]) -> None:
    """The apiserver drops a null only where the CRD names the key; this gives the rest the same meaning."""
    sections = [benchmark, *(benchmark.get(key) for key in ("endpoint", "runtime", "artifacts", "tokenizer"))]
    for key in ("phases", "datasets"):
        if isinstance(benchmark.get(key), list):
            sections += benchmark[key]
    for section in sections:
        if isinstance(section, dict):
            for key in [key for key, value in section.items() if value is None and key in ENGINE_KEYS]:
                del section[key]


def _default_stop_conditions(
    benchmark: Benchmark, phases: list[dict[str, Any]], written: dict[str, Any]
) -> list[Note]:
    notes = []
    for index, phase in enumerate(benchmark.phases):
        if requests := phase.default_requests():
            phase.requests = phases[index]["requests"] = requests
            path = path_as_written(f"{PATH}.phases[{index}]", written)
            message = f"{path}: has no requests, duration or sessions, so it stops after {requests} requests"
            notes.append(Note("StopConditionDefaulted", message))
    return notes

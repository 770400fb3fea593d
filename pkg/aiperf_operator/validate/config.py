"""From an AIPerf config, in any spelling that the engine takes, to a resource with the same meaning."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from aiperf_operator.api.base import is_pending
from aiperf_operator.api.engine_keys import FIELDS, ROOT, canonical_key
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.api.names import API_VERSION
from aiperf_operator.api.normalize import PATH
from aiperf_operator.api.schema import (
    INTEGER_OR_TEMPLATE,
    KINDS,
    NUMBER_OR_TEMPLATE,
    TEMPLATE,
    Schema,
    resource_schema,
)
from aiperf_operator.api.templates.render import render
from aiperf_operator.api.tree import check_depth, leaves
from aiperf_operator.validate.manifests import Document, read_source
from aiperf_operator.validate.variables import fill_in, from_secret, typed

MAX_STEM = 28  # NVIDIA's client takes names of 35 characters

_SHORTHANDS = ("model", "dataset", "warmup", "profiling")
_RESULTS_ARE_STORED = "the results service stores the files, and `aiperf-operator results` fetches them"
_OPERATOR_SETS = "the operator sets it"
_WITHOUT_EFFECT = {
    "artifacts": {"dir": _RESULTS_ARE_STORED},
    "runtime": dict.fromkeys(
        ("ui", "serviceRunType", "communication", "apiPort", "apiHost", "datasetApiBaseUrl"), _OPERATOR_SETS
    ),
}
_SWITCH_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_TYPE_BY_PATTERN = {INTEGER_OR_TEMPLATE: "integer", NUMBER_OR_TEMPLATE: "number", TEMPLATE: "boolean"}
_JINJA_TAG = re.compile(r"\{[{%][^{}]*")


def to_resource(config: Document) -> Document:
    """Raises SpecError, or ManifestError for a file that the config names."""
    check_depth(config.data, "spec")
    spec, credentials = fill_in(spelled_out(config.data), os.environ)
    unused: list[Problem] = []
    if isinstance(runs := spec.get("multiRun"), dict):
        runs = spec["multiRun"] = _camel_cased(runs, "spec.multiRun")
        if isinstance(runs.get("convergence"), dict):
            runs["convergence"] = _camel_cased(runs["convergence"], "spec.multiRun.convergence")
    if isinstance(spec.get("plot"), str):
        plots = [each.data for each in read_source(str(Path(config.source).parent / spec["plot"]))]
        spec["plot"] = plots[0] if plots else {}
    if isinstance(spec.get("benchmark"), dict):
        unused += _drop_unused(spec["benchmark"])
        spec = _long_forms(spec)
        spec |= _rendered_settings(spec)
    spec = _as_schema_wants(spec, resource_schema(KINDS["AIPerfSweep"])["properties"]["spec"])
    _sweep_trials(spec)
    stem = name_stem(Path(config.source).stem)
    from_secret(spec, f"{stem}-credentials", list(credentials))
    resource = {
        "apiVersion": API_VERSION,
        "kind": "AIPerfSweep" if spec.get("sweep") else "AIPerfJob",
        "metadata": {"generateName": f"{stem}-"},
        "spec": spec,
    }
    warnings = [(config.line_of_spec(each.path), str(each)) for each in unused]
    return replace(config, data=resource, warnings=warnings, written=config, credentials=credentials)


def spelled_out(config: dict[str, Any]) -> dict[str, Any]:
    """With its top keys as a resource's spec has them."""
    return _nested(_camel_cased(config, "spec"))


def name_stem(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:MAX_STEM].strip("-") or "benchmark"


def _camel_cased(node: dict[str, Any], path: str) -> dict[str, Any]:
    renamed = {to_camel(key): value for key, value in node.items()}
    if len(renamed) < len(node):
        raise SpecError([Problem(path, "gives one key in both snake_case and camelCase", "Keep one.")])
    return renamed


def _nested(config: dict[str, Any]) -> dict[str, Any]:
    """An older config has the sections of `benchmark` at its top."""
    flat = {key: value for key, value in config.items() if key in FIELDS[ROOT] or key in _SHORTHANDS}
    benchmark = config.get("benchmark", {})
    if not flat or not isinstance(benchmark, dict):
        return config
    if twice := flat.keys() & set(map(canonical_key, benchmark)):
        raise SpecError(Problem(f"spec.{key}", "is also given under benchmark", "Keep one.") for key in twice)
    if isinstance(flat.get("dataset"), dict):
        flat["dataset"] = {"name": "main"} | flat["dataset"]  # by which a sweep's paths know it
    return {key: value for key, value in config.items() if key not in flat} | {"benchmark": benchmark | flat}


def _drop_unused(benchmark: dict[str, Any]) -> Iterator[Problem]:
    """Removes each key that would be accepted and change nothing, and says so."""

    def drop(section: dict[str, Any], path: str, key: str, why: str) -> Problem:
        del section[key]
        return Problem(f"{PATH}.{path}.{key}", f"is not used: {why}")

    for name, reasons in _WITHOUT_EFFECT.items():
        if isinstance(section := benchmark.get(name), dict):
            for key in list(section):
                if why := reasons.get(canonical_key(key)):
                    yield drop(section, name, key, why)
    if isinstance(artifacts := benchmark.get("artifacts"), dict):
        for key in ("summary", "records"):
            if artifacts.get(key) in (False, []):
                yield drop(artifacts, "artifacts", key, "the verdict needs that file")
    if isinstance(endpoint := benchmark.get("endpoint"), dict) and {"url", "urls"} <= endpoint.keys():
        yield drop(endpoint, "endpoint", "url", "urls takes its place")


def _long_forms(spec: dict[str, Any]) -> dict[str, Any]:
    """Rewrites the two shorthands that the CRD's schema rules out, also where a template reads them."""
    benchmark, renamed = spec["benchmark"], {}
    if isinstance(endpoint := benchmark.get("endpoint"), dict) and "url" in endpoint:
        url = endpoint.pop("url")
        benchmark["endpoint"] = {"urls": url if isinstance(url, list) else [url]} | endpoint
        renamed[r"\bendpoint\.url\b"] = "endpoint.urls" if isinstance(url, list) else "endpoint.urls[0]"
    phases = benchmark.get("phases")
    if isinstance(phases, dict) and "type" in phases and not {"warmup", "profiling"} & benchmark.keys():
        benchmark["profiling"] = benchmark.pop("phases")
        renamed[r"\bphases\b(?=\.)"] = "profiling"

    def in_tag(tag: re.Match[str]) -> str:
        text = tag[0]
        for old, new in renamed.items():
            text = re.sub(old, new, text)
        return text

    def rename(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: rename(child) for key, child in node.items()}
        if isinstance(node, list):
            return [rename(child) for child in node]
        return _JINJA_TAG.sub(in_tag, node) if isinstance(node, str) else node

    return {key: rename(value) for key, value in spec.items()}


def _rendered_settings(spec: dict[str, Any]) -> dict[str, Any]:
    """The engine renders Jinja in these too, and a resource holds plain values there."""
    settings = {key: spec[key] for key in ("multiRun", "randomSeed") if is_pending(*leaves(spec.get(key)))}
    if not settings:
        return {}
    context = {key: spec[key] for key in ("benchmark", "variables") if isinstance(spec.get(key), dict)}
    rendered = render(context | settings)
    return {key: rendered[key] for key in settings}


def _as_schema_wants(value: Any, schema: Schema) -> Any:
    """The engine takes "3" for 3, "true" for true, and its choices in any case. The apiserver does not."""
    if isinstance(value, dict):
        known = schema.get("properties", {})
        return {key: _as_schema_wants(item, known.get(canonical_key(key), {})) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_schema_wants(item, schema.get("items", {})) for item in value]
    options = [schema, *schema.get("anyOf", ())]
    for choice in (choice for option in options for choice in option.get("enum", ())):
        if str(value).lower().replace("-", "_") == choice.lower().replace("-", "_"):
            return choice
    wanted = schema.get("type") or _TYPE_BY_PATTERN.get(schema.get("pattern", ""))
    if wanted == "boolean":
        return _SWITCH_WORDS.get(str(value).lower(), value)
    return typed(value) if wanted in ("integer", "number") and isinstance(value, str) else value


def _sweep_trials(spec: dict[str, Any]) -> None:
    """Only a sweep runs several trials, and only one of independent order can end them once they agree."""
    runs = spec.get("multiRun")
    if not isinstance(runs, dict):
        return
    if not spec.get("sweep") and (runs.get("numRuns") not in (None, 1) or runs.get("convergence")):
        spec["sweep"] = {"type": "scenarios", "runs": [{"name": "base"}]}
    sweep = spec.get("sweep")
    is_fixed = isinstance(sweep, dict) and sweep.get("type") != "adaptive_search"
    if runs.get("convergence") and is_fixed and "iteration_order" not in spec["sweep"]:
        spec["sweep"].setdefault("iterationOrder", "independent")

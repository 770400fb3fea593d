"""What differs between two specs, however each is spelled."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiperf_operator.api.base import is_pending, parse
from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.common_spec import CommonSpec
from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.api.tree import leaves

Json = dict[str, Any]

# Any other key under `benchmark` counts as workload, so one that a later engine adds errs on the safe side.
# A seed only draws another sample of the same workload.
_SAME_WORKLOAD = re.compile(
    r"benchmark\.(models|artifacts|runtime|logging|gpuTelemetry|serverMetrics|networkLatency|otel|mlflow|wandb"
    r"|endpoint\.(urls|urlStrategy|path|apiKey|headers|transport|waitForModel\w+)"
    r"|dataset\.(name|randomSeed)|(warmup|profiling)(\[\d+\])?\.name)(\.|$)"
    r"|sweep\.(cooldown_?[sS]econds|sla_?[fF]ilters|objectives|recipe_?[nN]ame|iteration_?[oO]rder|same_?[sS]eed)$"
)
_FEEDS_TEMPLATES = re.compile(r"(?:variables|podTemplate\.env)\.([^.]+)")
_NO_EFFECT = ("cancel", "ttlSecondsAfterFinished", "resultsTtlDays", "keepFailedPods", "noSweepTable")


@dataclass(frozen=True, slots=True)
class SpecDifference:
    path: str  # under `spec`, such as benchmark.profiling.concurrency
    a: Any  # None where it is not set
    b: Any
    changes_workload: bool

    @property
    def changes_prompts(self) -> bool:
        return self.path == "randomSeed" or self.path.startswith(("benchmark.dataset", "benchmark.tokenizer"))


def workload_differences(spec_a: Json, spec_b: Json) -> list[SpecDifference]:
    """Those that change the workload come first. Credentials are blanked. Raises SpecError.

    Templates are not rendered: a variable changes the workload if a field that does so mentions it.
    """
    specs = [redact_spec(spec_a), redact_spec(spec_b)]
    benchmarks = [normalize_benchmark(spec.get("benchmark") or {}) for spec in specs]
    with suppress(SpecError):  # a template in the load's size; both are then compared as written
        benchmarks = [_with_defaults(each) for each in benchmarks]
    a, b = (dict(_flatten(_canonical(*pair), "")) for pair in zip(specs, benchmarks, strict=True))
    mentioned = _mentioned(a) | _mentioned(b)

    def changes_workload(path: str) -> bool:
        feed = _FEEDS_TEMPLATES.match(path)
        return feed[1] in mentioned if feed else _is_workload(path)

    found = [
        SpecDifference(path, a.get(path), b.get(path), changes_workload(path))
        for path in sorted(a.keys() | b.keys())
        if a.get(path) != b.get(path)
    ]
    return sorted(found, key=lambda each: not each.changes_workload)


def _is_workload(path: str) -> bool:
    return path.startswith(("benchmark.", "sweep.")) and not _SAME_WORKLOAD.match(path)


def _with_defaults(benchmark: Json) -> Json:
    typed = parse(Benchmark, benchmark)
    for phase in typed.phases:
        phase.requests = phase.default_requests() or phase.requests
        phase.exclude_from_results = None  # it only repeats `kind`
    return typed.model_dump(by_alias=True, exclude={"dataset"}, warnings=False)


def _canonical(spec: Json, benchmark: Json) -> Json:
    """Lists become mappings where a place in the list means nothing: a warm-up must not shift the phases."""
    defaults = {
        field.alias or name: field.default
        for name, field in CommonSpec.model_fields.items()
        if isinstance(field.default, str | int | float)
    }
    result = {key: value for key, value in (defaults | spec).items() if key not in _NO_EFFECT}
    benchmark = dict(benchmark)
    if _are_mappings(benchmark.get("datasets")) and len(benchmark["datasets"]) == 1:
        benchmark["dataset"] = _with_plain_lengths(benchmark.pop("datasets")[0])
    if _are_mappings(benchmark.get("phases")):
        seen: Counter[str] = Counter()
        for phase in benchmark.pop("phases"):
            kind = "warmup" if phase.get("kind") == "warmup" else "profiling"
            benchmark[f"{kind}[{seen[kind]}]" if seen[kind] else kind] = phase
            seen[kind] += 1
    pod = result.get("podTemplate")
    if isinstance(pod, dict) and _are_mappings(pod.get("env")):
        env = {str(each.get("name")): each.get("value", each.get("valueFrom")) for each in pod["env"]}
        result["podTemplate"] = pod | {"env": env}
    return result | {"benchmark": benchmark}


def _with_plain_lengths(dataset: Json) -> Json:
    """`isl: {mean: 128, stddev: 0}` means `isl: 128`."""
    if not isinstance(dataset.get("prompts"), dict):
        return dataset
    prompts = dict(dataset["prompts"])
    for key in ("isl", "osl"):
        length = prompts.get(key)
        if isinstance(length, dict) and not length.get("stddev"):
            match {name: value for name, value in length.items() if name not in ("stddev", "type")}:
                case {"mean": only, **rest} | {"value": only, **rest} if not rest:
                    prompts[key] = only
    return dataset | {"prompts": prompts}


def _are_mappings(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, dict) for item in items)


def _flatten(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _flatten(child, f"{path}.{key}" if path else key)
    elif node is not None and node != []:
        yield path, node


def _mentioned(fields: Json) -> set[str]:
    """The words in the workload's templates, and in those of the fields that they lead to."""
    words: dict[str, set[str]] = {}  # by the name that a template would use for the field
    found: set[str] = set()
    for path, value in fields.items():
        if own := {word for leaf in leaves(value) if is_pending(leaf) for word in re.findall(r"\w+", leaf)}:
            if _is_workload(path):
                found |= own
            elif feed := _FEEDS_TEMPLATES.match(path):
                words.setdefault(feed[1], set()).update(own)
    pending = list(found)
    while pending:
        more = words.pop(pending.pop(), set()) - found
        found |= more
        pending += more
    return found

"""The AIPerfJob spec of one run."""

import re
from typing import Any

from aiperf_operator.api.cost import Cost
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.api.sweep_block import PRECISION_REQUESTS, AdaptiveSearch
from aiperf_operator.sweep.expand import apply_values
from aiperf_operator.sweep.ledger import Proposed
from aiperf_operator.sweep.paths import Document, template_text

Phase = dict[str, Any]

USUAL_REQUESTS = PRECISION_REQUESTS["normal"]
_SWEEP_ONLY = frozenset(
    {"sweep", "multiRun", "childMetadata", "parallelism", "cancel", "ttlSecondsAfterFinished"}
    | {"failurePolicy", "benchmark", "variables", "randomSeed"}
)
_NOT_IN_WARMUP = ("requests", "sessions", "seamless", "excludeFromResults", "sla", "failedRequestThreshold")


def job_spec(sweep_spec: dict[str, Any], document: Document, seed: int | None, *, warmup: bool) -> Document:
    spec = {key: value for key, value in sweep_spec.items() if key not in _SWEEP_ONLY}
    benchmark = normalize_benchmark(document["benchmark"])  # swept values may be shorthand themselves
    # A template may read the warm-up phase, or count on its place in the list.
    if not warmup and not re.search(r"\bwarmup\b|\bphases\s*(\[|\.\d)", template_text(document)):
        first, *rest = (phase for phase in benchmark["phases"] if phase.get("kind") != "warmup")
        benchmark = benchmark | {"phases": [_without(first, "seamless"), *rest]}
    spec["benchmark"] = benchmark
    if document["variables"]:
        spec["variables"] = document["variables"]
    if "baseline" in (thresholds := spec.get("thresholds") or {}):  # the sweep is judged as a whole
        spec["thresholds"] = _without(thresholds, "baseline")
    if "copyOf" in (spec.get("server") or {}):  # `aimed_at` names the copy
        del spec["server"]
    if seed is not None:
        spec["randomSeed"] = seed
    if retries := (sweep_spec.get("failurePolicy") or {}).get("retries"):
        spec["failurePolicy"] = {"retries": retries}
    return spec


def aimed_at(spec: Document, address: str, port: int, labels: dict[str, str], cost: Cost | None) -> Document:
    """A job's spec for a copy of the server. No URL is left that could lead to the live one."""
    benchmark, host = spec["benchmark"], f"[{address}]" if ":" in address else address
    # What comes before /v1 is a gateway's route.
    written = str(benchmark["endpoint"]["urls"][0])
    route = "".join(re.split(r"[?#]", written)[0].rpartition("://")[2].partition("/v1")[1:])
    endpoint = benchmark["endpoint"] | {"urls": [f"http://{host}:{port}{route}"]}
    benchmark = benchmark | {"endpoint": endpoint}
    if isinstance(scraping := benchmark.get("serverMetrics"), dict):
        benchmark["serverMetrics"] = _without(scraping, "urls")
    priced = {"cost": cost.model_dump(by_alias=True, exclude_none=True)} if cost else {}
    return spec | priced | {"benchmark": benchmark, "server": {"selector": labels, "port": port}}


def probe_document(search: AdaptiveSearch, base: Document, values: dict[str, float]) -> Document:
    """A search's probe: `base` at a point, with enough requests and warm-up for its verdict to hold."""
    document = apply_values(base, values)
    benchmark = document["benchmark"]
    phases = benchmark.get("phases")
    if not isinstance(phases, list) or not all(isinstance(phase, dict) for phase in phases):
        return document  # which validation then refuses
    phases = [_sized(search, phase) for phase in phases]
    measured = [phase for phase in phases if phase.get("kind") != "warmup"]
    if (seconds := search.sla_warmup_seconds) and measured:
        warmup = {"name": "warmup", "kind": "warmup", "duration": seconds}
        phases = [_without(measured[0], *_NOT_IN_WARMUP) | warmup, *measured]
    return document | {"benchmark": benchmark | {"phases": phases}}


def resized(document: Document, proposal: Proposed) -> Document:
    """With the size that the search gave this probe."""
    size, benchmark = proposal.size, document["benchmark"]
    fields = {"requests": size.requests, "concurrencyRamp": size.ramp_seconds}
    if not (given := {key: value for key, value in fields.items() if value}):
        return document
    dropped = ("duration", "gracePeriod") if proposal.is_scout else ()
    phases = [
        phase if phase.get("kind") == "warmup" else _without(phase, *dropped) | given
        for phase in benchmark["phases"]
    ]
    return document | {"benchmark": benchmark | {"phases": phases}}


def _sized(search: AdaptiveSearch, phase: Phase) -> Phase:
    if phase.get("kind") == "warmup":
        return phase
    if search.sla_precision and "requests" in phase:
        cause = f"slaPrecision sets the number of requests, and so does phase {phase.get('name')!r}"
        raise SpecError([Problem("spec.sweep.slaPrecision", cause, "Remove one of the two.")])
    searched = any(each.path.rpartition(".")[2] == "requests" for each in search.search_space)
    # Fewer requests than slots would never bring the load about.
    slots = [2 * phase[key] for key in ("concurrency", "users") if isinstance(phase.get(key), int)]
    # In a phase with a rate, concurrency is only a cap.
    if isinstance(phase.get("requests"), int) and phase.get("type") == "concurrency" and not searched:
        return phase | {"requests": max([phase["requests"], *slots])}
    stops = phase.keys() & {"requests", "duration", "sessions"} or phase.get("type") == "fixed_schedule"
    if stops and not search.sla_precision:
        return phase
    return phase | {"requests": max([search.precision_requests or USUAL_REQUESTS, *slots])}


def _without(phase: Phase, *keys: str) -> Phase:
    return {key: value for key, value in phase.items() if key not in keys}

"""The rules that span a sweep's parts, and the validation of each variation as a job."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from aiperf_operator.api.credentials import redact_spec
from aiperf_operator.api.errors import Note, Problem, SpecError
from aiperf_operator.api.predicted_findings import LOAD_NOT_REACHED, unmeasurable
from aiperf_operator.api.resolve import ResolvedJob, resolve_job
from aiperf_operator.api.sweep_block import (
    AdaptiveSearch,
    FixedSweep,
    GridSweep,
    LatinHypercubeSweep,
    SobolSweep,
    Sweep,
    ZipSweep,
)
from aiperf_operator.api.sweep_spec import AIPerfSweepSpec, ChildMetadata
from aiperf_operator.sweep.child import job_spec
from aiperf_operator.sweep.expand import Variation, count_variations
from aiperf_operator.sweep.paths import Document, PathError, full_path, locate
from aiperf_operator.sweep.tune.space import Space
from aiperf_operator.sweep.unused import unused_variables

MAX_VARIATIONS = 2_000
MAX_RUNS = 10_000
MAX_REPORTED_VARIATIONS = 3

_NAME = "[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_LABEL_VALUE = re.compile(f"({_NAME})?")
_METADATA_KEY = re.compile(f"([a-z0-9][a-z0-9.-]{{0,252}}/)?{_NAME}")


def check_sweep(spec: AIPerfSweepSpec, sweep: Sweep) -> None:
    """Needs no expansion, so a sweep of any size is refused at once."""
    if isinstance(sweep, AdaptiveSearch):
        variations = max(1, len(sweep.scenarios)) * sweep.max_iterations
    else:
        variations = count_variations(sweep)
        if spec.multi_run.convergence and sweep.iteration_order == "repeated":
            cause = "iterationOrder 'repeated', the default, is incompatible with multiRun.convergence"
            raise _error("spec.sweep.iterationOrder", cause, "Set it to 'independent'.")
    if spec.thresholds.baseline and (isinstance(sweep, AdaptiveSearch) or spec.multi_run.num_runs < 2):
        cause = "a sweep's gate compares the trials of fixed variations, and one trial cannot tell"
        raise _error(
            "spec.thresholds.baseline", cause, "Use no search, and set multiRun.numRuns to 2 or more."
        )
    if (
        spec.thresholds.baseline
        and isinstance(sweep, SobolSweep | LatinHypercubeSweep)
        and sweep.seed is None
    ):
        cause = "without a seed each sweep samples other points, which a gate cannot compare"
        raise _error("spec.sweep.seed", cause, "Set it.")
    runs = variations * spec.multi_run.num_runs
    if variations > MAX_VARIATIONS or runs > MAX_RUNS:
        cause = (
            f"{variations:,} variations and {runs:,} runs is over the limit of "
            f"{MAX_VARIATIONS:,} variations and {MAX_RUNS:,} runs"
        )
        raise _error("spec.sweep", cause, "Split the sweep, or sample the space with type: sobol.")
    _check_child_metadata(spec.child_metadata)


def check_variations(
    spec: dict[str, Any], typed: AIPerfSweepSpec, sweep: Sweep, groups: Iterable[Sequence[Variation]]
) -> tuple[list[tuple[str, ...]], list[Note], float]:
    """Resolves each as a job. Returns each group's URLs, one note of each kind, and the fewest requests."""
    if unused := list(unused_variables(spec, sweep)):
        raise SpecError(unused)
    endpoints = []
    notes: dict[str, Note] = {}
    problems: dict[tuple[str, str], Problem] = {}
    invalid, fewest_requests = 0, math.inf
    for group in groups:
        urls: list[str] = []
        for variation in group:
            try:
                resolved = resolve_job(job_spec(spec, variation.document, None, warmup=True))
                _check_fits_a_sweep(sweep, variation, resolved.envelope["benchmark"])
                _check_can_be_judged(typed, sweep, resolved)
            except SpecError as error:
                for found in error.problems:
                    problems.setdefault((found.path, found.cause), _in_variation(found, variation, sweep))
                if (invalid := invalid + 1) == MAX_REPORTED_VARIATIONS:
                    raise SpecError(list(problems.values())) from None
                continue
            urls += resolved.benchmark.endpoint.urls
            counts = [phase.requests for phase in resolved.benchmark.phases if phase.kind != "warmup"]
            fewest_requests = min(fewest_requests, sum(count or math.inf for count in counts))
            for note in resolved.notes:
                notes.setdefault(note.reason, note)
        endpoints.append(tuple(dict.fromkeys(urls)))
    if problems:
        raise SpecError(list(problems.values()))
    return endpoints, list(notes.values()), fewest_requests


def check_tuning(spec: AIPerfSweepSpec, space: Space, endpoints: Sequence[tuple[str, ...]]) -> None:
    if problems := list(space.problems()):
        raise SpecError(problems)
    if len(set(endpoints)) > 1:
        cause = "the variations differ in endpoint, but with server.copyOf all load goes to the copies"
        raise _error("spec.sweep", cause, "Compare servers with server.variants.")
    if spec.thresholds.baseline:
        cause = "a gate compares one server with its past, and server.copyOf measures several"
        raise _error("spec.thresholds.baseline", cause, "Remove one of the two.")
    own_prices = [each.cost for each in space.spec.variants or () if each.cost]
    if own_prices and not (spec.cost and all(each.currency == spec.cost.currency for each in own_prices)):
        cause = "a variant has a price, so the present settings need one in the same currency"
        raise _error("spec.cost", cause, "Set it.")


def find_load_path(sweep: FixedSweep, base: Document) -> str | None:
    """The parameter whose higher values `earlyStop` skips."""
    if not isinstance(sweep, GridSweep | ZipSweep) or sweep.early_stop is None:
        return None
    where = "spec.sweep.earlyStop.load"
    addresses = {path: locate(base, path) for path in sweep.parameters}
    try:
        wanted = locate(base, sweep.early_stop.load) if sweep.early_stop.load else None
    except PathError as error:
        raise _error(where, error.cause, error.fix) from None
    loads = [
        path
        for path, address in addresses.items()
        if address == wanted or (wanted is None and address[-1] in ("concurrency", "rate", "users"))
    ]
    if len(loads) != 1:
        raise _error(where, "it is not clear which parameter is the load", f"Name one of {list(addresses)}.")
    if not all(type(value) in (int, float) and value > 0 for value in sweep.parameters[loads[0]]):
        raise _error(
            where, f"the values of {loads[0]!r} are not all positive numbers", "Name another parameter."
        )
    return full_path(loads[0])


def search_notes(sweep: Sweep) -> list[Note]:
    if not isinstance(sweep, AdaptiveSearch) or sweep.finds_boundary:
        return []
    choices = {
        f"optunaSampler: {sweep.optuna_sampler}": sweep.optuna_sampler != "tpe",
        f"optunaAcquisition: {sweep.optuna_acquisition}": sweep.optuna_acquisition is not None,
        "constraintMode: eic": sweep.constraint_mode == "eic",
    }
    asked = [choice for choice, needs_pytorch in choices.items() if needs_pytorch]
    message = f"The search runs on Optuna's TPE sampler, as PyTorch would be needed for {', '.join(asked)}"
    return [Note("SamplerSubstituted", message)] if asked else []


def _check_child_metadata(metadata: ChildMetadata) -> None:
    """The apiserver would refuse these only child by child."""
    for kind, entries in (("labels", metadata.labels), ("annotations", metadata.annotations)):
        for key, value in entries.items():
            if not _METADATA_KEY.fullmatch(key) or (kind == "labels" and not _LABEL_VALUE.fullmatch(value)):
                fix = "Use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end."
                raise _error(f"spec.childMetadata.{kind}", f"the entry {key[:100]!r} is not valid", fix)


def _check_fits_a_sweep(sweep: Sweep, variation: Variation, benchmark: dict[str, Any]) -> None:
    if (benchmark.get("runtime") or {}).get("ui") == "dashboard":
        cause = "the dashboard UI is incompatible with parameter sweeps"
        raise _error("spec.benchmark.runtime.ui", cause, "Remove it, or set it to none.")
    if benchmark.get("scenario") and not benchmark.get("unsafeOverride"):
        cause = f"scenario {benchmark['scenario']!r} locks one configuration, so it cannot be swept"
        raise _error("spec.benchmark.scenario", cause, "Remove it, or set benchmark.unsafeOverride.")
    if isinstance(sweep, AdaptiveSearch) and any(phase.get("adaptiveScale") for phase in benchmark["phases"]):
        cause = "a phase with adaptiveScale sets its own load, so adaptive_search cannot"
        raise _error("spec.benchmark.phases", cause, "Use one or the other.")
    urls = [value for path, value in variation.values.items() if path.startswith("endpoint.url")]
    shown = {
        "benchmark": {"endpoint": {"urls": [u for v in urls for u in (v if isinstance(v, list) else [v])]}}
    }
    if urls and redact_spec(shown) != shown:
        cause = "a swept URL holds credentials, which would show in labels and results"
        raise _error("spec.sweep", cause, "Send them in a Secret-backed header.")


def _check_can_be_judged(spec: AIPerfSweepSpec, sweep: Sweep, job: ResolvedJob) -> None:
    figures = [(path, each.metric_tag) for path, each in spec.thresholds.figures()]
    figures += [("spec.sweep.slaFilters", each.metric_tag) for each in sweep.sla_filters]
    figures += [("spec.sweep.objectives", each.metric) for each in sweep.objectives]
    if convergence := spec.multi_run.convergence:
        figures.append(("spec.multiRun.convergence.metric", convergence.metric))
    if isinstance(sweep, GridSweep | ZipSweep) and sweep.early_stop:
        figures.append(("spec.sweep.earlyStop.metric", sweep.early_stop.metric))
    if isinstance(sweep, AdaptiveSearch):
        figures += [("spec.sweep.slaTiers", each.metric_tag) for t in sweep.sla_tiers for each in t.filters]
        figures += [("spec.sweep.outcomeConstraints", each.metric) for each in sweep.outcome_constraints]
        if any(note.reason == LOAD_NOT_REACHED for note in job.notes):
            cause = (
                "a phase ends before its concurrency is reached, so a load would pass that was never applied"
            )
            raise _error(
                "spec.benchmark", cause, "Raise its requests or sessions, or give it only a duration."
            )
    if problems := list(unmeasurable(figures, job.benchmark, spec.cost)):
        raise SpecError(problems)


def _in_variation(problem: Problem, variation: Variation, sweep: Sweep) -> Problem:
    if isinstance(sweep, AdaptiveSearch):
        real = any(each.kind == "real" for each in sweep.search_space) and "integer" in problem.cause
        fix = "Set kind: int on its dimension of searchSpace." if real else problem.fix
        return Problem(problem.path, f"{problem.cause.removesuffix('.')} (at {variation.label[:200]})", fix)
    may_be_secret = "://" in variation.label or "credential" in problem.cause
    name = "" if may_be_secret else f": {variation.label[:200]}"
    return Problem(
        problem.path, f"{problem.cause.removesuffix('.')} (in variation {variation.index}{name})", problem.fix
    )


def _error(path: str, cause: str, fix: str) -> SpecError:
    return SpecError([Problem(path, cause, fix)])

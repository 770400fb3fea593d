"""The variations of a sweep whose points are known beforehand."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from aiperf_operator.analysis.import_lock import IMPORTING
from aiperf_operator.api.credentials import is_credential_path, redact_spec
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.api.sweep_block import (
    FixedSweep,
    GridSweep,
    LatinHypercubeSweep,
    SamplingDimension,
    Scenario,
    ScenarioSweep,
    SearchDimension,
    SobolSweep,
    ZipSweep,
)
from aiperf_operator.sweep.paths import Address, Document, PathError, assign, full_path, locate
from aiperf_operator.sweep.scenario import merge_scenario

MAX_VALUES_TEXT = 16 * 2**20  # each variation's values are repeated in its label and in the results


@dataclass(frozen=True, slots=True)
class Variation:
    index: int
    label: str
    values: dict[str, Any]
    document: Document
    seed_key: str = ""  # variations that share one get the same prompts


def count_variations(sweep: FixedSweep) -> int:
    match sweep:
        case GridSweep():
            return math.prod(len(values) for values in sweep.parameters.values())
        case ZipSweep():
            return max((len(values) for values in sweep.parameters.values()), default=1)
        case ScenarioSweep():
            return len(sweep.runs)
        case _:
            return sweep.samples


def expand(sweep: FixedSweep, base: Document, sampler_seed: int) -> Iterator[Variation]:
    if isinstance(sweep, ScenarioSweep):
        yield from expand_scenarios(sweep.runs, base, "spec.sweep.runs")
        return
    rows: Iterable[Sequence[Any]]
    if isinstance(sweep, GridSweep | ZipSweep):
        check_paths(base, sweep.parameters, "spec.sweep.parameters")
        columns = dict(sorted((full_path(path), values) for path, values in sweep.parameters.items()))
        paths, numbered = list(columns), False
        combine = itertools.product if isinstance(sweep, GridSweep) else zip
        rows = combine(*columns.values()) if columns else [()]
    else:
        check_paths(base, [dimension.path for dimension in sweep.dimensions], "spec.sweep.dimensions")
        paths = [full_path(dimension.path) for dimension in sweep.dimensions]
        numbered = sweep.label_format == "index"
        rows = _sample(sweep, sampler_seed if sweep.seed is None else sweep.seed)
    room = MAX_VALUES_TEXT
    for index, row in enumerate(rows):
        values = dict(zip(paths, row, strict=True))
        spelt_out = ", ".join(f"{path}={value}" for path, value in values.items()) or "base"
        if (room := room - len(spelt_out)) < 0:
            cause = f"the values of all variations come to more than {MAX_VALUES_TEXT >> 20} MiB"
            fix = "Put long values in spec.variables, and sweep a key that picks one."
            raise SpecError([Problem("spec.sweep", cause, fix)])
        label = f"{sweep.type}_{index:04d}" if numbered else spelt_out
        yield Variation(index, label, values, apply_values(base, values))


def expand_scenarios(scenarios: Sequence[Scenario], base: Document, where: str) -> Iterator[Variation]:
    for index, scenario in enumerate(scenarios):
        try:
            document = merge_scenario(base, scenario.benchmark, scenario.variables)
        except PathError as error:
            raise SpecError([Problem(f"{where}[{index}].benchmark", error.cause, error.fix)]) from None
        overrides = {"variables": scenario.variables, "benchmark": scenario.benchmark}
        shown = redact_spec({key: value for key, value in overrides.items() if value})
        values = shown if scenario.values is None else scenario.values
        yield Variation(index, scenario.name or f"scenario_{index}", values, document)


def apply_values(document: Document, values: dict[str, Any]) -> Document:
    try:
        # A whole section first, so that it does not overwrite a field that is swept inside it.
        for path in sorted(values, key=lambda path: len(locate(document, path))):
            document = assign(document, path, values[path])
    except PathError as error:  # an earlier value took away what this path goes through
        raise SpecError([Problem("spec.sweep", error.cause, error.fix)]) from None
    return document


def check_paths(base: Document, paths: Iterable[str], where: str) -> None:
    problems = []
    seen: dict[Address, str] = {}
    for path in paths:
        try:
            address = locate(base, path)
        except PathError as error:
            problems.append(Problem(where, error.cause, error.fix))
            continue
        if is_credential_path(".".join(map(str, address[1:]))) or is_credential_path(path):
            cause = f"{path!r} holds credentials, which would show in labels and results"
            problems.append(Problem(where, cause, "Use one sweep for each credential."))
        elif address in seen:
            cause = f"{seen[address]!r} and {path!r} are the same field"
            problems.append(Problem(where, cause, "Keep one of the two."))
        seen[address] = path
    if problems:
        raise SpecError(problems)


def point_at(dimension: SearchDimension, unit: float) -> float:
    log, integer = dimension.prior == "log-uniform", dimension.kind == "int"
    return _scale(unit, dimension.lo, dimension.hi, log=log, integer=integer)


def _scale(unit: float, lo: float, hi: float, *, log: bool, integer: bool) -> float:
    """The point that lies the share `unit` of the way from `lo` to `hi`."""
    value = math.exp(math.log(lo) + unit * (math.log(hi) - math.log(lo))) if log else lo + unit * (hi - lo)
    return min(max(round(value), math.ceil(lo)), math.floor(hi)) if integer else min(max(value, lo), hi)


def sobol_points(dimensions: int, count: int, seed: int, *, scramble: bool = True) -> list[list[float]]:
    with IMPORTING:
        from scipy.stats import qmc

    # Drawing a power of two keeps SciPy from warning; the first `count` points are the same.
    # `seed=` and the newer `rng=` give different points, and NVIDIA's operator uses `seed=`.
    sampler = qmc.Sobol(dimensions, scramble=scramble, seed=seed)
    points: list[list[float]] = sampler.random_base2((count - 1).bit_length())[:count].tolist()
    return points


def _sample(sweep: SobolSweep | LatinHypercubeSweep, seed: int) -> list[list[Any]]:
    size = len(sweep.dimensions)
    if isinstance(sweep, SobolSweep):
        points = sobol_points(size, sweep.samples, seed, scramble=sweep.scramble)
    else:
        with IMPORTING:
            from scipy.stats import qmc

        optimization = None if sweep.optimization == "none" else sweep.optimization
        sampler = qmc.LatinHypercube(size, optimization=optimization, seed=seed)
        try:
            points = sampler.random(sweep.samples).tolist()
        except (ValueError, RuntimeError) as error:  # lloyd needs more points than dimensions
            cause = f"{sweep.optimization} cannot arrange {sweep.samples} points in {size} dimensions"
            raise SpecError([Problem("spec.sweep.optimization", cause, "Use random-cd.")]) from error
    return [[_pick(*pair) for pair in zip(sweep.dimensions, point, strict=True)] for point in points]


def _pick(dimension: SamplingDimension, unit: float) -> Any:
    if dimension.choices is not None:
        return dimension.choices[min(int(unit * len(dimension.choices)), len(dimension.choices) - 1)]
    assert dimension.lo is not None
    assert dimension.hi is not None
    log, integer = dimension.scale == "log", dimension.kind == "int"
    return _scale(unit, dimension.lo, dimension.hi, log=log, integer=integer)

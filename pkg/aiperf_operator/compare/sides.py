"""The two sides of a comparison: which trials belong to each, and what is set against what."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.model.aggregate import Sweep, VariationResult
from aiperf_operator.model.run import Run
from aiperf_operator.model.server import Server
from aiperf_operator.sweep.child import job_spec
from aiperf_operator.sweep.expand import apply_values
from aiperf_runner.measure.figures import Json

ONE_SIDE = "a side is one sweep, one variation, or any number of runs of jobs"

# Finds a sweep's trial as its own record has it. None if it has expired, or is not for this user to see.
FindTrial = Callable[[Run], Awaitable[Run | None]]


class NotComparable(Exception):
    """Says why, and what to name instead."""


@dataclass(frozen=True)
class Side:
    name: str
    runs: list[Run]
    label: str = ""  # of a variation
    outline: Json | None = None  # a variation's spec as far as its sweep tells it

    @property
    def trials(self) -> list[Run]:
        """The whole runs, even those that missed an SLA: leaving them out would flatter the slower side."""
        return [run for run in self.runs if run.whole] or [run for run in self.runs if run.summary]

    @property
    def spec(self) -> Json:
        """Empty if no run's own record is at hand."""
        return next((run.spec for run in self.runs if run.spec), {})

    @property
    def engine_versions(self) -> list[str]:
        return sorted({run.engine_version for run in self.runs if run.engine_version})

    @property
    def servers(self) -> list[Server]:
        return [run.server for run in self.trials if run.server]

    @property
    def units(self) -> dict[str, str]:
        """Of every metric that a trial measured."""
        units = {tag: metric.unit for run in self.trials for tag, metric in run.summary.metrics.items()}
        return units | {"request_error_rate": "%"}

    def values(self, metric: str, stat: str) -> list[float]:
        return [value for run in self.trials if (value := run.value(metric, stat)) is not None]


def windows_differ(runs: Iterable[Run]) -> bool:
    """Whether only some of the runs are read in a steady window. Then all must be read whole."""
    return len({bool(run.steady and run.steady.judged) for run in runs}) > 1


def read_whole(runs: Iterable[Run]) -> list[Run]:
    return [replace(run, steady=None) for run in runs]


def split_variation(reference: str) -> tuple[str, int | None]:
    """`NAME:3` is a sweep's variation 3."""
    found = re.fullmatch(r"(.+):([0-9]{1,9})", reference)
    return (found[1], int(found[2])) if found else (reference, None)


def sides_of(name: str, subjects: Sequence[tuple[Run | Sweep, int | None]]) -> list[Side]:
    """One side of a comparison, as the user named it: some runs, a sweep, or one variation."""
    match subjects:
        case [(Sweep() as sweep, index)]:
            return sides_of_sweep(sweep, index)
    runs = [subject for subject, _ in subjects if isinstance(subject, Run)]
    if len(runs) < len(subjects):
        raise NotComparable(ONE_SIDE)
    if any(index is not None for _, index in subjects):
        raise NotComparable(f"{name} is not a sweep, so it has no variations")
    return [side_of_runs(name, runs)]


def side_of_runs(name: str, runs: list[Run]) -> Side:
    """Several runs count as trials of one thing, so they must be different runs of one workload."""
    if len({run.run_id or run.name for run in runs}) < len(runs):
        raise NotComparable(f"{name} names one run twice")
    for run in runs[1:]:
        found = workload_differences(runs[0].spec, run.spec)
        if paths := [each.path for each in found if each.changes_workload]:
            raise NotComparable(
                f"{runs[0].name} and {run.name} are not trials of one workload: "
                f"they differ in {', '.join(paths[:3])}"
            )
    return Side(name, runs)


def sides_of_sweep(sweep: Sweep, index: int | None = None) -> list[Side]:
    """One for each variation, or for the one at `index`."""
    chosen = [each for each in sweep.variations if index in (None, each.index)]
    if not chosen:
        last = len(sweep.variations) - 1
        raise NotComparable(f"the sweep {sweep.name} has no variation {index}; the last is {last}")
    return [
        Side(f"{sweep.name}:{v.index}", sweep.trials[v.index], v.title, _outline(sweep, v)) for v in chosen
    ]


def pair_up(a: list[Side], b: list[Side] | None) -> tuple[list[tuple[Side, Side]], list[Side]]:
    """The pairs to compare, and the variations left over. With no `b`, the first of `a` meets the rest."""
    if b is None:
        if len(a) < 2:
            raise NotComparable(f"name something to compare {a[0].name} with")
        pairs = [(a[0], other) for other in a[1:]]
    elif len(a) == 1 and len(b) == 1:
        pairs = [(a[0], b[0])]
    elif not (a[0].label and b[0].label):
        several = max(a, b, key=len)
        raise NotComparable(
            f"the sweep has {len(several)} variations; name one of them, such as {several[0].name}"
        )
    else:
        # A search may probe one point several times; the first probe stands for it.
        firsts_a, firsts_b = ({side.label: side for side in reversed(sides)} for sides in (a, b))
        pairs = [(s, firsts_b[s.label]) for s in a if s.label in firsts_b and firsts_a[s.label] is s]
        if not pairs:
            raise NotComparable(
                f"the sweeps share no variation; name one of each, such as {a[0].name} and {b[0].name}"
            )
    measured = [pair for pair in pairs if all(side.trials for side in pair)]
    if not measured:
        empty = next(side for side in pairs[0] if not side.trials)
        raise NotComparable(f"{empty.name} has measured nothing")
    used = {id(side) for pair in measured for side in pair}
    return measured, [side for side in (*a, *(b or ())) if id(side) not in used]


async def pairs_with_specs(
    a: list[Side], b: list[Side] | None, find_a: FindTrial, find_b: FindTrial
) -> tuple[list[tuple[Side, Side]], list[Side]]:
    """As `pair_up`. A sweep's aggregate lacks each run's spec and engine, so the first trial's are added."""

    async def with_spec(side: Side, find: FindTrial) -> Side:
        first = side.runs[0]
        stored = await find(first) if first.run_id and not first.spec else None
        if stored is None:
            return side
        known = replace(first, spec=stored.spec, engine_version=stored.engine_version)
        return replace(side, runs=[known, *side.runs[1:]])

    pairs, left_over = pair_up(a, b)
    ours = await map_concurrently(lambda pair: with_spec(pair[0], find_a), pairs)
    theirs = await map_concurrently(lambda pair: with_spec(pair[1], find_b), pairs)
    return list(zip(ours, theirs, strict=True)), left_over


def _outline(sweep: Sweep, variation: VariationResult) -> Json:
    if not sweep.spec:
        return {"sweep": {"values": variation.values}}
    benchmark = normalize_benchmark(sweep.spec["benchmark"])
    base = {"benchmark": benchmark, "variables": sweep.spec.get("variables") or {}}
    seed = sweep.seeds.get(variation.index)
    if not variation.scenario and not sweep.type.startswith("scenario"):
        with suppress(SpecError):
            return job_spec(sweep.spec, apply_values(base, variation.values), seed, warmup=True)
    # A scenario's values are only what it chose to show.
    shown = {"scenario": variation.scenario or None, "values": variation.values}
    return job_spec(sweep.spec, base, seed, warmup=True) | {"sweep": shown}

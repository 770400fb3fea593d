"""The two sides of a comparison: which trials belong to each, and what is set against what."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api import names
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.model.aggregate import Sweep, VariationResult
from aiperf_operator.model.run import Run
from aiperf_operator.model.server import Server
from aiperf_operator.sweep.child import job_spec
from aiperf_operator.sweep.expand import apply_values
from aiperf_runner.measure.figures import Json

ONE_SIDE = (
    "a side is one sweep, or any number of trials of one thing: jobs, or variations with the same values"
)

# Finds a sweep's trial as its own record has it. None if it has expired, or is not for this user to see.
FindTrial = Callable[[Run], Awaitable[Run | None]]
# What was named as one side: jobs' runs, or sweeps, each with the index of a variation or with None.
Subjects = Sequence[tuple[Run | Sweep, int | None]]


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


def sides_of(name: str, subjects: Subjects) -> list[Side]:
    """One side of a comparison, as the user named it: some runs, a sweep, or one variation."""
    match subjects:
        case [(Sweep() as sweep, index)]:
            return sides_of_sweep(sweep, index)
    if all(isinstance(subject, Sweep) and index is not None for subject, index in subjects):
        parts = [sides_of_sweep(each, index)[0] for each, index in subjects if isinstance(each, Sweep)]
        if len({part.label for part in parts}) > 1:
            raise NotComparable(ONE_SIDE)
        runs = [run for part in parts for run in part.runs]
        _refuse_repeats(name, runs)
        for part in parts[1:]:
            _refuse_other_work(parts[0].name, parts[0].outline or {}, part.name, part.outline or {})
        return [replace(parts[0], name=name, runs=runs)]
    runs = [subject for subject, _ in subjects if isinstance(subject, Run)]
    if len(runs) < len(subjects):
        raise NotComparable(ONE_SIDE)
    if any(index is not None for _, index in subjects):
        raise NotComparable(f"{name} is not a sweep, so it has no variations")
    return [side_of_runs(name, runs)]


def side_of_runs(name: str, runs: list[Run]) -> Side:
    """Several runs count as trials of one thing, so they must be different runs of one workload."""
    _refuse_repeats(name, runs)
    for run in runs[1:]:
        if not _variation_of(run) or _variation_of(run) != _variation_of(runs[0]):
            _refuse_other_work(runs[0].name, runs[0].spec, run.name, run.spec)
    return Side(name, runs)


def _variation_of(run: Run) -> tuple[str, ...]:
    """Its trials are alike by the sweep's word, though only the first may have had a warm-up."""
    labels = (names.SWEEP_UID_LABEL, names.VARIATION_INDEX_LABEL)
    return tuple(run.labels[each] for each in labels) if all(each in run.labels for each in labels) else ()


def _refuse_repeats(name: str, runs: list[Run]) -> None:
    if len({(run.namespace, run.run_id or run.name) for run in runs}) < len(runs):
        raise NotComparable(f"{name} names one run twice")


def _refuse_other_work(name: str, spec: Json, other_name: str, other_spec: Json) -> None:
    if paths := [each.path for each in workload_differences(spec, other_spec) if each.changes_workload]:
        raise NotComparable(
            f"{name} and {other_name} are not trials of one workload: they differ in {', '.join(paths[:3])}"
        )


def distinct_names(subjects: Sequence[Run | Sweep]) -> list[str]:
    """Each one's name, with its namespace or its run where the name alone would not tell them apart."""
    found = []
    for subject in subjects:
        namesakes = [each for each in subjects if each.name == subject.name]
        runs = {_run_id(each) for each in namesakes if each.namespace == subject.namespace}
        prefix = f"{subject.namespace}/" if len({each.namespace for each in subjects}) > 1 else ""
        suffix = f"@{_run_id(subject)[:8]}" if len(runs) > 1 else ""
        found.append(f"{prefix.removeprefix('/')}{subject.name}{suffix}")
    return found


def named_apart(groups: Sequence[Subjects]) -> list[tuple[str, Subjects]]:
    """A name for each group of trials. Sweeps are renamed too, since their variations take their name."""
    all_names = distinct_names([subject for group in groups for subject, _ in group])
    every_name, named = iter(all_names), []
    for group in groups:
        own = [next(every_name) for _ in group]
        renamed: Subjects = [
            (each.model_copy(update={"name": name}) if isinstance(each, Sweep) else each, index)
            for (each, index), name in zip(group, own, strict=True)
        ]
        first = own[0] if group[0][1] is None else f"{own[0]}:{group[0][1]}"
        shared = first.partition("@")[0]
        # Runs of one name need no telling apart, if they are all on this side.
        if "@" in first and [each for each in all_names if each.partition("@")[0] == shared] == own:
            named.append((shared, renamed))
        else:
            named.append((first + (f" and {len(own) - 1} more" if own[1:] else ""), renamed))
    return named


def _run_id(subject: Run | Sweep) -> str:
    return subject.run_id if isinstance(subject, Run) else subject.uid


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
    """As `pair_up`, and each side `with_spec`."""
    pairs, left_over = pair_up(a, b)
    ours = await map_concurrently(lambda pair: with_spec(pair[0], find_a), pairs)
    theirs = await map_concurrently(lambda pair: with_spec(pair[1], find_b), pairs)
    return list(zip(ours, theirs, strict=True)), left_over


async def with_spec(side: Side, find: FindTrial) -> Side:
    """A sweep's aggregate lacks each run's spec and engine, so the first trial's are added."""
    first = next(iter(side.runs), None)
    stored = await find(first) if first and first.run_id and not first.spec else None
    if first is None or stored is None:
        return side
    known = replace(first, spec=stored.spec, engine_version=stored.engine_version)
    return replace(side, runs=[known, *side.runs[1:]])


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

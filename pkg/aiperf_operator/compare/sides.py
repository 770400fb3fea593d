"""The two sides of a comparison: which trials belong to each, and what is set against what."""

from contextlib import suppress
from dataclasses import dataclass

from aiperf_operator.analysis.specs import workload_differences
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.metrics import figure
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.compare.runs import Json, Run, Sweep, label_of
from aiperf_operator.sweep.child import job_spec
from aiperf_operator.sweep.expand import apply_values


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

    def values(self, metric: str, stat: str) -> list[float]:
        figures = (figure(run.summary, metric, stat) for run in self.trials)
        return [value for value in figures if value is not None]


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
    chosen = [each for each in sweep.variations if index in (None, each["index"])]
    if not chosen:
        last = len(sweep.variations) - 1
        raise NotComparable(f"the sweep {sweep.name} has no variation {index}; the last is {last}")
    return [
        Side(f"{sweep.name}:{v['index']}", sweep.trials[v["index"]], label_of(v), _outline(sweep, v))
        for v in chosen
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


def _outline(sweep: Sweep, variation: Json) -> Json:
    if not sweep.spec:
        return {"sweep": {"values": variation["values"]}}
    benchmark = normalize_benchmark(sweep.spec["benchmark"])
    base = {"benchmark": benchmark, "variables": sweep.spec.get("variables") or {}}
    seed = sweep.seeds.get(variation["index"])
    if "scenario" not in variation and not sweep.aggregate["type"].startswith("scenario"):
        with suppress(SpecError):
            return job_spec(sweep.spec, apply_values(base, variation["values"]), seed, warmup=True)
    # A scenario's values are only what it chose to show.
    shown = {"scenario": variation.get("scenario"), "values": variation["values"]}
    return job_spec(sweep.spec, base, seed, warmup=True) | {"sweep": shown}

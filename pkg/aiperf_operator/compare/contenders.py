"""What stands side by side on one page: each server, setting or run, at the best load that keeps the SLA."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from aiperf_operator.analysis.judge import Judgement, Verdict, judge_trials
from aiperf_operator.analysis.stats import estimate
from aiperf_operator.compare.sides import (
    FindTrial,
    NotComparable,
    Side,
    Subjects,
    named_apart,
    read_whole,
    sides_of,
    sides_of_sweep,
    windows_differ,
    with_spec,
)
from aiperf_operator.concurrency import map_concurrently
from aiperf_operator.model.aggregate import (
    Aggregate,
    Estimate,
    MetricEstimates,
    SearchAnswer,
    Sweep,
    VariationResult,
)
from aiperf_operator.model.bottleneck import Bottleneck, commonest
from aiperf_operator.model.limit import Limit, limits_in
from aiperf_operator.model.load import Load, is_load, load_among, load_in
from aiperf_operator.model.run import Run
from aiperf_runner.measure.figures import Figure

MAX_CONTENDERS = 200
NEAR = 0.1  # as a share of a load
THROUGHPUTS = (Figure("output_token_throughput"), Figure("request_throughput"))
_NO_CAPACITY = {
    "NothingPassed": Verdict.MISSED,
    "Inconclusive": Verdict.CANNOT_TELL,
    "Searching": Verdict.CANNOT_TELL,
}


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    judgement: Judgement
    point: VariationResult | None  # its figures at that load; if no load keeps the SLA, at the nearest
    load: Load | None
    side: Side  # the runs at that load; none if only a sweep's status is known
    curve: Sequence[VariationResult] = ()  # every load that was measured
    limits: Sequence[Limit] = ()
    search: SearchAnswer | None = None  # if a search found the load
    read_whole: bool = False  # since another contender has no steady window

    @property
    def bottleneck(self) -> Bottleneck | None:
        return self.search.bottleneck if self.search else commonest(run.bottleneck for run in self.side.runs)

    def value(self, figure: Figure) -> float | None:
        found = self.point and self.point.estimate(figure)
        return found.mean if found else None

    def unit(self, metric: str) -> str:
        return self.point.metrics[metric].unit if self.point and metric in self.point.metrics else ""


async def contenders_of(named: Sequence[tuple[Subjects, FindTrial]], level: float) -> list[Contender]:
    """A search was held to its own SLA. All else is held to every limit that any of them has."""
    groups = named_apart([subjects for subjects, _ in named])
    limits = list(dict.fromkeys(limit for _, group in groups for each, _ in group for limit in _limits(each)))
    found = await asyncio.to_thread(
        lambda: [
            (each, find)
            for (name, group), (_, find) in zip(groups, named, strict=True)
            for each in _contenders(name, group, limits, level)
        ]
    )
    if len(found) > MAX_CONTENDERS:
        raise NotComparable(
            f"these hold {len(found)} settings, and one page takes {MAX_CONTENDERS}; "
            "name a sweep's variations as SWEEP:INDEX"
        )
    every_name = [each.name for each, _ in found]
    if twice := next((name for name in every_name if every_name.count(name) > 1), None):
        raise NotComparable(f"{twice} is named twice")
    sides = await map_concurrently(lambda pair: with_spec(pair[0].side, pair[1]), found)
    return _on_one_window([replace(each, side=s) for (each, _), s in zip(found, sides, strict=True)], level)


def of_searches(aggregate: Aggregate, prefix: str = "") -> list[Contender]:
    """One for each scenario and tier. A sweep's status is enough for their order."""
    found = []
    for search in aggregate.searches or ():
        name = ", ".join(filter(None, (prefix, search.scenario, search.tier)))
        verdict = _NO_CAPACITY.get(search.outcome, Verdict.MET)
        point = search.passing or search.failing
        reasons = point.misses if point and verdict is Verdict.MISSED else (search.stop_reason,)
        judgement = Judgement(verdict, () if verdict is Verdict.MET else tuple(filter(None, reasons)))
        load = load_among(point.values) if point else None
        found.append(Contender(name, judgement, point, load, Side(name, []), search=search))
    return [_with_runs(each, aggregate) for each in found] if isinstance(aggregate, Sweep) else found


def with_figures_of(runs: Sequence[Run], variation: VariationResult, level: float) -> VariationResult:
    side = Side("", list(runs))
    stats = {tag: found.stats for run in side.trials for tag, found in run.summary.metrics.items()}
    metrics = {
        tag: MetricEstimates(
            unit=unit,
            **{
                s: estimate(values, level) for s in stats.get(tag, ["avg"]) if (values := side.values(tag, s))
            },
        )
        for tag, unit in side.units.items()
    }
    return variation.model_copy(update={"metrics": metrics if side.trials else {}, "pooled": {}})


def every_variation(sweep: Sweep) -> list[VariationResult]:
    """A sweep's means leave out the runs that missed a threshold. A variation with no other gets theirs."""
    return [
        each
        if each.metrics
        else with_figures_of([r for r in sweep.trials[each.index] if r.whole], each, sweep.confidence_level)
        for each in sweep.variations
    ]


def by_point(search: Sweep) -> list[VariationResult]:
    """The probes that a search made of one point, as one. Those that could be judged stand for it."""
    points: dict[str, list[VariationResult]] = {}
    for each in search.variations:
        points.setdefault(each.title, []).append(each)
    merged = []
    for probes in points.values():
        judged = [each for each in probes if each.feasible is not None] or probes
        runs = [run for each in judged for run in search.trials[each.index] if run.whole]
        feasible = (
            None if judged[0].feasible is None else 2 * sum(bool(e.feasible) for e in judged) > len(judged)
        )
        known = {
            "index": probes[0].index,
            "variations": [each.index for each in judged],
            "feasible": feasible,
        }
        point = with_figures_of(runs, judged[0].model_copy(update=known), search.confidence_level)
        merged.append(without_intervals(point))
    return merged


def without_intervals(point: VariationResult) -> VariationResult:
    """Two or three probes of one load give an interval too wide to mean anything."""
    metrics = {
        tag: MetricEstimates(
            unit=found.unit,
            **{stat: Estimate(n=each.n, mean=each.mean, std=each.std) for stat, each in found.stats.items()},
        )
        for tag, found in point.metrics.items()
    }
    return point.model_copy(update={"metrics": metrics})


def _limits(subject: Run | Sweep) -> list[Limit]:
    return [*(subject.limits if isinstance(subject, Sweep) else ()), *limits_in(subject.spec)]


def _contenders(name: str, group: Subjects, limits: list[Limit], level: float) -> Iterator[Contender]:
    match group:
        case [(Sweep() as sweep, None)] if sweep.searches is not None:
            yield from of_searches(sweep, name)
        case [(Sweep() as sweep, None)]:
            series: dict[str, list[Side]] = {}
            for variation, side in zip(sweep.variations, sides_of_sweep(sweep), strict=True):
                series.setdefault(_all_but_the_load(sweep, variation), []).append(side)
            for setting, sides in series.items():
                yield _at_best_load(", ".join(filter(None, (name, setting))), sides, limits, level)
        case _:
            yield _at_best_load(name, sides_of(name, group), limits, level)


def _all_but_the_load(sweep: Sweep, variation: VariationResult) -> str:
    if sweep.type.startswith("scenario"):
        return variation.title
    return ", ".join(
        f"{path.removeprefix('benchmark.')}={value}"
        for path, value in variation.values.items()
        if not is_load(path)
    )


def _at_best_load(name: str, sides: list[Side], limits: list[Limit], level: float) -> Contender:
    def measured(side: Side) -> Contender:
        # A run that only its gate or its upload failed has still measured the server.
        runs = [r if r.missed_threshold or not r.whole else replace(r, phase="Completed") for r in side.runs]
        judgement = judge_trials(limits, runs)
        blank = VariationResult(
            index=0,
            label=side.label or name,
            values={},
            trials=len(side.trials),
            failed_trials=len(side.runs) - len(side.trials),
            metrics={},
            feasible=judgement.met if judgement.decided else None,
        )
        point = with_figures_of(side.runs, blank, level)
        return Contender(name, judgement, point, load_in(side.spec or side.outline or {}), side, (), limits)

    def merit(each: Contender) -> tuple[bool, bool, float]:
        throughput = next(filter(None, map(each.value, THROUGHPUTS)), 0)
        return (
            each.judgement.met,
            bool(throughput),
            throughput if each.judgement.met else each.judgement.margin,
        )

    loads = sorted(map(measured, sides), key=lambda each: each.load.amount if each.load else 0)
    return replace(max(loads, key=merit), curve=[each.point for each in loads if each.point])


def _with_runs(contender: Contender, sweep: Sweep) -> Contender:
    search, point = contender.search, contender.point
    assert search is not None
    tier = [Limit(e.metric, e.stat, e.op, e.threshold) for e in sweep.sla if e.tier == search.tier]

    def in_tier(probed: VariationResult) -> VariationResult:
        judged = judge_trials(tier, [run for index in probed.variations for run in sweep.trials[index]])
        return probed.model_copy(update={"feasible": judged.met if judged.decided else None})

    side, curve = contender.side, [each for each in by_point(sweep) if each.scenario == search.scenario]
    if point:
        runs = [run for index in point.variations or [point.index] for run in sweep.trials[index]]
        side = replace(sides_of_sweep(sweep, point.index)[0], runs=runs)
        point = point if point.metrics else with_figures_of(runs, point, sweep.confidence_level)
        point = without_intervals(point.model_copy(update={"feasible": search.passing is not None}))
    if point and (load := contender.load):
        # The probes that crowd round the answer would only tangle its line.
        curve = [each for each in curve if abs(_amount(each) - load.amount) > NEAR * load.amount]
        curve = sorted([point, *map(in_tier, curve)], key=_amount)
    return replace(contender, point=point, side=side, curve=curve, limits=[*tier, *limits_in(sweep.spec)])


def _amount(point: VariationResult) -> float:
    return load.amount if (load := load_among(point.values)) else 0


def _on_one_window(contenders: list[Contender], level: float) -> list[Contender]:
    """A window against a whole run would show a lead where there is none."""
    if not windows_differ(run for each in contenders if each.judgement.met for run in each.side.trials):
        return contenders
    found = []
    for each in contenders:
        point = each.point and with_figures_of(read_whole(each.side.runs), each.point, level)
        point = without_intervals(point) if point and each.search else point
        curve = [point if point and other is each.point else other for other in each.curve]
        found.append(replace(each, point=point, curve=curve, read_whole=True))
    return found

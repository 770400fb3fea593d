"""All that differs between two sides: their figures, and whatever else could explain a change in them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Literal

from aiperf_operator.analysis.means import Welch, welch
from aiperf_operator.analysis.server_changes import ServerChange, effect, server_changes, what_changed
from aiperf_operator.analysis.specs import SpecDifference, workload_differences
from aiperf_operator.analysis.stats import mean
from aiperf_operator.api.base import parse
from aiperf_operator.api.benchmark import Benchmark
from aiperf_operator.api.cost import is_cost
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.metrics import better, is_one_figure
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.compare.sides import Side, read_whole, windows_differ
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.run import CACHE_SHARE
from aiperf_operator.workload.prompts import Prompts, plan_prompts
from aiperf_runner.measure.figures import Json

Verdict = Literal["better", "worse", "noise", "same", "one trial"]

DEFAULT_LEVEL = 0.95
LENGTHS = {"input_sequence_length": "input", "output_sequence_length": "output"}
LENGTH_TOLERANCE = 0.02
# These come first, in this order.
USUAL_METRICS = (
    "request_throughput",
    "output_token_throughput",
    "goodput",
    "time_to_first_token",
    "inter_token_latency",
    "request_latency",
)


@dataclass(frozen=True, slots=True)
class Change:
    metric: str
    stat: str
    unit: str
    test: Welch

    @property
    def verdict(self) -> Verdict:
        """Of B against A."""
        if not self.test.can_tell:
            return "one trial"
        if not self.test.significant:
            return "same" if self.test.low == self.test.high else "noise"
        return "better" if (self.test.difference > 0) == (better(self.metric) == "higher") else "worse"

    def percent(self, difference: float | None) -> float | None:
        """Of A's mean. None if that is 0."""
        return (
            100 * difference / abs(self.test.mean_a) if difference is not None and self.test.mean_a else None
        )

    def as_json(self) -> Json:
        test = self.test
        return {
            "metric": self.metric,
            "stat": self.stat,
            "unit": self.unit,
            "a": test.mean_a,
            "b": test.mean_b,
            "difference": test.difference,
            "ciLow": test.low,
            "ciHigh": test.high,
            "percent": self.percent(test.difference),
            "percentLow": self.percent(test.low),
            "percentHigh": self.percent(test.high),
            "pValue": test.p_value,
        }


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    level: float
    specs: tuple[Json, Json]
    changes: list[Change]
    lengths: list[Change]  # as measured, not as asked for
    config: list[SpecDifference]
    windows_differed: bool  # so that both sides are read whole

    @property
    def conclusion(self) -> str:
        verdicts = [change.verdict for change in self.changes]
        if not verdicts:
            return "A and B have no figure in common."
        if set(verdicts) == {"one trial"}:
            return "One trial cannot tell a change from noise; run each side at least three times."
        if not {"better", "worse"} & set(verdicts):
            ends = (
                c.percent(end) for c in self.changes if c.unit != "%" for end in (c.test.low, c.test.high)
            )
            hidden = max((abs(end) for end in ends if end), default=0)
            doubt = f" That noise could hide a change of up to {hidden:,.1f}%." if hidden else ""
            return f"No figure differs by more than the noise between trials.{doubt}"
        counts = f"better in {verdicts.count('better')} and worse in {verdicts.count('worse')}"
        return f"B is {counts} of {len(verdicts)} figures, by more than the noise between trials."

    @property
    def server_changes(self) -> list[ServerChange]:
        return server_changes(*(next(iter(side.servers), None) for side in (self.a, self.b)))

    @property
    def largest_changes(self) -> list[tuple[Change, float]]:
        """The largest of each metric that is not known to be noise, and the share by which it is worse."""
        moved = [
            (each, percent / 100 * (-1 if better(each.metric) == "higher" else 1))
            for each in self.changes
            if each.verdict not in ("noise", "same") and (percent := each.percent(each.test.difference))
        ]
        # Largest last, so that it is the one that stays for its metric.
        largest = {each.metric: (each, by) for each, by in sorted(moved, key=lambda pair: abs(pair[1]))}
        return sorted(largest.values(), key=lambda pair: -abs(pair[1]))

    @property
    def sure_changes(self) -> list[Change]:
        """The largest first, and one for each metric. Unlike the verdicts, these allow for there being many
        figures: two sides that are the same have none, at the comparison's level."""
        telling = [c for c in self.changes if c.stat in ("p50", "p99") or is_one_figure(c.metric)]
        # Costs only repeat the throughputs, unless the price differs.
        chances = sum(bool(each.test.standard_error) and not is_cost(each.metric) for each in telling)
        most = (1 - self.level) / max(chances, 1)
        sure = [each for each in telling if each.test.p_value is not None and each.test.p_value < most]
        sure.sort(key=lambda each: -abs(each.percent(each.test.difference) or math.inf))
        largest = {(each.metric, each.verdict): each for each in reversed(sure)}
        return [each for each in sure if largest[each.metric, each.verdict] is each]

    @property
    def what_changed(self) -> str:
        """From A's server to B's, with the figures that moved most. Empty if it is the same, or not known."""
        effects = [
            effect(each.metric, each.stat, by) + ("" if each.test.can_tell else " in one trial")
            for each, by in self.largest_changes[:2]
        ]
        return what_changed(self.server_changes, effects or ["no figure moved by more than noise"])

    @property
    def method(self) -> str:
        return (
            f"Intervals are Welch's, at {100 * self.level:g}%, over trials. Each stands alone, so about "
            f"{100 * (1 - self.level):.2g}% of unchanged figures are called better or worse by chance."
        )

    @property
    def window(self) -> Literal["steady", "whole"]:
        steady = self.a.trials[0].steady
        return "steady" if steady and steady.judged else "whole"

    @property
    def basis(self) -> str:
        part = (
            "Figures are of the steady windows."
            if self.window == "steady"
            else "Figures are of the whole runs."
        )
        shares = (side.values(*CACHE_SHARE) for side in (self.a, self.b))
        ours, theirs = (f"{mean(each):.3g}%" if each else "not reported" for each in shares)
        return f"{part} Prompt tokens served from a cache: {ours} in A, {theirs} in B."

    @property
    def prompts(self) -> str:
        """Equal settings alone do not make equal prompts."""
        if any(each.changes_prompts for each in self.config):
            return "A and B made their prompts from different settings."
        spec = self.specs[0]
        try:
            benchmark = parse(Benchmark, normalize_benchmark(spec.get("benchmark") or {}))
        except SpecError:  # templates that only the operator or the pod can fill in
            return "A and B have the same settings for their prompts."
        if benchmark.dataset.type != "synthetic":
            return "A and B name the same dataset; its contents are not compared."
        plan, own_seed = plan_prompts(benchmark), (benchmark.dataset.model_extra or {}).get("randomSeed")
        by_operator = {run.by_operator for side in (self.a, self.b) for run in side.trials}
        if False in by_operator and (plan.fresh or plan.add_marker):
            if True in by_operator:
                return "Only the runs that the operator made had unique prompts."
            plan = Prompts(plan.entries)
        if plan.fresh or (spec.get("randomSeed") is None and own_seed is None):
            return "Each run drew prompts of its own, from the same settings."
        seeds = [{run.spec.get("randomSeed") for run in side.trials if run.spec} for side in (self.a, self.b)]
        if all(seeds) and seeds[0] != seeds[1]:
            return "Some trials of A and B drew their prompts from different seeds."
        return "A and B sent the same texts" + (", each after a unique tag." if plan.marked else ".")

    @property
    def caveats(self) -> list[Finding]:
        """What else, besides the server, could explain a change or hide one."""
        return [*self._differences(), *doubts_of("A", self.a), *doubts_of("B", self.b)]

    def as_json(self) -> Json:
        return {
            "a": _describe(self.a),
            "b": _describe(self.b),
            "confidenceLevel": self.level,
            "window": self.window,
            "conclusion": self.conclusion,
            "whatChanged": self.what_changed,
            "serverChanges": [asdict(change) for change in self.server_changes],
            "prompts": self.prompts,
            "caveats": [caveat.to_json() for caveat in self.caveats],
            "metrics": [change.as_json() | {"verdict": change.verdict} for change in self.changes],
            "lengths": [change.as_json() for change in self.lengths],
            "config": [
                {"path": d.path, "a": d.a, "b": d.b, "changesWorkload": d.changes_workload}
                for d in self.config
            ],
        }

    def _differences(self) -> Iterator[Finding]:
        if workload := [each.path for each in self.config if each.changes_workload]:
            yield Finding("WorkloadDiffers", f"A and B did different work: {_some(workload)}")
        if prompts := [each.path for each in self.config if each.changes_prompts]:
            yield Finding("PromptsDiffer", f"A and B did not send the same prompts: {_some(prompts)}")
        for length in self.lengths:
            test = length.test
            if length.stat == "avg" and abs(test.difference) > LENGTH_TOLERANCE * test.mean_a:
                yield Finding(
                    "LengthsDiffer",
                    f"the {LENGTHS[length.metric]} averaged {test.mean_a:.1f} tokens in A "
                    f"and {test.mean_b:.1f} in B",
                )
        ours, theirs = self.a.engine_versions, self.b.engine_versions
        if ours and theirs and len({*ours, *theirs}) > 1:
            yield Finding("EngineDiffers", f"A ran AIPerf {', '.join(ours)} and B ran {', '.join(theirs)}")
        if self.windows_differed:
            yield Finding("WindowsDiffer", "only some runs have a steady window, so whole runs are compared")
        if not (self.a.spec and self.b.spec):
            yield Finding(
                "RecordMissing",
                "a run's own record is not at hand, so the engine's version is not compared, "
                "and a variation's config is taken from its sweep",
            )
        if lone := [m for m in sorted(self.a.units.keys() ^ self.b.units.keys()) if better(m)]:
            yield Finding("NotMeasured", f"only one side measured {_some(lone)}")


def compare_sides(a: Side, b: Side, level: float = DEFAULT_LEVEL) -> Comparison:
    """Raises SpecError if a spec cannot be read."""
    if windows_differed := windows_differ([*a.trials, *b.trials]):
        a, b = (replace(side, runs=read_whole(side.runs)) for side in (a, b))
    # An outline lacks what a sweep adds to each run, so it is set against another outline if there is one.
    exact = a.spec and b.spec
    specs = (a.spec, b.spec) if exact else (a.outline or a.spec, b.outline or b.spec)
    units = a.units

    def changes(metrics: list[str], stats: Callable[[str], tuple[str, ...]]) -> list[Change]:
        return [
            Change(metric, stat, units.get(metric, ""), welch(ours, theirs, level))
            for metric in metrics
            for stat in stats(metric)
            if (ours := a.values(metric, stat)) and (theirs := b.values(metric, stat))
        ]

    judged = [metric for metric in dict.fromkeys([*USUAL_METRICS, *units]) if better(metric)]
    lengths = changes(list(LENGTHS), lambda _: ("avg", "min", "max"))
    config = workload_differences(*specs)
    return Comparison(a, b, level, specs, changes(judged, _telling_stats), lengths, config, windows_differed)


def messages_by_reason(findings: Iterable[Finding]) -> dict[str, list[str]]:
    messages: dict[str, list[str]] = {}
    for finding in findings:
        messages.setdefault(finding.reason, []).append(finding.message)
    return messages


def _telling_stats(metric: str) -> tuple[str, ...]:
    """Where higher is better, the top percentiles show only the luckiest requests."""
    if metric == "request_error_rate":
        return ("avg",)
    return ("avg", "p50") if better(metric) == "higher" else ("avg", "p50", "p90", "p99")


def doubts_of(letter: str, side: Side) -> Iterator[Finding]:
    trials = side.trials
    if not trials[0].whole:
        yield Finding("Partial", f"{letter} is partial: its figures cover only a part of the asked load")
    if left_out := len(side.runs) - len(trials):
        yield Finding("TrialsLeftOut", f"{left_out} of {letter}'s runs did not finish, and are left out")
    if differing := [each for server in side.servers for each in server_changes(side.servers[0], server)]:
        settings = _some(list(dict.fromkeys(each.setting for each in differing)))
        yield Finding("ServersDiffer", f"{letter}'s trials ran on servers that differ in {settings}")
    failures = [Finding(run.reason, run.message) for run in trials if run.whole and run.phase == "Failed"]
    findings = [each for run in trials for each in run.findings]
    for reason, found in messages_by_reason(failures + findings).items():
        share = f", in {len(found)} of {len(trials)} trials" if len(trials) > 1 else ""
        yield Finding(reason, f"{letter}{share}: {found[0]}")


def _describe(side: Side) -> Json:
    return {
        "name": side.name,
        "label": side.label,
        "trials": len(side.trials),
        "runs": [run.name for run in side.trials],
        "engineVersions": side.engine_versions,
    }


def _some(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")

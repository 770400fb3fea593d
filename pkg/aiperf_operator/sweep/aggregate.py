"""A sweep's results: all of them for the results service, and a bounded extract for its status."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import orjson

from aiperf_operator.analysis.judge import Judgement, judge_trials, too_few_samples
from aiperf_operator.analysis.stats import estimate
from aiperf_operator.model.aggregate import (
    HEADLINE,
    Aggregate,
    Interval,
    MetricEstimates,
    SearchAnswer,
    StatedLimit,
    Sweep,
    Trial,
    VariationResult,
)
from aiperf_operator.model.bottleneck import commonest
from aiperf_operator.model.findings import Flaw
from aiperf_operator.model.run import Run
from aiperf_operator.sweep.demand import provision_for
from aiperf_operator.sweep.front import Front
from aiperf_operator.sweep.hints import subject_of
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress, RunEntries
from aiperf_operator.sweep.search.advice import by_point
from aiperf_operator.sweep.tune.result import recommendation_of, recommended, table_of
from aiperf_operator.sweep.tune.studies import Studies, Study
from aiperf_operator.sweep.variation import VariationState, bottleneck_at, runs_of, score
from aiperf_runner.measure.figures import Figure, Json

MAX_LISTED = 32  # entries of any one list in status
MAX_TEXT = 256
MAX_REASONS = 3
MAX_VALUES_BYTES = 2048
MAX_STATUS_FIGURES = 12
_COUNTS = (Figure("total_requests"), Figure("failed_requests"), Figure("error_rate"))


def status_figures(plan: Plan) -> list[Figure]:
    return list(dict.fromkeys([*plan.watched, *HEADLINE]))[:MAX_STATUS_FIGURES]


def bounded_values(values: Json) -> Json:
    return values if len(orjson.dumps(values)) <= MAX_VALUES_BYTES else {"truncated": True}


class Snapshot:
    """A sweep's progress at one moment. Taking it is cheap, and any thread may then aggregate it."""

    def __init__(self, progress: Progress, *, ended: bool) -> None:
        self._plan, self._ended = progress.plan, ended
        self._variations, self._runs = list(progress.variations), list(progress.runs.values())
        self._completed, self._failures = progress.completed, progress.failures
        self._front = [] if self._plan.search else progress.pareto_front()
        self._studies = studies = progress.studies
        numbers: Iterable[int] = range(len(progress.probes))
        if studies:
            shown = (self._variations[index] for each in _worth_showing(studies) for index in each.variations)
            numbers = dict.fromkeys(each.proposal.search for each in shown if each.proposal)
        self._searches = {
            number: (progress.advice(number), [self._variations[index] for index in progress.probes[number]])
            for number in numbers
        }

    def whole(self, **heading: Any) -> Sweep:
        """`heading` says which sweep this is and how far it has come."""
        plan = self._plan
        return Sweep(
            **heading,
            completed_runs=self._completed,
            failed_runs=self._failures,
            **dict(self._aggregate(self._variations, brief=False)),
            type=plan.sweep.type,
            recipe_name=plan.sweep.recipe_name,
            objectives=plan.sweep.objectives,
            sla=[StatedLimit(**asdict(each), tier=tier) for tier in plan.tiers for each in plan.tiers[tier]],
            notes=[note.message for note in plan.notes],
            runs=[self._trial(entries) for entries in self._runs],
            spec=plan.raw,
        )

    def extract(self) -> Aggregate:
        """The conclusions, and the headline figures of the latest `MAX_LISTED` variations."""
        latest = self._runs[-1].chosen.variation if self._runs else 0
        start = max(0, latest + 1 - MAX_LISTED)
        return self._aggregate(self._variations[start : start + MAX_LISTED], brief=True)

    def _aggregate(self, listed: list[VariationState], *, brief: bool) -> Aggregate:
        answers, front = list(self._answers(brief)), [*self._front, *self._search_fronts()]
        studies = self._studies if self._studies and self._studies.all else None
        if studies:
            best = self._best_of(studies, answers, brief)
        elif self._plan.search:
            best = answers[0].passing if len(answers) == 1 else None
        else:
            best = self._variation(self._variations[front[0]], brief) if front else None
        most = MAX_LISTED if brief else None
        return Aggregate(
            confidence_level=self._plan.spec.multi_run.confidence_level,
            best=best,
            pareto=front[:most],
            searches=answers[:most] if self._plan.search else None,
            variations=[self._variation(state, brief) for state in listed],
            truncated=brief and max(len(self._variations), len(answers)) > MAX_LISTED,
            tuning=table_of(studies) if studies else None,
            recommendation=recommendation_of(studies) if studies and self._ended else None,
        )

    def _best_of(self, studies: Studies, answers: list[SearchAnswer], brief: bool) -> VariationResult | None:
        """With the recommended settings."""
        if not self._ended or (self._plan.search and len(self._plan.variations) * len(self._plan.tiers) > 1):
            return None
        first = next(iter(_worth_showing(studies)), None)
        if not (first and first.measure and first.setting == recommended(studies)):
            return None
        if self._plan.search:
            return answers[0].passing
        return self._variation(self._variations[first.measure.best[0]], brief)

    def _search_fronts(self) -> Iterator[int]:
        for _, probes in self._searches.values():
            front = Front()
            for same in by_point([probe for probe in probes if not probe.is_scout]).values():
                if self._in_any_tier(runs_of(same)).met:
                    front.update(same[0].variation.index, score(same, self._plan.sweep.objectives))
            yield from front.members()

    def _in_any_tier(self, runs: Sequence[Run]) -> Judgement:
        """That of the tier in which the runs do best."""
        found = (judge_trials(limits, runs) for limits in self._plan.tiers.values())
        return max(found, key=lambda each: (each.met, not each.missed, each.margin))

    def _answers(self, brief: bool) -> Iterator[SearchAnswer]:
        for number, (advice, probes) in self._searches.items():
            study = self._study_of(probes[0]) if probes else None
            cost = self._studies.cost(study) if self._studies and study else self._plan.spec.cost
            for answer in advice.answers:
                outcome, stop_reason = answer.outcome, answer.stop_reason
                if advice.point is not None and study and study.ended:
                    outcome, stop_reason = "Inconclusive", study.ended.message or "the tuning needed no more"
                elif advice.point is not None:
                    outcome = "Inconclusive" if self._ended else "Searching"
                    stop_reason = "the sweep ended before the search did" if self._ended else ""
                # A point passes when most of its probes do; what the others missed must not be hidden.
                passing = judge_trials(self._plan.tiers[answer.tier], runs_of(answer.passing))
                low, high = answer.interval or (None, None)
                is_timed = advice.seconds_left is not None and outcome == "Searching"
                yield SearchAnswer(
                    outcome=outcome,
                    probes=len(probes),
                    stop_reason=stop_reason[: MAX_REASONS * MAX_TEXT] if brief else stop_reason,
                    scenario=self._scenario(number, study),
                    tier=answer.tier,
                    non_monotonic=answer.non_monotonic,
                    passing=self._point(answer.passing, passing.reasons if passing.missed else (), brief),
                    failing=self._point(answer.failing, answer.misses, brief),
                    demand=provision_for(cost, answer.passing) if advice.point is None else None,
                    interval=None if low is None else Interval(low=low, high=high),
                    binding=str(answer.binding or ""),
                    bottleneck=bottleneck_at(answer.failing, answer.passing),
                    subject="" if brief else subject_of(self._plan, number),
                    seconds=round(sum(probe.seconds for probe in probes)),
                    seconds_left=round(advice.seconds_left or 0) if is_timed else None,
                )

    def _point(
        self, probes: Sequence[VariationState], misses: Sequence[str], brief: bool
    ) -> VariationResult | None:
        if not probes:
            return None
        together = VariationState(probes[0].variation, runs_of(probes))
        indexes = [probe.variation.index for probe in probes]
        return self._result(together, brief, variations=indexes, misses=_reasons(misses, brief))

    def _variation(self, state: VariationState, brief: bool) -> VariationResult:
        if state.brief_result and brief:
            return state.brief_result
        judgement, examined = self._in_any_tier(state.runs), state.examined
        reasons = _reasons(judgement.reasons, brief)
        result = self._result(
            state,
            brief,
            feasible=judgement.met if judgement.decided else None,
            misses=reasons if judgement.missed else (),
            undecided=() if judgement.decided else reasons,
            skipped=state.skipped[:MAX_TEXT],
            converged=state.converged if self._plan.spec.multi_run.convergence and state.runs else None,
            p_value=examined.p_value if examined else None,
            pooled=examined.pooled if examined else {},
            per_request_error=examined.error[:MAX_TEXT] if examined else "",
            scenario=self._scenario(state.proposal.search if state.proposal else None, self._study_of(state)),
        )
        if brief:
            state.brief_result = result
        return result

    def _result(self, state: VariationState, brief: bool, **more: Any) -> VariationResult:
        variation, successes = state.variation, state.successes
        flaws = {finding.reason for run in successes for finding in run.findings}
        if any(too_few_samples(figure, run) for run in successes for figure in self._plan.judged):
            flaws.add(Flaw.TOO_FEW_SAMPLES)
        limit = commonest(run.bottleneck for run in state.runs)
        return VariationResult(
            index=variation.index,
            label=variation.label[:MAX_TEXT] if brief else variation.label,
            values=bounded_values(variation.values) if brief else variation.values,
            trials=len(successes),
            failed_trials=len(state.runs) - len(successes),
            metrics=self._estimates(state, status_figures(self._plan) if brief else _all_figures(successes)),
            validity=tuple(sorted(flaws)),
            bottleneck=limit.reason if limit else "",
            **more,
        )

    def _estimates(self, state: VariationState, figures: list[Figure]) -> dict[str, MetricEstimates]:
        found: dict[str, Json] = {}
        for metric, stat in figures:
            if values := state.values(metric, stat):
                reported = state.successes[0].summary.metrics.get(metric)
                stats = found.setdefault(metric, {"unit": reported.unit if reported else ""})
                stats[stat] = estimate(values, self._plan.spec.multi_run.confidence_level)
        return {metric: MetricEstimates(**stats) for metric, stats in found.items()}

    def _scenario(self, search: int | None, study: Study | None) -> str:
        plan, names = self._plan, [self._studies.label(study.setting)] if self._studies and study else []
        if plan.search and plan.search.scenarios and search is not None:
            names.append(plan.variations[plan.scenario_of(search)].label)
        return ", ".join(names)

    def _study_of(self, state: VariationState) -> Study | None:
        return self._studies.all[state.study] if self._studies and state.study is not None else None

    def _trial(self, entries: RunEntries) -> Trial:
        chosen, child, end = entries.chosen, entries.created, entries.finished
        seed = self._plan.seed(self._variations[chosen.variation].variation, chosen.trial)
        trial = Trial(chosen.variation, chosen.trial, seed, chosen.warmup, end.run if end else Run())
        if child:
            trial = replace(
                trial, run=replace(trial.run, name=child.name, run_id=child.uid), epoch=child.epoch
            )
        if end:
            trial = replace(
                trial, attempts=end.attempts, started_at=end.started_at, completed_at=end.completed_at
            )
        return trial


def _worth_showing(studies: Studies) -> list[Study]:
    """The whole searches of the recommended and of the present settings, and the one that is under way."""
    if not studies.all:
        return []
    shown = {}
    for setting in (recommended(studies), studies.present):
        if measured := [each for each in studies.of(setting) if each.variations and each.ended]:
            shown[setting] = max(
                measured, key=lambda each: (each.measure is not None, studies.runs_in_full(each))
            )
    return [*shown.values(), *filter(None, [studies.current])]


def _all_figures(runs: list[Run]) -> list[Figure]:
    reported = (
        Figure(tag, stat) for run in runs for tag, m in run.summary.metrics.items() for stat in m.stats
    )
    return list(dict.fromkeys([*reported, *_COUNTS]))


def _reasons(reasons: Sequence[str], brief: bool) -> tuple[str, ...]:
    return tuple(reason[:MAX_TEXT] for reason in reasons[:MAX_REASONS]) if brief else tuple(reasons)

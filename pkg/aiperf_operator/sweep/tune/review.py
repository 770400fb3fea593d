"""When a study has shown enough, and what it measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from aiperf_operator.analysis.judge import judge_trials
from aiperf_operator.analysis.stats import mean
from aiperf_operator.model.tuning import Fate
from aiperf_operator.sweep.ledger import Measure, StudyEnded
from aiperf_operator.sweep.progress import Progress
from aiperf_operator.sweep.search.advice import Advice, Guess, point_of
from aiperf_operator.sweep.tune.studies import Studies, Study
from aiperf_operator.sweep.variation import VariationState, bottleneck_at, runs_of, score
from aiperf_runner.measure.cost import OUTPUT_COST
from aiperf_runner.measure.requests import LATENCY

NARROW = 0.04  # the width of a guess, as a share, at which more probes would seldom change the ranking
WORTH_HAVING = 0.015  # a setting that cannot beat the leader by this much is dropped
MOST_OF_THE_BUDGET = 1 / 12  # that the probes of one study may take, once they have given a guess
TIMES_THE_FIRST = 1.5  # likewise, of what the whole search of the present settings took
MAX_MESSAGE = 512


@dataclass(frozen=True)
class _Search:
    number: int
    probes: list[VariationState]
    advice: Advice

    @property
    def guesses(self) -> list[Guess]:
        """One for each tier, or none."""
        guesses = [answer.guess for answer in self.advice.answers if answer.guess]
        is_lost = self.advice.point is None and not all(answer.passing for answer in self.advice.answers)
        return guesses if len(guesses) == len(self.advice.answers) and not is_lost else []

    @property
    def is_narrow(self) -> bool:
        has_enough = len(self.probes) > 1 and bool(self.guesses)
        return has_enough and all(each.high <= each.low * (1 + NARROW) for each in self.guesses)

    @property
    def ceiling(self) -> float:
        """The lowest load tried above the guess. From one miss beyond a cliff, the guess is far too low."""
        high = max(each.high for each in self.guesses)
        return min((load for load in map(_load_of, self.probes) if load >= high), default=high)

    @property
    def nearest(self) -> VariationState:
        """The probe that stands for the server at its capacity."""
        load = self.guesses[0].middle
        return min(reversed(self.probes), key=lambda each: abs(_load_of(each) - load))


def review(progress: Progress, studies: Studies, study: Study, now: float) -> StudyEnded | list[int]:
    """Of a capacity search between two probes: its end, or else the searches that go on, in order."""
    searches = [
        _Search(number, [progress.variations[i] for i in progress.probes[number]], progress.advice(number))
        for number in progress.lanes[0].searches
    ]
    if failed := next((each for each in searches if each.advice.point is None and not each.guesses), None):
        answer = next(each for each in failed.advice.answers if not (each.passing and each.guess))
        why = "; ".join([answer.stop_reason, *answer.misses[:1]])
        fate = Fate.NOTHING_PASSED if answer.outcome == "NothingPassed" else Fate.INCONCLUSIVE
        return StudyEnded(study.number, now, fate, why[:MAX_MESSAGE])
    if unguessed := [each.number for each in searches if not each.guesses]:
        return unguessed
    measure, leader = _measure_of(searches), studies.leader()
    if (
        leader
        and not study.is_trial
        and studies.merit(study, measure.high) < studies.merit(leader) + WORTH_HAVING
    ):
        if all(each.is_narrow for each in searches):
            return StudyEnded(study.number, now, Fate.MEASURED, "", measure)
        ceiling = geometric_mean(max(each.ceiling, 1e-9) for each in searches)
        why = f"it would not beat {studies.label(leader.setting)}"
        return StudyEnded(study.number, now, Fate.DROPPED, why[:MAX_MESSAGE], measure._replace(high=ceiling))
    runs_in_full = studies.runs_in_full(study)
    going = [each for each in searches if each.advice.point and (runs_in_full or not each.is_narrow)]
    assert study.ready is not None
    if now - study.ready.at > _patience(studies, study):
        going = [each for each in going if any(map(_is_vague, each.guesses))]
    return [each.number for each in going] or StudyEnded(study.number, now, Fate.MEASURED, "", measure)


def _patience(studies: Studies, study: Study) -> float:
    """The seconds after which a rough guess must do. To pin down a noisy capacity can take hours."""
    share = 3600 * studies.plan.tuned.spec.budget.gpu_hours * MOST_OF_THE_BUDGET / study.gpus
    first = studies.all[0]
    if not (first.measure and first.ready and first.ended):
        return share
    return min(share, TIMES_THE_FIRST * (first.ended.at - first.ready.at))


def _is_vague(guess: Guess) -> bool:
    are_neighbours = guess.high == guess.low + 1  # as whole numbers of users can be
    return guess.high > guess.low * (1 + 4 * NARROW) and not are_neighbours


def conclude(progress: Progress, study: Study, now: float) -> StudyEnded:
    """Of any other sweep, once it has no run left: by the first objective, at its best feasible point."""
    plan, objective = progress.plan, progress.plan.sweep.objectives[0]
    states = [progress.variations[index] for index in study.variations]
    points: list[Sequence[VariationState]]
    if study.is_trial:
        points = [[each] if judge_trials(plan.limits, each.runs).met else [] for each in states]
    elif plan.search:
        points = [progress.advice(number).answers[0].passing for number in progress.lanes[0].searches]
    else:
        feasible = [each for each in states if judge_trials(plan.limits, each.runs).met]
        scored = [(found, each) for each in feasible if (found := score([each], [objective]))]
        points = [[max(scored, key=lambda each: each[0])[1]] if scored else []]
    scores = [score(point, [objective]) if point else None for point in points]
    if not (scores and all(scores)):
        why = next((why for each in states for why in judge_trials(plan.limits, each.runs).reasons), "")
        message = why or f"no run reported {objective.metric}"
        has_missed = any(judge_trials(plan.limits, each.runs).missed for each in states)
        fate = Fate.NOTHING_PASSED if has_missed else Fate.INCONCLUSIVE
        return StudyEnded(study.number, now, fate, message[:MAX_MESSAGE])
    value = geometric_mean(max(abs(found[0]), 1e-9) for found in scores if found)
    best = tuple(point[0].variation.index for point in points)
    measure = _described(Measure(value, value, value, best=best), points[0], points[0])
    return StudyEnded(study.number, now, Fate.MEASURED, "", measure)


def _measure_of(searches: list[_Search]) -> Measure:
    """Over several scenarios or tiers, the geometric mean, so that each counts alike."""
    guesses = [guess for each in searches for guess in each.guesses]
    low, middle, high = (
        column[0] if len(column) == 1 else geometric_mean(max(load, 1e-9) for load in column)
        for column in zip(*guesses, strict=True)
    )
    starts = tuple((each.guesses[0].middle, _mean_of([each.nearest], LATENCY)) for each in searches)
    first = searches[0]
    return _described(Measure(middle, low, high, starts), [first.nearest], first.advice.answers[0].failing)


def _described(measure: Measure, near: Sequence[VariationState], over: Sequence[VariationState]) -> Measure:
    limit = bottleneck_at(over, near)
    in_flight = (_mean_of(near, "request_throughput") or 0) * (_mean_of(near, LATENCY) or 0) / 1000
    cost = _mean_of(near, OUTPUT_COST)
    return measure._replace(bottleneck=limit.reason if limit else "", in_flight=in_flight, cost=cost)


def _load_of(probe: VariationState) -> float:
    return next(iter(point_of(probe).values()))


def _mean_of(states: Sequence[VariationState], metric: str) -> float | None:
    values = [value for run in runs_of(states) if (value := run.value(metric)) and math.isfinite(value)]
    return mean(values) if values else None

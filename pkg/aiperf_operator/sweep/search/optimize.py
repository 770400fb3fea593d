"""Looks for the best feasible point with Optuna: the `bayesian` and `optuna` planners.

Sobol points come first and Optuna's TPE sampler after them. TPE shuns infeasible regions, at whose very edge
the best point usually lies, so every other iteration bisects toward that edge. The last iterations run the
best point again, as the best of many noisy runs is likely to have been lucky.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from aiperf_operator.analysis.import_lock import IMPORTING
from aiperf_operator.analysis.judge import Judgement, judge_trials
from aiperf_operator.analysis.stats import variation_coefficient
from aiperf_operator.api.sweep_block import AdaptiveSearch, SearchDimension
from aiperf_operator.sweep.expand import point_at, sobol_points
from aiperf_operator.sweep.front import Score, dominates
from aiperf_operator.sweep.paths import full_path
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search.advice import Advice, Allowance, Answer, by_point, point_of
from aiperf_operator.sweep.seeds import hashed_seed
from aiperf_operator.sweep.variation import VariationState, runs_of, score

TRIES_FOR_A_NEW_POINT = 8
WORST_EXCESS = 100.0  # stands for a run with too many errors; Optuna needs a finite number


@dataclass(frozen=True)
class _Point:
    probes: list[VariationState]
    judgement: Judgement
    score: Score | None
    measured: int  # probes that gave a verdict

    @property
    def feasible_score(self) -> Score | None:
        return self.score if self.judgement.met else None


def advise_optimum(plan: Plan, search: AdaptiveSearch, probes: Sequence[VariationState]) -> Advice:
    def summed_up(states: list[VariationState]) -> _Point:
        judgement = judge_trials(plan.limits, runs_of(states))
        measured = sum(judge_trials(plan.limits, state.runs).decided for state in states)
        return _Point(states, judgement, score(states, search.objectives), measured)

    points = [summed_up(states) for states in by_point(probes).values()]
    explored = [summed_up([probe]) for probe in probes if probe.proposal and not probe.proposal.confirms]
    allowance, usual_seconds = (
        Allowance.after(search, probes),
        median([each.seconds for each in probes] or [0]),
    )
    # Under limits the best point lies at their edge, where a second run often misses and the next is tried.
    reserve = min(3, max(1, search.max_iterations // 6)) if plan.limits else 1
    stop_reason = _stop_reason(search, explored)
    if not (stop_reason or allowance.covers(1 + reserve, (1 + reserve) * usual_seconds)):
        stop_reason = allowance.shortage(1 + reserve)
    exploring = not stop_reason and len(explored) == len(probes)
    if exploring and (point := _explore(search, explored, plan.search_seed)):
        return Advice([_answer(search, points, "")], point)
    answers = [_answer(search, points, stop_reason or "every point was tried")]
    if allowance.covers(1, usual_seconds) and not answers[0].passing:
        for candidate in _ranked(points):
            if len(candidate.probes) - candidate.measured < 2:
                return Advice(answers, point_of(candidate.probes[0]), confirms=True)
    return Advice(answers)


def _ranked(points: list[_Point]) -> list[_Point]:
    feasible = (point for point in points if point.feasible_score is not None)
    return sorted(feasible, key=lambda point: point.feasible_score or (), reverse=True)


def _answer(search: AdaptiveSearch, points: list[_Point], stop_reason: str) -> Answer:
    ranked = _ranked(points)
    missed = [point for point in points if point.judgement.missed]
    winner = next((point for point in ranked if point.measured >= 2), None)
    if winner is None:
        if missed and not any(point.judgement.met for point in points):
            closest = max(missed, key=lambda point: point.judgement.margin)
            return Answer(
                "NothingPassed", stop_reason, failing=closest.probes, misses=closest.judgement.reasons
            )
        if not ranked and any(point.judgement.met for point in points):
            stop_reason = f"no run reported all of {', '.join(each.metric for each in search.objectives)}"
        elif points and not ranked:
            stop_reason = f"no run gave usable figures: {'; '.join(points[-1].judgement.reasons)}"
        return Answer("Inconclusive", stop_reason)
    if len(search.search_space) == 1:  # along one dimension, the next point up that missed is a bracket
        higher = [point for point in missed if _position(point) > _position(winner)]
        if above := min(higher, key=_position, default=None):
            return Answer("BestFound", stop_reason, "", winner.probes, above.probes, above.judgement.reasons)
    return Answer("BestFound", stop_reason, passing=winner.probes)


def _position(point: _Point) -> tuple[float, ...]:
    return tuple(point_of(point.probes[0]).values())


def _stop_reason(search: AdaptiveSearch, explored: list[_Point]) -> str:
    if len(explored) < search.n_initial_points:
        return ""
    scores = [point.feasible_score for point in explored]
    improved = [
        position
        for position, new in enumerate(scores)
        if new is not None
        and not any(old and (old == new or dominates(old, new)) for old in scores[:position])
    ]
    if improved and len(scores) - 1 - improved[-1] >= search.improvement_patience:
        return f"no improvement in {search.improvement_patience} iterations"
    window = [each for each in scores[-search.plateau_window :] if each is not None]
    if len(window) == search.plateau_window and all(
        variation_coefficient(values) < search.plateau_threshold for values in zip(*window, strict=True)
    ):
        return f"the last {search.plateau_window} iterations were level"
    return ""


def _explore(search: AdaptiveSearch, explored: list[_Point], seed: int) -> dict[str, float] | None:
    """A point that has not been tried, or None if none is left."""
    tried = [point_of(point.probes[0]) for point in explored]
    if len(explored) >= search.n_initial_points and any(p.judgement.decided for p in explored):
        edge = _toward_the_edge(search, explored) if len(explored) % 2 else None
        if point := (edge if edge not in tried else None) or _ask_optuna(search, explored, tried, seed):
            return point
    for units in sobol_points(len(search.search_space), 8 * search.max_iterations, seed):
        pairs = zip(search.search_space, units, strict=True)
        point = {full_path(dimension.path): point_at(dimension, unit) for dimension, unit in pairs}
        if point not in tried:
            return point
    return None


def _toward_the_edge(search: AdaptiveSearch, explored: list[_Point]) -> dict[str, float] | None:
    """Halfway from the best feasible point to the nearest one that would beat it but for a limit."""
    best = next(iter(_ranked(explored)), None)
    if best is None or best.score is None:
        return None

    def units(point: _Point) -> list[float]:
        return [_unit(*pair) for pair in zip(search.search_space, _position(point), strict=True)]

    beyond = [
        units(point)
        for point in explored
        if point.judgement.missed and (point.score is None or point.score[0] > best.score[0])
    ]
    if not beyond:
        return None
    here = units(best)
    there = min(beyond, key=lambda other: math.dist(here, other))
    halfway = zip(search.search_space, here, there, strict=True)
    return {full_path(each.path): point_at(each, (start + end) / 2) for each, start, end in halfway}


def _unit(dimension: SearchDimension, value: float) -> float:
    """The inverse of `point_at`."""
    if dimension.prior == "log-uniform":
        return math.log(value / dimension.lo) / math.log(dimension.hi / dimension.lo)
    return (value - dimension.lo) / (dimension.hi - dimension.lo)


def _ask_optuna(
    search: AdaptiveSearch, explored: list[_Point], tried: list[dict[str, float]], seed: int
) -> dict[str, float] | None:
    with IMPORTING:
        import optuna
        from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

    space: dict[str, BaseDistribution] = {}
    for each in search.search_space:
        log = each.prior == "log-uniform"
        space[full_path(each.path)] = (
            IntDistribution(math.ceil(each.lo), math.floor(each.hi), log=log)
            if each.kind == "int"
            else FloatDistribution(each.lo, each.hi, log=log)
        )
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=1,
        multivariate=True,
        constant_liar=False,
        seed=hashed_seed(seed, f"iteration:{len(explored)}") % 2**32,
    )
    study = optuna.create_study(sampler=sampler, directions=["maximize"] * len(search.objectives))
    for point in explored:
        if not point.judgement.decided:
            continue
        violation = min(max(-point.judgement.margin, 1e-9), WORST_EXCESS) if point.score else WORST_EXCESS
        study.add_trial(
            optuna.trial.create_trial(
                params=point_of(point.probes[0]),
                distributions=space,
                values=point.score or [0.0] * len(search.objectives),
                constraints={"sla": violation if point.feasible_score is None else 0.0},
            )
        )
    for _ in range(TRIES_FOR_A_NEW_POINT):
        asked = study.ask(space).params
        if (point_asked := {path: asked[path] for path in space}) not in tried:
            return point_asked
    return None

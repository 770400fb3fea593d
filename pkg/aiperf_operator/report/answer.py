"""The answer in a sentence or two. Pages open with it, and `run`, `capacity` and `results` end with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from aiperf_operator.analysis.judge import judge, judge_run, observed
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.api.sweep_block import Objective, parse_sweep
from aiperf_operator.api.sweep_status import TERMINAL_PHASES as SWEEP_TERMINAL_PHASES
from aiperf_operator.compare.comparison import Change, Comparison
from aiperf_operator.compare.contenders import THROUGHPUTS, Contender, of_searches
from aiperf_operator.compare.ranking import Ranking, differ, mean_over_trials
from aiperf_operator.model.aggregate import Aggregate, SearchAnswer, VariationResult
from aiperf_operator.model.limit import Limit, limits_in
from aiperf_operator.model.load import load_among, load_in
from aiperf_operator.model.run import ERROR_RATE_EXCEEDED, Run
from aiperf_operator.model.tuning import Tuning
from aiperf_operator.report import words
from aiperf_operator.report.server import limit_sentence, provision_text
from aiperf_runner.measure.cost import OUTPUT_COST, REQUEST_COST
from aiperf_runner.measure.figures import Figure, Json
from aiperf_runner.measure.requests import LATENCY, TTFT

Tone = Literal["good", "bad", "warn", "busy", ""]
# A figure's value and its unit, or None.
Reader = Callable[[Figure], tuple[float, str] | None]

_COSTS = {OUTPUT_COST: "a million output tokens", REQUEST_COST: "a thousand requests"}
_OUTCOME_TONES: dict[str, Tone] = {"NothingPassed": "bad", "Inconclusive": "warn", "Searching": "busy"}
_GRAVEST_FIRST: tuple[Tone, ...] = ("busy", "bad", "warn", "good")
MAX_TIERS_SAID = 4


@dataclass(frozen=True)
class Answer:
    tone: Tone  # good only if it is settled
    headline: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.headline} {self.detail}".strip()


def say(tone: Tone, headline: str, *details: str) -> Answer:
    return Answer(tone, headline, " ".join(filter(None, details)))


def job_answer(run: Run) -> Answer:
    """The run needs its spec, for its limits and its load."""
    cause, limits = words.readable(run.message), limits_in(run.spec)
    load = f" with {words.load_text(found)}" if (found := load_in(run.spec)) else ""
    served = _served(_of_run(run))
    if run.phase not in TERMINAL_PHASES:
        if not run.summary:
            return say("busy", "Nothing is measured yet.", words.sentence(cause))
        return say("busy", "Still running.", served and f"So far it serves {served}.")
    if not run.whole:
        what = "Stopped early, so there is no verdict." if run.summary else "Nothing was measured."
        until_then = served and f"Until then it served {served}."
        return say("bad" if run.phase == "Failed" else "warn", what, words.sentence(cause), until_then)
    sla, limit = judge_run(limits, run), limit_sentence(run.bottleneck)
    serves = served and f"It serves {served}."
    if run.reason == ERROR_RATE_EXCEEDED:
        failed = f"{words.number(100 * run.summary.error_rate)}% of the requests failed{load}."
        return say("bad", failed, words.sentence(cause.partition("; ")[2]))
    if sla.missed:
        return say("bad", f"Misses the SLA{load}: {_first(sla.reasons)}.", serves, limit)
    if not sla.met:
        return say("warn", f"Cannot tell whether it keeps the SLA{load}: {_first(sla.reasons)}.", serves)
    if run.phase != "Completed":  # its gate, or its upload
        tone: Tone = "warn" if run.reason == "Inconclusive" else "bad"
        return say(tone, f"{words.plain(run.reason or run.phase)}: {cause}.", serves)
    if not limits:
        return say("good", f"Serves {served or 'requests'}{load}.", _typical_wait(run), limit)
    headline = f"Keeps the SLA{load}" + (f", and serves {served}." if served else ".")
    return say("good", headline, _room(tightest(limits, run), run), limit)


def tightest(limits: Sequence[Limit], run: Run) -> Limit:
    return min(limits, key=lambda each: judge(each, run).margin)


def sweep_answer(aggregate: Aggregate, objective: Objective | None, phase: str, error: str) -> Answer:
    """Of a stored sweep, or of the extract in its status. The first objective picks the best variation."""
    if aggregate.tuning:
        found = _of_tuning(aggregate, aggregate.tuning)
    elif aggregate.searches is None:
        found = _of_variations(aggregate, objective)
    else:
        found = _of_searches(aggregate)
    cause = words.sentence(words.readable(error))
    if phase not in (*SWEEP_TERMINAL_PHASES, "Deleted"):
        if found.tone == "busy":
            return found
        if not any_measured(aggregate):
            return say("busy", "Nothing is measured yet.")
        return say("busy", f"So far: {found.headline}", "The sweep is still running.")
    if not any_measured(aggregate) and found.tone != "bad":
        return say("bad" if phase == "Failed" else "warn", "Nothing was measured.", cause)
    if phase == "Succeeded":
        return found
    if phase == "Failed" and found.tone == "good":
        return say("warn", cause or "The sweep failed.", f"Of what it measured: {found}")
    ending = {"PartiallyFailed": "Some runs failed, so a better setting may be among them.", "Failed": cause}
    tone: Tone = "bad" if found.tone == "bad" else "warn"
    return say(tone, found.headline, found.detail, ending.get(phase, "The sweep was stopped before its end."))


def sweep_answer_in_status(spec: Json, status: Json) -> Answer:
    aggregate = Aggregate.from_status(status) or Aggregate(confidence_level=0, pareto=[], variations=[])
    try:
        objective = parse_sweep(spec.get("sweep") or {}).objectives[0]
    except SpecError:  # the status then says so
        objective = None
    return sweep_answer(aggregate, objective, status.get("phase", "Pending"), status.get("error", ""))


def any_measured(aggregate: Aggregate) -> bool:
    return any(each.metrics or each.misses for each in aggregate.variations)


def tied_with_best(aggregate: Aggregate, objective: Objective) -> list[VariationResult]:
    """The variations that the best one's trials do not set it apart from."""
    figure, best = Figure(objective.metric, objective.stat), aggregate.best
    ours = best and (found := best.estimate(figure)) and mean_over_trials(found)
    if not (best and ours):
        return []
    others = [
        (each, theirs)
        for each in aggregate.variations
        if each.feasible and each.index != best.index
        if (found := each.estimate(figure)) and (theirs := mean_over_trials(found))
    ]
    level = aggregate.confidence_level
    return [each for each, theirs in others if not differ(ours, theirs, level, len(others) + 1)]


def ranking_answer(ranking: Ranking) -> Answer:
    others = [each for each in ranking.contenders if not each.judgement.met]
    missed = [each.name for each in others if each.judgement.missed]
    unknown = [each.name for each in others if not each.judgement.decided]
    left_out = [
        f"{words.listed(missed)} {'misses' if len(missed) == 1 else 'miss'} the SLA." if missed else "",
        f"There is no verdict on {words.listed(unknown)}." if unknown else "",
    ]
    if not (places := ranking.places):
        if unknown or not missed:
            return say("warn", "Cannot tell which is best.", *left_out)
        return say("bad", "None of these keeps the SLA.")
    first, leader = places[0], places[0][0]
    within = " within the SLA" if ranking.by_capacity or any(each.limits for each in first) else ""
    verb = "holds" if ranking.by_capacity else "serves"
    amounts = [_amount(ranking, each) for each in first]
    if len(first) > 1:
        spread = " to ".join(dict.fromkeys([amounts[-1], amounts[0]]))
        headline = f"{words.listed([each.name for each in first])} tie: each {verb} {spread}{within}."
    elif places[1:]:
        second = places[1][0]
        against = f"against {_amount(ranking, second)} for {second.name}"
        headline = f"{leader.name} {verb} the most{within}: {amounts[0]}, {against}."
    else:
        headline = f"Only {leader.name} is known to keep the SLA: it {verb} {amounts[0]}."
    limit = limit_sentence(leader.bottleneck) if len(first) == 1 else ""
    details = (
        _fastest(ranking, first),
        _cheapest(ranking),
        limit and f"For {leader.name}, {words.within_sentence(limit)}",
    )
    return say("warn" if unknown else "good", headline, *details, *left_out)


def comparison_answer(comparison: Comparison) -> Answer:
    sides = comparison.a, comparison.b
    labels = [words.without_paths(side.label) for side in sides]
    names = labels if all(labels) and labels[0] != labels[1] else [side.name for side in sides]
    a, b = f"A ({names[0]})", f"B ({names[1]})"
    better, worse = (
        [c for c in comparison.sure_changes if c.verdict == each] for each in ("better", "worse")
    )
    if better and worse:
        both = words.sentence(_effects([better[0], worse[0]]))
        return say("warn", f"{b} is better than {a} in some ways and worse in others.", both)
    if better or worse:
        headline = f"{b} is {'better' if better else 'worse'} than {a}: {_effects(better or worse)}."
        return say("good" if better else "bad", headline, comparison.conclusion)
    if not any(each.test.can_tell for each in comparison.changes):
        largest = [change for change, _ in comparison.largest_changes]
        seen = f"As measured, in B {_effects(largest)}." if largest else ""
        return say("warn", f"Cannot tell {b} from {a}.", comparison.conclusion, seen)
    if apart := sum(each.verdict in ("better", "worse") for each in comparison.changes):
        chance = (
            f"{apart} of {len(comparison.changes)} figures may differ, but among so many that can be chance."
        )
        return say("", f"{a} and {b} tie.", chance, "More trials would tell.")
    return say("", f"{a} and {b} tie.", comparison.conclusion)


def _effects(changes: Sequence[Change]) -> str:
    return words.listed([moved(Figure(c.metric, c.stat), c.test.mean_a, c.test.mean_b) for c in changes[:2]])


def moved(figure: Figure, before: float, after: float) -> str:
    """Such as `token throughput is 12% lower`."""
    name = words.within_sentence(words.figure_title(*figure))
    if not before or words.unit_of(figure.metric) == "%":
        ends = (words.quantity(each, words.unit_of(figure.metric)) for each in (before, after))
        return f"{name} went from {' to '.join(ends)}"
    if after >= 3 * before > 0:
        return f"{name} is {words.roughly(after / before)} times as high"
    percent = words.roughly(abs(100 * (after / before - 1)))
    return f"{name} is {percent}% {'higher' if after > before else 'lower'}"


def _of_tuning(aggregate: Aggregate, tuning: Tuning) -> Answer:
    tried = words.counted(len(tuning.settings), "setting")
    spent = f"{tried} took {words.roughly(tuning.gpu_hours)} GPU hours"
    if (advice := aggregate.recommendation) is None:
        return say("busy", "Still tuning.", f"So far {spent}.")
    holds = ""
    if aggregate.best and aggregate.searches and aggregate.searches[0].outcome != "Inconclusive":
        holds = f"One replica then {words.within_sentence(search_answer(aggregate.searches[0]).headline)}"
    return say("good" if advice.settled else "warn", advice.message, holds, f"{spent}.")


def _of_searches(aggregate: Aggregate) -> Answer:
    searches = aggregate.searches or []
    if len(searches) == 1:
        return search_answer(searches[0])
    each_one = [search_answer(each) for each in searches]
    tone = next((each for each in _GRAVEST_FIRST if any(a.tone == each for a in each_one)), _GRAVEST_FIRST[0])
    if any(each.scenario for each in searches) and tone != "busy":
        # Only the same tier can be set against itself. The first stands for them.
        same_tier = [c for c in of_searches(aggregate) if c.search and c.search.tier == searches[0].tier]
        if len(same_tier) > 1:
            return ranking_answer(Ranking(same_tier, aggregate.confidence_level))
    said = [
        f"{', '.join(filter(None, (search.scenario, search.tier)))}: {words.within_sentence(each.headline)}"
        for search, each in zip(searches[:MAX_TIERS_SAID], each_one, strict=False)
    ]
    limits = {limit_sentence(each.bottleneck) for each in searches}
    return say(tone, " ".join(said), limits.pop() if len(limits) == 1 else "")


def search_answer(search: SearchAnswer) -> Answer:
    passing, tone = search.passing, _OUTCOME_TONES.get(search.outcome, "good")
    reason, between = words.readable(search.stop_reason), words.capacity(search)
    if search.outcome == "Searching":
        return say(tone, "Still searching.", between and f"So far the capacity is {between}.")
    if search.outcome == "NothingPassed":
        failing = search.failing
        even = f" even with {setting_text(failing)}" if failing and load_among(failing.values) else ""
        why = f": {_first(failing.misses)}" if failing and failing.misses else ""
        return say(tone, f"Misses the SLA{even}{why}.", limit_sentence(search.bottleneck))
    if search.outcome == "Inconclusive" or passing is None:
        kept = f"It kept the SLA with {setting_text(passing)}." if passing else ""
        return say("warn", "Cannot tell how much it holds" + (f": {reason}." if reason else "."), kept)
    setting, read = setting_text(passing), _of_variation(passing)
    price = f", at {cost}" if (cost := _cost(read)) else ""
    rate = f"It then serves {served}." if (served := _throughput(read)) else ""
    demand = words.sentence(provision_text(search.demand)) if search.demand else ""
    if search.outcome == "BestFound":
        headline = f"The best setting found is {words.short_label(passing)}{price}."
    elif search.outcome == "LimitNotReached":
        headline = f"Holds at least {setting} within the SLA, the most that was tried{price}."
    else:
        interval = f" ({between})" if between and not setting.startswith(f"{between} ") else ""
        headline = f"Holds {setting} within the SLA{interval}{price}."
    return say(tone, headline, limit_sentence(search.bottleneck), rate, demand)


def _of_variations(aggregate: Aggregate, objective: Objective | None) -> Answer:
    best, variations = aggregate.best, aggregate.variations
    missed = [each for each in variations if each.feasible is False]
    if best is None or objective is None:
        undecided = [reason for each in variations for reason in each.undecided]
        if missed and not undecided:
            return say(
                "bad",
                "No setting keeps the SLA.",
                f"With {setting_text(missed[0])}, {_first(missed[0].misses)}.",
            )
        why = _first(undecided) or "no setting reports every objective"
        return say("warn", f"Cannot tell which setting is best: {why}.")
    figure, read = Figure(objective.metric, objective.stat), _of_variation(best)
    most = words.figure_title(*figure) + (" within the SLA" if missed else "")
    most += f" is {'highest' if objective.direction == 'maximize' else 'lowest'} with"
    value = f": {words.quantity(*found)}" if (found := read(figure)) else ""
    price = f", at {cost}" if figure.metric not in _COSTS and (cost := _cost(read)) else ""
    if tied := tied_with_best(aggregate, objective):
        names = words.listed([setting_text(each) for each in (best, *tied)])
        return say("good", f"{most} {names}, which tie{value}{price}.", "The trials cannot tell them apart.")
    alone = best.trials == 1 and sum(bool(each.feasible) for each in variations) > 1
    doubt = "It rests on one trial, which cannot tell a lead from noise." if alone else ""
    return say("good", f"{most} {setting_text(best)}{value}{price}.", limit_sentence(best.bottleneck), doubt)


def _amount(ranking: Ranking, contender: Contender) -> str:
    if ranking.by_capacity and contender.load and contender.search:
        at_least = "at least " if contender.search.outcome == "LimitNotReached" else ""
        return at_least + words.load_text(contender.load)
    return words.quantity(contender.value(ranking.throughput), contender.unit(ranking.throughput.metric))


def _fastest(ranking: Ranking, tied: list[Contender]) -> str:
    """Under one load two servers serve the same, and differ in how long that takes."""
    figure = Figure(ranking.latency.metric, "p50")
    places = [] if ranking.by_capacity else ranking.places_by(figure, tied)
    if len(places) < 2:
        return ""
    ours, theirs = (words.quantity(each[0].value(figure), each[0].unit(figure.metric)) for each in places[:2])
    name = words.within_sentence(words.figure_title(*figure))
    fastest = words.listed([each.name for each in places[0]])
    return f"The {name} is lowest for {fastest}: {ours}, against {theirs} for {places[1][0].name}."


def _cheapest(ranking: Ranking) -> str:
    if not (figure := ranking.cost) or not (places := ranking.places_by(figure, ranking.passing)):
        return ""
    cheapest = places[0]
    price = _cost(_of_variation(cheapest[0].point)) if cheapest[0].point else ""
    if len(cheapest) == len(ranking.passing):
        return f"{'It costs' if len(cheapest) == 1 else 'They tie on cost, from'} {price}."
    names = words.listed([each.name for each in cheapest])
    return f"{names} {'is the cheapest, at' if len(cheapest) == 1 else 'are the cheapest, from'} {price}."


def _of_run(run: Run) -> Reader:
    def read(figure: Figure) -> tuple[float, str] | None:
        value = run.value(*figure)
        return None if value is None else (value, run.summary.unit(figure.metric))

    return read


def _of_variation(variation: VariationResult) -> Reader:
    def read(figure: Figure) -> tuple[float, str] | None:
        found = variation.estimate(figure)
        if found is None:
            return None
        return variation.pooled.get(str(figure), found.mean), variation.metrics[figure.metric].unit

    return read


def _throughput(read: Reader) -> str:
    return next((words.quantity(*found) for figure in THROUGHPUTS if (found := read(figure))), "")


def _cost(read: Reader) -> str:
    prices = ((found, per) for metric, per in _COSTS.items() if (found := read(Figure(metric))))
    return next((f"{words.money(value, unit.partition('/')[0])} {per}" for (value, unit), per in prices), "")


def _served(read: Reader) -> str:
    return " at ".join(filter(None, (_throughput(read), _cost(read))))


def setting_text(variation: VariationResult) -> str:
    load = load_among(variation.values) if len(variation.values) == 1 else None
    return words.load_text(load) if load else words.short_label(variation)


def _first(reasons: Sequence[str]) -> str:
    return words.readable(reasons[0]).rstrip(".") if reasons else ""


def _room(limit: Limit, run: Run) -> str:
    figures = run.figures_of(limit.metric)
    unit = words.unit_of(limit.metric, figures.unit(limit.metric))
    measured = words.quantity(observed(limit, figures), unit)
    return f"{words.figure_title(*limit.figure)} was {measured}, and must be {words.bound(limit, unit)}."


def _typical_wait(run: Run) -> str:
    for metric, what in ((TTFT, "had their first token"), (LATENCY, "were answered")):
        if (median := run.value(metric, "p50")) is not None:
            unit = words.unit_of(metric, run.summary.unit(metric))
            return f"Half of the requests {what} within {words.quantity(median, unit)}."
    return ""

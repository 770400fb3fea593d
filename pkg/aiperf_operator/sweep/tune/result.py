"""What the studies add up to: the recommendation, and a row for each setting."""

import math
from statistics import geometric_mean
from typing import Literal

from aiperf_operator.api.tuning import CopyOf
from aiperf_operator.model.tuning import Fate, Gain, Recommendation, SettingResult, Tuning
from aiperf_operator.sweep.ledger import Setting
from aiperf_operator.sweep.tune.choose import duel_of
from aiperf_operator.sweep.tune.confirm import FEWEST_TRIALS, Duel
from aiperf_operator.sweep.tune.moves import next_setting
from aiperf_operator.sweep.tune.studies import Studies, Study

_PER = {"replica": "", "gpu": " for each GPU", "cost": " for the money"}


def recommended(studies: Studies) -> Setting:
    duel = duel_of(studies)
    return duel.challenger if duel and duel.is_won else studies.present


def recommendation_of(studies: Studies) -> Recommendation:
    """Once the sweep has ended."""
    assert studies.survey is not None
    space, duel, setting = studies.plan.tuned, duel_of(studies), recommended(studies)
    created = next((each.created for each in studies.of(setting) if each.created), None)
    is_change = setting != studies.present
    if duel and is_change:
        message = _why_change(duel)
        if created and created.patch is None:
            message += " There is no patch, as it would be too long or repeat a credential from the args."
        if space.reference(setting) != space.original:
            message += f" It is a copy of the {space.reference(setting)}."
    else:
        message = _why_keep(studies, duel)
    if (is_change or not duel) and studies.leader() and next_setting(studies) is not None:
        message += " The sweep ended with promising settings untried."
    return Recommendation(
        action="Change" if is_change else "Keep",
        message=message,
        settings=space.values(setting, studies.survey),
        workload=_for_kubectl(space.reference(setting)),
        gain=duel.gain if duel else None,
        patch=(created.patch or "") if created and is_change else "",
        trials=duel.rounds if duel else 0,
        settled=is_change or _is_keeping_earned(studies, duel),
    )


def table_of(studies: Studies) -> Tuning:
    plan, settings = studies.plan, list(dict.fromkeys(each.setting for each in studies.all))
    merits = {setting: _merit(studies, setting) for setting in settings}
    winner = recommended(studies) if studies.all else None
    settings.sort(key=lambda each: (each != winner or each == studies.present, -merits[each]))
    cost = next(filter(None, map(studies.cost, studies.all)), None)
    return Tuning(
        measure=plan.measure,
        ranked_by=_ranked_by(studies),
        currency=cost.currency if cost else "",
        combinations=plan.tuned.combinations,
        gpu_hours=_gpu_hours(list(studies.all)),
        budget_gpu_hours=plan.tuned.spec.budget.gpu_hours,
        settings=[_row(studies, each, merits[each] - merits[studies.present]) for each in settings],
    )


def _row(studies: Studies, setting: Setting, lead: float) -> SettingResult:
    assert studies.survey is not None
    all_studies = studies.of(setting)
    measured = _measured(studies, setting)
    measures = [each.measure for each in measured if each.measure]
    telling = next((each for each in all_studies if each.fate.is_failure), None)
    telling = telling or (measured or all_studies)[-1]
    cost, last = studies.cost(telling), measures[-1] if measures else None
    value, low, high = (
        _shown(geometric_mean(max(number, 1e-9) for number in column)) if column else None
        for column in ([m.value for m in measures], [m.low for m in measures], [m.high for m in measures])
    )
    if telling.fate is Fate.DROPPED:  # its probes were enough to cap its capacity, but not to place it
        value, low, lead, last = None, None, math.nan, last and last._replace(cost=None)
    return SettingResult(
        label=studies.label(setting),
        settings=studies.plan.tuned.values(setting, studies.survey),
        outcome=telling.fate,
        is_present=setting == studies.present,
        message=telling.ended.message if telling.ended else "",
        value=value,
        low=low if low != high else None,
        high=high if low != high else None,
        gain=round(math.expm1(min(lead, 20)), 3)
        if math.isfinite(lead) and setting != studies.present
        else None,
        gpus=telling.created.gpus if telling.created else None,
        cost_per_hour=cost.per_replica_hour if cost and telling.created else None,
        cost_per_million_output_tokens=last.cost if last else None,
        bottleneck=last.bottleneck if last else "",
        copies=sum(each.created is not None for each in all_studies),
        gpu_hours=_gpu_hours(all_studies),
    )


def _measured(studies: Studies, setting: Setting) -> list[Study]:
    """Its fresh trials, if it has any, since the study that chose it may have been lucky."""
    measured = [each for each in studies.of(setting) if each.measure]
    return [each for each in measured if each.is_trial] or measured


def _merit(studies: Studies, setting: Setting) -> float:
    merits = [studies.merit(each) for each in _measured(studies, setting)]
    return sum(merits) / len(merits) if merits else -math.inf


def _is_keeping_earned(studies: Studies, duel: Duel | None) -> bool:
    if duel:
        return duel.next_trial() is None
    tried = studies.screened().values()
    has_gaps = any(each.fate.says_nothing or each.fate is Fate.CUT_SHORT for each in tried)
    return studies.leader() is not None and next_setting(studies) is None and not has_gaps


def _why_change(duel: Duel) -> str:
    studies, label = duel.studies, duel.studies.label(duel.challenger)
    if gain := duel.gain:
        return f"Use {label}: {_in_words(studies, gain)}, in {duel.rounds} fresh trials of each."
    ended = duel.sides[0][-1].ended
    why = f"{ended.fate}: {ended.message}" if ended else ""
    return f"Use {label}: it worked in {duel.rounds} fresh trials, and the present settings in none ({why})."


def _why_keep(studies: Studies, duel: Duel | None) -> str:
    keep, tried = "Keep the present settings", studies.screened()
    if duel is None:
        others = sum(
            setting != studies.present and e.fate is not Fate.CUT_SHORT for setting, e in tried.items()
        )
        if not any(each.measure for each in studies.all):
            return f"{keep}: no setting could be measured."
        if not others:
            return f"{keep}: no other setting was measured."
        return f"{keep}: of {others} other{'s' * (others > 1)}, none did better."
    label = studies.label(duel.challenger)
    if gain := duel.gain:
        return f"{keep}: the best other, {label}, is not surely better: {_in_words(studies, gain)}."
    if duel.rounds < FEWEST_TRIALS and duel.next_trial() is not None:
        return f"{keep}: {label} looked better, but the sweep ended before fresh trials could confirm it."
    return f"{keep}: {label} looked better, but fresh trials did not bear that out."


def _in_words(studies: Studies, gain: Gain) -> str:
    what = "capacity" if studies.plan.finds_capacity else studies.plan.measure
    interval = f"{gain.ci_low:+.1%} to {gain.ci_high:+.1%}"
    if studies.plan.finds_capacity or studies.plan.sweep.objectives[0].direction == "maximize":
        return f"{gain.mean:+.1%} {what}{_PER[_ranked_by(studies)]} ({interval})"
    return f"{gain.mean:+.1%} better by {what} ({interval})"


def _ranked_by(studies: Studies) -> Literal["replica", "gpu", "cost"]:
    created = [each for each in studies.all if each.created]
    if not studies.plan.is_amount or len(set(map(studies.size, created))) < 2:
        return "replica"
    return "cost" if studies.cost(created[0]) else "gpu"


def _for_kubectl(reference: CopyOf) -> str:
    return f"{reference.kind.lower()}/{reference.name}"


def _gpu_hours(studies: list[Study]) -> float:
    return round(sum(each.gpu_seconds() for each in studies) / 3600, 4)


def _shown(number: float) -> int | float:
    rounded = float(f"{number:.4g}")
    return int(rounded) if rounded.is_integer() else rounded

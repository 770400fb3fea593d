"""The next study: other settings for as long as any is promising, and then the trials of the best."""

from statistics import median

from aiperf_operator.model.tuning import Fate
from aiperf_operator.sweep.checks import MAX_RUNS
from aiperf_operator.sweep.ledger import StudyBegun
from aiperf_operator.sweep.plan import MOST_SETTINGS
from aiperf_operator.sweep.tune.confirm import FEWEST_TRIALS, Duel
from aiperf_operator.sweep.tune.moves import next_setting
from aiperf_operator.sweep.tune.studies import Studies

WORTH_CONFIRMING = 0.01  # the least lead over the present settings, as a share
TRIALS_KEPT_BACK = 2 * FEWEST_TRIALS + 1


def next_study(studies: Studies, runs: int, now: float) -> StudyBegun | None:
    number = len(studies.all)
    if studies.gpu_seconds_left() <= 0 or any(each.fate is Fate.CUT_SHORT for each in studies.all):
        return None
    is_exploring = not any(each.is_trial for each in studies.all) and runs < MAX_RUNS
    if is_exploring and can_explore(studies) and (setting := next_setting(studies)) is not None:
        return StudyBegun(number, now, setting)
    if (duel := duel_of(studies)) and (setting := duel.next_trial()) is not None:
        is_given_up = any(each.is_trial and studies.is_given_up(each) for each in studies.of(setting))
        return None if is_given_up else StudyBegun(number, now, setting, duel.challenger)
    return None


def duel_of(studies: Studies) -> Duel | None:
    """None if no setting seems better than the present ones."""
    leader, present = studies.leader(), studies.screened().get(studies.present)
    if leader is None or present is None or leader.setting == studies.present:
        return None
    is_ahead = studies.merit(leader) > studies.merit(present) + WORTH_CONFIRMING
    return Duel(studies, leader.setting) if is_ahead else None


def can_explore(studies: Studies) -> bool:
    """Enough of the budget is kept back for the trials: an unconfirmed winner is no answer."""
    screened = list(studies.screened().values())
    if not (measured := [each.gpu_seconds() / each.gpus for each in screened if each.measure]):
        return len(screened) < MOST_SETTINGS
    leader = studies.leader() or screened[0]
    needed = (
        max(measured) * leader.gpus
        + TRIALS_KEPT_BACK * median(measured) * (leader.gpus + screened[0].gpus) / 2
    )
    # With only the present settings measured there is nothing to confirm, and nothing to lose.
    return len(screened) < MOST_SETTINGS and (studies.gpu_seconds_left() >= needed or len(screened) == 1)

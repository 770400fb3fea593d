"""The leader against the present settings, in fresh trials that take turns.

The best of many measurements is likely a lucky one, so those that chose the leader count for nothing here.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

from aiperf_operator.analysis.stats import mean, sample_std, t_quantile
from aiperf_operator.model.tuning import Fate, Gain
from aiperf_operator.sweep.ledger import Setting
from aiperf_operator.sweep.plan import MOST_TRIALS
from aiperf_operator.sweep.tune.studies import Studies, Study

FEWEST_TRIALS = 2  # of each side
LEAST_ERROR = 0.005  # of one trial, as a share: trials that agree exactly do so by chance, or by rounding
_GUESS_WIDTH = 2 * NormalDist().inv_cdf(0.9)  # in standard errors


@dataclass(frozen=True)
class Duel:
    studies: Studies
    challenger: Setting

    def trials(self, setting: Setting) -> list[Study]:
        ours = (each for each in self.studies.of(setting) if each.begun.challenger == self.challenger)
        ended = (each for each in ours if each.fate not in (Fate.RUNNING, Fate.CUT_SHORT))
        return [each for each in ended if not each.fate.says_nothing]

    @property
    def sides(self) -> tuple[list[Study], list[Study]]:
        """The present settings' trials and the challenger's, as far as they pair up."""
        present, challenger = self.trials(self.studies.present), self.trials(self.challenger)
        return present[: len(challenger)], challenger[: len(present)]

    @property
    def rounds(self) -> int:
        return len(self.sides[0])

    @property
    def gain(self) -> Gain | None:
        sides = [[each for each in side if each.measure] for side in self.sides]
        if min(map(len, sides)) < FEWEST_TRIALS:
            return None
        present, challenger = ([self.studies.merit(each) for each in side] for side in sides)
        freedom = len(present) + len(challenger) - 2
        scatter = math.sqrt(sum(sample_std(v) ** 2 * (len(v) - 1) for v in (present, challenger)) / freedom)
        # The result is looked at after each round, and each look is a chance to be wrong.
        tail = (1 - self.studies.plan.spec.multi_run.confidence_level) / 2 / (MOST_TRIALS - FEWEST_TRIALS + 1)
        own_error = max(mean([_error_of(each) for side in sides for each in side]), LEAST_ERROR)
        reach = max(t_quantile(1 - tail, freedom) * scatter, NormalDist().inv_cdf(1 - tail) * own_error)
        reach *= math.sqrt(1 / len(present) + 1 / len(challenger))
        middle = mean(challenger) - mean(present)
        low, centre, high = (round(math.expm1(min(middle + each, 20)), 4) for each in (-reach, 0, reach))
        return Gain(mean=centre, ci_low=low, ci_high=high)

    @property
    def is_won(self) -> bool:
        present, challenger = self.sides
        if self.rounds < FEWEST_TRIALS or not all(each.measure for each in challenger):
            return False
        if not any(each.measure for each in present):  # they do not work, and the challenger does
            return True
        return (gain := self.gain) is not None and gain.ci_low > 0

    def next_trial(self) -> Setting | None:
        present, challenger = self.trials(self.studies.present), self.trials(self.challenger)
        is_hopeless = not all(each.measure for each in challenger) or ((gain := self.gain) and gain.mean <= 0)
        if self.is_won or is_hopeless or self.rounds >= MOST_TRIALS:
            return None
        # The challenger goes first: if it fails, the other side's trial is saved.
        return self.challenger if len(challenger) <= len(present) else self.studies.present


def _error_of(study: Study) -> float:
    assert study.measure is not None
    low, high = study.measure.low, study.measure.high
    return math.log(high / low) / _GUESS_WIDTH if low > 0 else 0

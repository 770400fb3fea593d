"""Which setting to try next: one knob at a time from the leader, as far as the bottleneck leaves it in doubt.

Loading a model takes longer than telling whether a setting beats the leader, so what counts is how many
settings are tried. A full batch or cache is relieved in one jump. No knob is moved to relieve what is not
short, and a move that lost clearly is not made again from a later leader.
"""

import itertools
import math
from collections.abc import Iterator

from aiperf_operator.model.bottleneck import Cause
from aiperf_operator.model.tuning import Fate
from aiperf_operator.sweep.ledger import AS_IT_IS, Setting
from aiperf_operator.sweep.tune.space import Role, amount_of
from aiperf_operator.sweep.tune.studies import Studies, Study

FEW = 6  # with no more combinations than this, all are tried
TIE, CLEAR_LOSS = 0.02, 0.06  # shares
MOST_WITHOUT_A_LEADER = 12
_RELIEVED_BY: dict[str, Role] = {Cause.BATCH_LIMIT: Role.BATCH, Cause.KV_CACHE_FULL: Role.MEMORY}
_NOTHING_IS_FULL = (Cause.PREFILL_BOUND, Cause.DECODE_BOUND, Cause.NOT_SATURATED)


def next_setting(studies: Studies) -> Setting | None:
    moves = _Moves(studies)
    return next((each for each in moves.in_order() if each not in moves.tried), None)


class _Moves:
    def __init__(self, studies: Studies) -> None:
        self._studies, self._space, self._knobs = studies, studies.plan.tuned, studies.plan.tuned.knobs
        self.tried = studies.screened()

    def in_order(self) -> Iterator[Setting]:
        yield self._studies.present
        if (leader := self._studies.leader()) is None:
            yield from self._anything() if len(self.tried) < MOST_WITHOUT_A_LEADER else ()
            return
        yield from self._relief(leader)
        for other in reversed(self.tried.values()):
            if self._was_held_back(other, leader):
                yield from self._relief(other)
        for knob in sorted(range(len(self._knobs)), key=lambda knob: self._rank(knob, leader)):
            yield from (each for each in self._steps(leader, knob) if not self._is_futile(leader, knob, each))
        yield from self._with_room_made(leader)
        if self._space.combinations <= FEW or self._space.spec.variants:
            yield from itertools.product(*(range(len(knob.values)) for knob in self._knobs))

    def _anything(self) -> Iterator[Setting]:
        """With nothing that works so far: each knob alone, from the values that need least memory."""
        orders = [self._order(knob) for knob in range(len(self._knobs))]
        for indexes in itertools.zip_longest(*orders):
            moved = ((knob, index) for knob, index in enumerate(indexes) if index is not None)
            yield from (_with(self._studies.present, knob, index) for knob, index in moved)
        yield from itertools.product(*orders)

    def _relief(self, study: Study) -> Iterator[Setting]:
        """The highest value of the knob that the bottleneck names, or a lower one if that fails."""
        for knob in self._knobs_for(study):
            for index in reversed(self._beyond(study.setting, knob, up=True)):
                if self._is_doomed(moved := _with(study.setting, knob, index)):
                    continue
                yield moved
                break

    def _with_room_made(self, leader: Study) -> Iterator[Setting]:
        """A move that ran out of memory may fit once a knob that is not short gives some up."""
        short = self._knobs_for(leader)
        spare = [number for number, knob in enumerate(self._knobs) if knob.role and number not in short]
        for setting, study in self.tried.items():
            moved = _differences(setting, leader.setting)
            if study.fate is Fate.OUT_OF_MEMORY and len(moved) == 1:
                for knob in (each for each in spare if each not in moved):
                    lower = (_with(setting, knob, index) for index in self._beyond(setting, knob, up=False))
                    yield from itertools.islice(itertools.filterfalse(self._is_doomed, lower), 1)

    def _was_held_back(self, study: Study, leader: Study) -> bool:
        """A move such as to more GPUs pays only once the batch or the cache has grown with it."""
        moved = _differences(study.setting, leader.setting)
        is_other_move = any(self._knobs[knob].role is None for knob in moved)
        is_level = self._studies.merit(study) > self._studies.merit(leader) - TIE
        # A larger batch or step that filled the cache shows that the leader's cache is nearly full too.
        is_larger = len(moved) == 1 and self._asks_more(study.setting, leader.setting, moved[0])
        return is_level or is_larger or (is_other_move and len(moved) <= 2)

    def _steps(self, leader: Study, knob: int) -> Iterator[Setting]:
        """Each way to the nearest value that is untried, past those that did as well as the leader."""
        if self._knobs[knob].amounts is None:
            yield from (_with(leader.setting, knob, index) for index in self._order(knob))
            return
        came_down = self._amount(leader.setting, knob, math.inf) < self._amount(
            self._studies.present, knob, 0
        )
        for up in (False, True) if came_down else (True, False):
            for index in self._beyond(leader.setting, knob, up=up):
                yield (moved := _with(leader.setting, knob, index))
                found = self.tried.get(moved)
                if found is None or self._studies.merit(found) < self._studies.merit(leader) - TIE:
                    break

    def _is_futile(self, leader: Study, knob: int, moved: Setting) -> bool:
        assert leader.measure is not None
        role, cause = self._knobs[knob].role, leader.measure.bottleneck
        amount, now = self._amount(moved, knob, 0), self._amount(leader.setting, knob, math.nan)
        if role is Role.MEMORY and (amount < now or cause in (*_NOTHING_IS_FULL, Cause.BATCH_LIMIT)):
            return True
        if role is Role.BATCH and self._studies.plan.finds_capacity and leader.measure.in_flight:
            # A cap just under the load can trade some waiting for quicker tokens. No other helps.
            fullness = leader.measure.in_flight / amount
            # Requests queue in bursts well before the batch is full on average.
            is_roomy = cause in _NOTHING_IS_FULL if math.isnan(now) else leader.measure.in_flight < 0.7 * now
            if (fullness < 0.9 and is_roomy and cause != Cause.BATCH_LIMIT) or (
                fullness > 1.4 and amount < now
            ):
                return True
        return self._is_doomed(moved) or self._has_lost(knob, leader.setting[knob], moved[knob])

    def _has_lost(self, knob: int, old: int, new: int) -> bool:
        """Whether the same move lost clearly from another setting, with nothing full to excuse it."""
        for setting, before in self.tried.items():
            after = self.tried.get(_with(setting, knob, new)) if setting[knob] == old else None
            has_no_excuse = after and after.measure and after.measure.bottleneck not in _RELIEVED_BY
            if (
                after
                and has_no_excuse
                and self._studies.merit(after) < self._studies.merit(before) - CLEAR_LOSS
            ):
                return True
        return False

    def _is_doomed(self, setting: Setting) -> bool:
        """It has failed, or asks for no less memory in any way than one that ran out."""
        if setting in self.tried:
            return self.tried[setting].measure is None
        return any(
            all(self._asks_more(setting, other, knob) for knob in _differences(setting, other))
            for other, study in self.tried.items()
            if study.fate is Fate.OUT_OF_MEMORY
        )

    def _asks_more(self, setting: Setting, other: Setting, knob: int) -> bool:
        ours, theirs = self._amount(setting, knob, math.nan), self._amount(other, knob, math.nan)
        return self._knobs[knob].role is not None and ours > theirs

    def _rank(self, knob: int, leader: Study) -> int:
        """What is not understood comes first, as it may change what the others should be."""
        assert leader.measure is not None
        role = self._knobs[knob].role
        if role is Role.STEP_TOKENS:
            return 0 if leader.measure.bottleneck == Cause.PREFILL_BOUND else 2
        return 3 if role else 1

    def _knobs_for(self, study: Study) -> list[int]:
        role = _RELIEVED_BY.get(study.measure.bottleneck) if study.measure else None
        return [number for number, knob in enumerate(self._knobs) if role and knob.role is role]

    def _beyond(self, setting: Setting, knob: int, *, up: bool) -> list[int]:
        """The knob's values on one side of the setting's, nearest first. An unset one is in the middle."""
        amounts, order = self._knobs[knob].amounts or [], self._order(knob)
        now = self._amount(setting, knob, math.nextafter(amounts[order[len(order) // 2]], -math.inf))
        return [i for i in order if amounts[i] > now] if up else [i for i in order[::-1] if amounts[i] < now]

    def _order(self, knob: int) -> list[int]:
        amounts = self._knobs[knob].amounts
        return sorted(range(len(self._knobs[knob].values)), key=amounts.__getitem__ if amounts else None)

    def _amount(self, setting: Setting, knob: int, unknown: float) -> float:
        assert self._studies.survey is not None
        index = setting[knob]
        value = self._studies.survey.values[knob] if index == AS_IT_IS else self._knobs[knob].values[index]
        return unknown if (amount := amount_of(value)) is None else amount


def _with(setting: Setting, knob: int, index: int) -> Setting:
    return (*setting[:knob], index, *setting[knob + 1 :])


def _differences(one: Setting, other: Setting) -> list[int]:
    return [knob for knob, (ours, theirs) in enumerate(zip(one, other, strict=True)) if ours != theirs]

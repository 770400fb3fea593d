"""The studies so far, what each cost, and which setting leads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aiperf_operator.api.cost import Cost
from aiperf_operator.model.tuning import Fate
from aiperf_operator.sweep.ledger import (
    CopyCreated,
    CopyPlaced,
    CopyReady,
    Hinted,
    Measure,
    Setting,
    StudyBegun,
    StudyEnded,
    Surveyed,
    TuningEntry,
    TuningStopped,
)
from aiperf_operator.sweep.plan import Plan

# Of two settings that measure the same, the one that changes less leads. A share, for each knob.
PRICE_OF_A_CHANGE = 0.005
HEAD_START = 0.04  # a miss this far over the leader's load costs one probe, and names the bottleneck
MOST_LOSSES = 3  # copies of one setting that may be lost before it is given up


@dataclass(frozen=True, slots=True)
class Study:
    """What the ledger has of one."""

    begun: StudyBegun
    created: CopyCreated | None = None
    placed: CopyPlaced | None = None
    ready: CopyReady | None = None
    ended: StudyEnded | None = None
    variations: tuple[int, ...] = ()

    @property
    def number(self) -> int:
        return self.begun.study

    @property
    def setting(self) -> Setting:
        return self.begun.setting

    @property
    def fate(self) -> Fate:
        return Fate(self.ended.fate) if self.ended else Fate.RUNNING

    @property
    def measure(self) -> Measure | None:
        return self.ended.measure if self.ended else None

    @property
    def is_trial(self) -> bool:
        return self.begun.challenger is not None

    @property
    def gpus(self) -> int:
        """As the budget counts them."""
        return (self.created and self.created.gpus) or 1

    def gpu_seconds(self, now: float = 0) -> float:
        return (
            max((self.ended.at if self.ended else now) - self.placed.at, 0) * self.gpus if self.placed else 0
        )


@dataclass(frozen=True)
class Studies:
    """Replaced rather than changed, so that another thread may read it."""

    plan: Plan
    survey: Surveyed | None = None
    all: tuple[Study, ...] = ()
    stopped: TuningStopped | None = None

    def after(self, entry: TuningEntry) -> "Studies":
        match entry:
            case Surveyed():
                return replace(self, survey=entry)
            case TuningStopped():
                return replace(self, stopped=entry)
            case StudyBegun():
                return replace(self, all=(*self.all, Study(entry)))
            case CopyCreated():
                return self._with_latest(replace(self.all[entry.study], created=entry))
            case CopyPlaced():
                return self._with_latest(replace(self.all[entry.study], placed=entry))
            case CopyReady():
                return self._with_latest(replace(self.all[entry.study], ready=entry))
            case StudyEnded():
                return self._with_latest(replace(self.all[entry.study], ended=entry))

    def with_variations(self, indexes: Sequence[int]) -> "Studies":
        return self._with_latest(replace(self.all[-1], variations=(*self.all[-1].variations, *indexes)))

    @property
    def current(self) -> Study | None:
        return self.all[-1] if self.all and not self.all[-1].ended else None

    @property
    def present(self) -> Setting:
        assert self.survey is not None
        return self.survey.present

    def label(self, setting: Setting) -> str:
        assert self.survey is not None
        return self.plan.tuned.label(setting, self.survey)

    def of(self, setting: Setting) -> list[Study]:
        return [each for each in self.all if each.setting == setting]

    def screened(self) -> dict[Setting, Study]:
        """The study that first told how each setting does, in the order that they ran."""
        ended = (each for each in self.all if each.ended and not each.is_trial)
        return {each.setting: each for each in ended if each.fate is not Fate.LOST or self.is_given_up(each)}

    def is_given_up(self, study: Study) -> bool:
        earlier = (each for each in self.of(study.setting) if each.number <= study.number)
        return sum(each.fate.says_nothing for each in earlier) >= MOST_LOSSES

    def has_failed(self, setting: Setting) -> bool:
        """Once is enough: a setting that may crash is not one to recommend."""
        studies = self.of(setting)
        return any(each.fate.is_failure for each in studies) or self.is_given_up(studies[-1])

    def leader(self) -> Study | None:
        measured = (each for each in self.screened().values() if each.fate is Fate.MEASURED)
        sound = (each for each in measured if not self.has_failed(each.setting))
        return max(sound, key=self.standing, default=None)

    def standing(self, study: Study) -> float:
        changes = sum(ours != theirs for ours, theirs in zip(study.setting, self.present, strict=True))
        return self.merit(study) - PRICE_OF_A_CHANGE * changes

    def merit(self, study: Study, value: float | None = None) -> float:
        """A logarithm, so that differences are shares. Higher is better."""
        if value is None and study.measure is None:
            return -math.inf
        measured = math.log(max(study.measure.value if study.measure and value is None else value or 0, 1e-9))
        if self.plan.is_amount:
            return measured - math.log(self.size(study))
        return measured if self.plan.sweep.objectives[0].direction == "maximize" else -measured

    def size(self, study: Study) -> float:
        cost = self.cost(study)
        return (cost and cost.per_replica_hour) or study.gpus

    def cost(self, study: Study) -> Cost | None:
        """Of the one replica that a copy is."""
        assert self.survey is not None
        variant = self.plan.tuned.variant(study.setting)
        if (cost := (variant and variant.cost) or self.plan.spec.cost) is None:
            return None
        gpus = (study.created and study.created.gpus) or cost.gpus_per_replica or 1
        if cost.per_gpu_hour:
            price = cost.per_gpu_hour * gpus
        else:  # spec.cost is that of a replica as it is now
            has_own_price = variant is not None and variant.cost is not None
            price = (cost.per_replica_hour or 0) * (1 if has_own_price else gpus / (self.survey.gpus or gpus))
        one = {"per_replica_hour": price, "replicas": 1, "per_gpu_hour": None, "gpus_per_replica": None}
        return cost.model_copy(update=one)

    def runs_in_full(self, study: Study) -> bool:
        """The two settings between which the user chooses each get one search that confirms its answer."""
        if study.setting == self.present or not self.plan.finds_capacity:
            return not study.is_trial
        earlier = (each for each in self.of(study.setting) if each.number < study.number)
        return study.is_trial and not any(each.is_trial and each.measure for each in earlier)

    def hint(self, study: Study, search: int) -> Hinted:
        """A new setting starts at the load that would give it the lead, and a trial at its own answer."""
        own = self.screened().get(study.setting) if study.is_trial else None
        source = own if own and own.measure else self.leader()
        if not (source and source.measure and source.measure.starts):
            return Hinted(search)
        load, ms = source.measure.starts[self.plan.scenario_of(search)]
        load *= 1 if source is own else (1 + HEAD_START) * self.size(study) / self.size(source)
        return Hinted(search, load if load > 0 else None, ms and ms / 1000)

    def points_to_repeat(self, study: Study) -> tuple[int, ...]:
        """In a trial that is no capacity search: the setting's best variations, or else the challenger's."""
        sources = (self.screened().get(setting or ()) for setting in (study.setting, study.begun.challenger))
        return next((each.measure.best for each in sources if each and each.measure), ())

    def gpu_seconds_left(self) -> float:
        """Before the current study."""
        return 3600 * self.plan.tuned.spec.budget.gpu_hours - sum(each.gpu_seconds() for each in self.all)

    def deadline(self, study: Study) -> float | None:
        """When the current study will have spent the budget."""
        return study.placed.at + self.gpu_seconds_left() / study.gpus if study.placed else None

    def _with_latest(self, study: Study) -> "Studies":
        if study.number != len(self.all) - 1:
            raise ValueError(f"study {study.number} is not the latest")
        return replace(self, all=(*self.all[:-1], study))

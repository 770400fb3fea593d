"""A sweep's present state: its plan with the ledger's entries applied in order.

Applying an entry touches one variation, so a step costs the same however many runs came before it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from aiperf_operator.analysis.judge import judge_trials
from aiperf_operator.api.sweep_block import GridSweep, ZipSweep
from aiperf_operator.model.tuning import Fate
from aiperf_operator.sweep.convergence import has_converged
from aiperf_operator.sweep.early_stop import LoadSeries
from aiperf_operator.sweep.expand import Variation
from aiperf_operator.sweep.front import Front
from aiperf_operator.sweep.ledger import (
    CancelRequested,
    Chosen,
    CopyReady,
    Created,
    Entry,
    Examined,
    Finished,
    Hinted,
    Proposed,
    StudyEnded,
    TuningEntry,
)
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search import advise
from aiperf_operator.sweep.search.advice import Advice
from aiperf_operator.sweep.tune.studies import Studies, Study
from aiperf_operator.sweep.variation import VariationState, score

RunKey = tuple[int, int]  # variation, trial


@dataclass(frozen=True, slots=True)
class RunEntries:
    """What the ledger has of one run."""

    chosen: Chosen
    created: Created | None = None
    finished: Finished | None = None


@dataclass(eq=False)
class Lane:
    """Runs that share a server, and so go one at a time."""

    waiting: dict[RunKey, None] = field(
        default_factory=dict
    )  # the runs that a fixed sweep has left, in order
    searches: list[int] = field(default_factory=list)
    last: Finished | None = None


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.variations: list[VariationState] = []
        self.studies = Studies(plan) if plan.space else None
        self.runs: dict[RunKey, RunEntries] = {}  # in the order that they were chosen
        self.active: dict[RunKey, RunEntries] = {}
        self.phases = Counter[str]()  # of the finished runs
        self.called_off = 0  # runs that the sweep's own cancel ended, or the end of their copy of the server
        self.skipped = 0  # variations
        self.cancelled = False
        self._front = Front()
        self._moved: set[int] = set()  # variations whose place on the front has yet to be worked out
        self.probes: list[list[int]] = []  # of each search
        self.hints: dict[int, Hinted] = {}
        self._advice: dict[int, tuple[int, Advice]] = {}
        self._series: LoadSeries | None = None
        self._failed: list[Finished] = []
        self.lanes = [Lane() for _ in range(max(plan.lanes) + 1)]
        if not plan.space:
            self._open(plan.variations)

    @property
    def finished(self) -> int:
        return self.phases.total()

    @property
    def failures(self) -> int:
        return len(self._failed)

    @property
    def first_failure(self) -> Finished | None:
        return self._failed[0] if self._failed else None

    @property
    def gave_up(self) -> bool:
        policy = self.plan.spec.failure_policy
        limit = 1 if policy.on_child_failure == "abort" else policy.max_failures
        return 0 < limit <= self.failures

    @property
    def completed(self) -> int:
        return self.finished - self.failures - self.called_off

    @property
    def awaits_hints(self) -> bool:
        return not (self.runs or self.hints or self.studies) and any(self.plan.loads)

    def lane_of(self, variation: int) -> Lane:
        if self.studies:
            return self.lanes[0]
        proposal = self.variations[variation].proposal
        return self.lanes[self.plan.lanes[proposal.search if proposal else variation]]

    def study_of(self, variation: int) -> Study | None:
        number = self.variations[variation].study
        return self.studies.all[number] if self.studies and number is not None else None

    def is_called_off(self, variation: int) -> bool:
        return self.cancelled or ((study := self.study_of(variation)) is not None and study.ended is not None)

    def is_complete(self, state: VariationState) -> bool:
        return state.converged or bool(state.skipped) or len(state.runs) >= self.plan.trials

    def pareto_front(self) -> list[int]:
        """Of a fixed sweep's feasible variations, best first."""
        while self._moved:
            state = self.variations[index := self._moved.pop()]
            feasible = judge_trials(self.plan.limits, state.runs).met
            self._front.update(index, score([state], self.plan.sweep.objectives) if feasible else None)
        return self._front.members()

    def advice(self, search: int) -> Advice:
        probes = [self.variations[index] for index in self.probes[search]]
        done = [probe for probe in probes if self.is_complete(probe)]
        if search not in self._advice or self._advice[search][0] != len(done):
            hint = self.hints.get(search, Hinted(search))
            self._advice[search] = len(done), advise(self.plan, self.plan.scenario_of(search), done, hint)
        return self._advice[search][1]

    def apply(self, entries: Iterable[Entry]) -> None:
        """The only method that changes the state; the others at most remember what they worked out."""
        for entry in entries:
            self._apply(entry)

    def _apply(self, entry: Entry) -> None:
        match entry:
            case CancelRequested():
                self.cancelled = True
            case Hinted():
                self.hints[entry.search] = entry
                self._advice.pop(entry.search, None)
            case Proposed():
                probe = self.plan.probe(entry, len(self.probes[entry.search]))
                self._add([self._for_the_copy(probe, entry.variation)], entry)
                self.probes[entry.search].append(entry.variation)
            case Chosen():
                key = entry.variation, entry.trial
                self.runs[key] = self.active[key] = RunEntries(entry)
                self.lane_of(entry.variation).waiting.pop(key, None)
            case Created():
                key = entry.variation, entry.trial
                self.runs[key] = self.active[key] = replace(self.active[key], created=entry)
            case Finished():
                self._finish(entry)
            case Examined():
                state = self._update(replace(self.variations[entry.variation], examined=entry))
                if state.proposal:
                    self._advice.pop(state.proposal.search, None)
            case _:
                self._tune(entry)

    def _open(self, variations: list[Variation]) -> None:
        """Lines up the sweep's own work: its searches, or else `variations`."""
        plan, first = self.plan, len(self.variations)
        if plan.search:
            for lane in plan.lanes:
                self.lanes[lane].searches.append(len(self.probes))
                self.probes.append([])
            return
        self._add(variations)
        if isinstance(plan.sweep, GridSweep | ZipSweep) and plan.load_path:
            self._series = LoadSeries(plan.sweep, plan.load_path, variations)
        for variation, trial in plan.run_order():
            self.lanes[plan.lanes[variation]].waiting[first + variation, trial] = None

    def _add(self, variations: list[Variation], proposal: Proposed | None = None) -> None:
        study = len(self.studies.all) - 1 if self.studies else None
        self.variations += (VariationState(each, proposal=proposal, study=study) for each in variations)
        if self.studies:
            self.studies = self.studies.with_variations([each.index for each in variations])

    def _for_the_copy(self, variation: Variation, index: int) -> Variation:
        """Every setting gets the same prompts, and each round of fresh trials gets others."""
        if self.studies is None:
            return variation
        study, own = self.studies.all[-1], variation.seed_key.rpartition("#")[0] or variation.label
        round_ = sum(each.is_trial for each in self.studies.of(study.setting))
        label = self.studies.label(study.setting) + (f" (trial {round_})" if study.is_trial else "")
        return replace(variation, index=index, label=f"{label}: {own}", seed_key=f"{own}#{round_}")

    def _tune(self, entry: TuningEntry) -> None:
        if self.studies is None:
            raise ValueError("the sweep tunes no server")
        self.studies = studies = self.studies.after(entry)
        if isinstance(entry, CopyReady):
            self._open_study(studies, studies.all[-1])
        elif isinstance(entry, StudyEnded):
            self.lanes = [Lane()]
            if (study := studies.all[-1]).measure is None and study.fate is not Fate.NOTHING_PASSED:
                # What a dying copy did to its runs is the setting's result, and no failure of the sweep.
                others = [each for each in self._failed if each.variation not in study.variations]
                self.called_off += len(self._failed) - len(others)
                self._failed = others

    def _open_study(self, studies: Studies, study: Study) -> None:
        self.lanes, self._series, first = [Lane()], None, len(self.variations)
        if not study.is_trial or self.plan.finds_capacity:
            inner = [] if self.plan.search else self.plan.variations
            self._open([self._for_the_copy(each, first + each.index) for each in inner])
            for search in self.lanes[0].searches:
                self.hints[search] = studies.hint(study, search)
            return
        best = [self.variations[index].variation for index in studies.points_to_repeat(study)]
        self._add([self._for_the_copy(each, first + number) for number, each in enumerate(best)])
        for index in range(first, len(self.variations)):
            self.lanes[0].waiting |= {(index, trial): None for trial in range(self.plan.trials)}

    def _finish(self, entry: Finished) -> None:
        key, run = (entry.variation, entry.trial), entry.run
        self.runs[key] = replace(self.active.pop(key), finished=entry)
        state, lane = self.variations[entry.variation], self.lane_of(entry.variation)
        if state.proposal:
            began = lane.last.at if lane.last else state.proposal.at or entry.at
            state = replace(state, seconds=state.seconds + entry.at - began)
        lane.last = entry
        self.phases[run.phase] += 1
        # That a scout was too short for the job's own limits is the search's doing, and no failure.
        is_finding = state.proposal and (
            run.missed_threshold or (state.is_scout and run.reason == "Inconclusive")
        )
        has_lost_its_copy = state.study is not None and self.is_called_off(entry.variation)
        if (run.phase == "Cancelled" and self.cancelled) or (has_lost_its_copy and not run.passed):
            self.called_off += 1
        elif not (run.passed or is_finding):
            self._failed.append(entry)
        state = self._update(replace(state, runs=(*state.runs, run)))
        if self._series:
            higher, why = self._series.to_skip(self.variations, state)
            for index in higher:
                if (index, 0) not in self.runs and not self.variations[index].skipped:
                    self._update(replace(self.variations[index], skipped=why))
                    self.skipped += 1

    def _update(self, state: VariationState) -> VariationState:
        index = state.variation.index
        self.variations[index] = state = replace(state, converged=has_converged(self.plan, state))
        self._moved.add(index)
        if self.is_complete(state):
            for trial in range(self.plan.trials):
                self.lane_of(index).waiting.pop((index, trial), None)
        return state

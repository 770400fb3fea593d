"""A sweep's present state: its plan with the ledger's entries applied in order.

Applying an entry touches one variation, so a step costs the same however many runs came before it.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from aiperf_operator.analysis.judge import judge_trials
from aiperf_operator.api.sweep_block import GridSweep, ZipSweep
from aiperf_operator.sweep.convergence import has_converged
from aiperf_operator.sweep.early_stop import LoadSeries
from aiperf_operator.sweep.front import Front
from aiperf_operator.sweep.ledger import (
    CancelRequested,
    Chosen,
    Created,
    Entry,
    Examined,
    Finished,
    Hinted,
    Proposed,
)
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.search import advise
from aiperf_operator.sweep.search.advice import Advice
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
        self.variations = [] if plan.search else [VariationState(variation) for variation in plan.variations]
        self.runs: dict[RunKey, RunEntries] = {}  # in the order that they were chosen
        self.active: dict[RunKey, RunEntries] = {}
        self.phases = Counter[str]()  # of the finished runs
        self.failures = 0
        self.first_failure: Finished | None = None
        self.called_off = 0  # runs that the sweep's own cancel ended
        self.skipped = 0  # variations
        self.cancelled = False
        self._front = Front()
        self._moved: set[int] = set()  # variations whose place on the front has yet to be worked out
        self.probes: list[list[int]] = [[] for _ in plan.variations] if plan.search else []
        self.hints: dict[int, Hinted] = {}
        self._advice: dict[int, tuple[int, Advice]] = {}
        self._series = None
        if isinstance(plan.sweep, GridSweep | ZipSweep) and plan.load_path:
            self._series = LoadSeries(plan.sweep, plan.load_path, plan.variations)
        self.lanes = [Lane() for _ in range(max(plan.lanes) + 1)]
        if plan.search:
            for search, lane in enumerate(plan.lanes):
                self.lanes[lane].searches.append(search)
        else:
            for variation, trial in plan.run_order():
                self.lanes[plan.lanes[variation]].waiting[variation, trial] = None

    @property
    def finished(self) -> int:
        return self.phases.total()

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
        return not (self.runs or self.hints) and any(self.plan.loads)

    def lane_of(self, variation: int) -> Lane:
        proposal = self.variations[variation].proposal
        return self.lanes[self.plan.lanes[proposal.search if proposal else variation]]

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
            self._advice[search] = len(done), advise(self.plan, search, done, hint)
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
                self.variations.append(VariationState(probe, proposal=entry))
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
        if run.phase == "Cancelled" and self.cancelled:
            self.called_off += 1
        elif not (run.passed or is_finding):
            self.failures += 1
            self.first_failure = self.first_failure or entry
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

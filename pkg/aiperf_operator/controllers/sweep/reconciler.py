"""Runs a sweep: observe its children, decide, record the decision in the ledger, and only then act."""

from dataclasses import dataclass, replace

from aiperf_operator.analysis.gate.verdict import PASS
from aiperf_operator.analysis.stats import prepare_intervals
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.api.names import NVIDIA_FINALIZER
from aiperf_operator.api.sweep_status import Phase
from aiperf_operator.compat.nvidia import leftovers as nvidia
from aiperf_operator.controllers.edits import acknowledge_spec
from aiperf_operator.controllers.gate import Gate
from aiperf_operator.controllers.sweep.copies import Copies
from aiperf_operator.controllers.sweep.copy_news import CopyNews
from aiperf_operator.controllers.sweep.decide import NO_ANSWER, await_gate, ending_of, idle_until, news
from aiperf_operator.controllers.sweep.launcher import REFUSED_RETRY_SECONDS, Blocked, Launcher
from aiperf_operator.controllers.sweep.ledger import Ledger, LedgerDamaged
from aiperf_operator.controllers.sweep.planner import Planner, StillPlanning
from aiperf_operator.controllers.sweep.results import ResultsWork
from aiperf_operator.controllers.sweep.state import (
    Abandoned,
    Aggregating,
    Ended,
    Ending,
    Running,
    State,
    Waiting,
)
from aiperf_operator.controllers.sweep.status import awaits_storing, is_terminal, recorded_ending, status_in
from aiperf_operator.controllers.sweep.threads import in_background, in_thread
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.model.tuning import Fate
from aiperf_operator.server.copy import copy_name
from aiperf_operator.server.original import CannotCopy
from aiperf_operator.service.client import ResultsUnavailable
from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.ledger import Entry, Examined, Finished, LaterFormat, StudyEnded
from aiperf_operator.sweep.progress import Progress
from aiperf_operator.sweep.schedule import next_step
from controller_runtime import Key, Manager, Object, Result, Rule, Store
from controller_runtime.errors import Forbidden
from controller_runtime.finalizers import remove_finalizer
from controller_runtime.meta import is_deleting, key_of, status_of, uid_of

RBAC = (Rule(AIPERF_SWEEP, "get list watch"), Rule(AIPERF_SWEEP, "patch", "status"))

STORE_RETRY_SECONDS = (2.0, 300.0)  # the wait grows with the time since the sweep ended
STORE_SECONDS_ON_CANCEL = 0.5  # then the sweep ends, and the upload goes on
# An upload costs as much as the sweep is long. Waiting for a tenth more runs keeps the cost a run level.
GROWTH_BETWEEN_UPLOADS = 1.1
AT_ONCE = 0.0
_CANCELLED: tuple[Phase, str, str] = "Cancelled", "Cancelled", "spec.cancel was set"


class SpecEdited(Exception):
    """The plan cannot be made again. The sweep waits, with a condition that says to undo the edit."""


@dataclass
class _Memory:
    """What a restart would work out again from the spec and the ledger."""

    ledger: Ledger
    progress: Progress
    ahead_of_ledger: bool = False  # `progress` holds entries that may not have been written
    runs_uploaded: int = 0
    done_at: float | None = None  # when no run was left
    gate_error: str = ""
    ending: Ending | None = None


class SweepReconciler:
    """Whatever takes thought runs in a thread, so that planning holds up no other job or sweep."""

    def __init__(
        self, manager: Manager, sweeps: Store, jobs: Store, work: ResultsWork, copies: Copies
    ) -> None:
        self._client, self._events, self._now = manager.client, manager.events, manager.clock.now
        self._sweeps = sweeps
        self._work, self._copies, self._planner = work, copies, Planner(manager, work.wake)
        self._launcher = Launcher(manager.client, sweeps, jobs)
        self._memories: dict[Key, _Memory] = {}

    async def reconcile(self, key: Key) -> Result | None:
        sweep = self._sweeps.get(key)
        if sweep and (is_deleting(sweep) or is_terminal(sweep) or "specHash" in status_of(sweep)):
            await remove_finalizer(self._client, AIPERF_SWEEP, sweep, NVIDIA_FINALIZER)
            sweep = self._sweeps.get(key)
        if sweep is None or is_deleting(sweep):
            self._forget(key)
            await self._copies.remove(key)
            return None
        if is_terminal(sweep) and "specHash" not in status_of(sweep):
            return None  # NVIDIA's operator ran it
        state = await (self._after_the_end(sweep) if is_terminal(sweep) else self._go_on(sweep))
        await self._remove_spent_copies(sweep, state)
        status = await in_thread(status_in, state, sweep, self._now())
        await self._client.patch_status(AIPERF_SWEEP, sweep, status)
        if isinstance(state, Ended | Abandoned) and not is_terminal(sweep):
            phase, error = state.ending.phase, status.get("error")
            self._events.record(
                AIPERF_SWEEP, sweep, phase, error or f"The sweep ended as {phase}", warning=bool(error)
            )
        elif isinstance(state, Running) and "startedAt" not in status_of(sweep):
            for note in state.progress.plan.notes:
                self._events.record(AIPERF_SWEEP, sweep, note.reason, note.message)
        return None if state.wake_at is None else Result(max(0.0, state.wake_at - self._now()))

    async def _remove_spent_copies(self, sweep: Object, state: State) -> None:
        """While nothing can be decided the copy stays. Its deadline is not moved on, so it soon ends."""
        if isinstance(state, Waiting) and not (is_terminal(sweep) or sweep["spec"].get("cancel")):
            return
        study = isinstance(state, Running) and state.progress.studies and state.progress.studies.current
        await self._copies.remove(key_of(sweep), keep=copy_name(sweep, study.number) if study else None)

    async def _go_on(self, sweep: Object) -> State:
        if await nvidia.was_started_by_nvidia(self._client, sweep):
            await nvidia.delete_jobsets(self._client, sweep)
            return await self._abandon(sweep, "Failed", nvidia.REASON, nvidia.MESSAGE)
        if "specHash" not in status_of(sweep):
            return Waiting(wake_at=AT_ONCE)  # the status must name the spec before anything follows from it
        cancel = sweep["spec"].get("cancel")
        try:
            memory = await self._recall(sweep)
            if self._sweeps.get(key_of(sweep)) != sweep:
                return Waiting(wake_at=AT_ONCE)  # planning took long enough for a cancel to arrive
            if not (memory.progress.runs or cancel) and (
                gate := Gate.of(AIPERF_SWEEP, sweep, self._work.client)
            ):
                if (check := self._work.first_check(gate)) is None:
                    return Waiting()
                if check.verdict != PASS:
                    return await self._abandon(sweep, "Failed", check.verdict, check.message)
            if self._work.client and memory.progress.awaits_hints and not cancel:
                if (hints := self._work.hints(sweep, memory.progress.plan)) is None:
                    return Waiting()
                await self._save(sweep, memory, await self._apply(memory, [*hints]))
            return await self._step(sweep, memory) or await self._finish(sweep, memory)
        except SpecError as error:
            return await self._abandon(sweep, "Failed", "InvalidSpec", str(error))
        except CannotCopy as error:
            return await self._abandon(sweep, "Failed", "CannotCopy", str(error))
        except StillPlanning:
            if cancel:
                await self._launcher.cancel_all(sweep)
            # One that has begun needs its plan to sum up its runs.
            has_nothing_to_show = cancel and "startedAt" not in status_of(sweep)
            return await self._abandon(sweep, *_CANCELLED) if has_nothing_to_show else Waiting()
        except LedgerDamaged as error:
            cause = f"the ledger ConfigMaps were changed or deleted ({error}), and going on could repeat runs"
            return await self._abandon(sweep, "Failed", "LedgerDamaged", cause)
        except (SpecEdited, LaterFormat) as error:
            if cancel:
                return await self._abandon(sweep, *_CANCELLED)
            return Waiting(blocked=str(error))
        except Blocked as error:
            return Waiting(blocked=str(error), wake_at=self._now() + error.retry_seconds)

    async def _step(self, sweep: Object, memory: _Memory) -> Running | None:
        """None once no run is left."""
        progress, observed = memory.progress, await self._launcher.observe(sweep, memory.progress)
        # The copy's news come first, so that a run which its crash ended is no failure of the sweep.
        copy = CopyNews() if observed.cancel or progress.cancelled else await self._copy_news(sweep, progress)
        happened = await self._apply(memory, [*copy.entries])
        happened += await self._apply(memory, list(news(progress, observed, self._now())))
        step = await in_thread(next_step, progress, self._now())
        await self._save(sweep, memory, happened + await self._apply(memory, step.entries))
        if step.done:
            return None
        if progress.studies and (study := progress.studies.current) and study.created is None:
            copy = await self._copies.start(sweep, progress.studies, study)
            await self._save(sweep, memory, await self._apply(memory, [*copy.entries]))
            copy.look_again_at = self._now() if copy.entries else copy.look_again_at
        wake_times = list(filter(None, (step.wake_at, copy.look_again_at, idle_until(progress, observed))))
        blocked = copy.waits_for and f"The copy of the server waits for {copy.waits_for}"
        for key, run in list(progress.active.items()):
            if progress.is_called_off(run.chosen.variation):
                if key in observed.children:
                    await self._launcher.cancel(observed.children[key])
            elif run.created is None:
                try:
                    entry = await self._launcher.create(sweep, progress, run.chosen, self._now())
                except Blocked as error:
                    blocked = str(error)
                    wake_times.append(self._now() + error.retry_seconds)
                    continue
                await self._save(sweep, memory, await self._apply(memory, [entry]))
                if isinstance(entry, Finished):
                    wake_times.append(AT_ONCE)
        if step.examine and (examined := self._work.examined(sweep, progress, step.examine[0])):
            await self._save(sweep, memory, await self._apply(memory, [examined]))
            wake_times.append(AT_ONCE)
        is_due = progress.finished > memory.runs_uploaded * GROWTH_BETWEEN_UPLOADS
        if self._work.client and is_due and not self._work.is_uploading(sweep):
            memory.runs_uploaded = progress.finished
            self._work.store(sweep, await in_thread(Snapshot, progress, ended=False), None)
        return Running(progress, observed.children, blocked=blocked, wake_at=min(wake_times, default=None))

    async def _copy_news(self, sweep: Object, progress: Progress) -> CopyNews:
        if progress.studies is None:
            return CopyNews()
        if progress.studies.survey is None:
            return CopyNews([await self._copies.survey(sweep, progress.plan.tuned)])
        return await self._copies.news(sweep, progress.studies)

    async def _apply(self, memory: _Memory, entries: list[Entry]) -> list[Entry]:
        if entries:
            memory.ahead_of_ledger = True
            await in_thread(memory.progress.apply, entries)
        return entries

    async def _save(self, sweep: Object, memory: _Memory, entries: list[Entry]) -> None:
        try:
            await memory.ledger.append(entries)
        except Forbidden as error:
            if memory.progress.cancelled:
                return  # nothing new will start, so a full quota need not stand in the way of a cancel
            cause = f"The ledger cannot be written, so no run can start: {error}"
            raise Blocked(cause, REFUSED_RETRY_SECONDS) from error
        memory.ahead_of_ledger = memory.ahead_of_ledger and not entries
        for entry in entries:
            if isinstance(entry, Finished) and entry.run.phase == "Failed":
                label = memory.progress.variations[entry.variation].variation.label
                message = f"{label}, trial {entry.trial}: {entry.run.message or entry.run.reason}"
                self._events.record(AIPERF_SWEEP, sweep, "RunFailed", message, warning=True)
            elif isinstance(entry, StudyEnded) and (studies := memory.progress.studies):
                label, fate = studies.label(studies.all[entry.study].setting), Fate(entry.fate)
                found = f"{studies.plan.measure} {entry.measure.value:g}" if entry.measure else entry.message
                self._events.record(
                    AIPERF_SWEEP, sweep, f"Copy{fate}", f"{label}: {found}", warning=fate.is_failure
                )
            elif isinstance(entry, Examined) and entry.error:
                self._events.record(AIPERF_SWEEP, sweep, "NoPerRequestValues", entry.error, warning=True)

    async def _finish(self, sweep: Object, memory: _Memory) -> State:
        progress, now = memory.progress, self._now()
        snapshot = await in_thread(Snapshot, progress, ended=True)
        ending = memory.ending or self._decide_ending(sweep, memory, snapshot)
        if isinstance(ending, Aggregating):
            return ending
        memory.ending = ending
        ended = self._store(sweep, snapshot, Ended(ending, progress))
        if ended.store_error != NO_ANSWER:
            return ended
        if not progress.cancelled:
            return Aggregating(progress)
        deadline = ending.at + STORE_SECONDS_ON_CANCEL
        return Aggregating(progress, wake_at=deadline) if now < deadline else ended

    def _decide_ending(self, sweep: Object, memory: _Memory, snapshot: Snapshot) -> Ending | Aggregating:
        ending = ending_of(memory.progress, now := self._now())
        memory.done_at = memory.done_at or now
        try:
            if ending.phase != "Succeeded" or not (gate := Gate.of(AIPERF_SWEEP, sweep, self._work.client)):
                return ending
            if judged := self._work.gated(gate, snapshot, ending):
                return judged
        except SpecError as error:
            return Ending("Failed", "InvalidSpec", str(error), now)
        except ResultsUnavailable as error:
            memory.gate_error = str(error)
        return await_gate(memory.progress, memory.gate_error, now - memory.done_at, now)

    async def _after_the_end(self, sweep: Object) -> State:
        """All that is left is to store results that could not be stored in time."""
        if not (self._work.client and awaits_storing(sweep)):
            self._forget(key_of(sweep))
            return Waiting()
        ended = Ended(recorded_ending(sweep))
        try:
            snapshot = await in_thread(Snapshot, (await self._recall(sweep)).progress, ended=True)
        except StillPlanning:
            return Waiting()
        except (SpecError, SpecEdited, LedgerDamaged, LaterFormat) as error:
            return replace(ended, stored=False, store_error=str(error))
        ended = self._store(sweep, snapshot, ended)
        return Waiting() if ended.store_error == NO_ANSWER else ended

    def _store(self, sweep: Object, snapshot: Snapshot, ended: Ended) -> Ended:
        try:
            if self._work.client is None:
                return ended
            if self._work.store(sweep, snapshot, ended.ending):
                return replace(ended, stored=True, wake_at=AT_ONCE)
            return replace(ended, stored=False, store_error=NO_ANSWER)
        except ResultsUnavailable as error:
            (shortest, longest), now = STORE_RETRY_SECONDS, self._now()
            wait = min(max(shortest, (now - ended.ending.at) / 2), longest)
            return replace(ended, stored=False, store_error=str(error), wake_at=now + wait)

    async def _recall(self, sweep: Object) -> _Memory:
        key, memory = key_of(sweep), self._memories.get(key_of(sweep))
        if memory and memory.progress.plan.uid == uid_of(sweep):
            if memory.ahead_of_ledger:
                memory.ledger, memory.progress = await Ledger.open(self._client, sweep, memory.progress.plan)
                memory.ahead_of_ledger = False
            return memory
        self._work.forget(key)
        if not acknowledge_spec(AIPERF_SWEEP, sweep, dict(status_of(sweep)), 0):
            raise SpecEdited("the spec is no longer the one that the sweep began with")
        plan = self._planner.plan(sweep)
        if plan.per_request_metrics and self._work.client is None:
            cause = "convergence mode 'distribution' and pooled objectives need the results service"
            raise SpecError([Problem("spec", cause, "Give the manager --results-url, or use another mode.")])
        if plan.trials > 1:
            in_background(prepare_intervals)  # during the first run, rather than between two later ones
        self._memories[key] = memory = _Memory(*await Ledger.open(self._client, sweep, plan))
        return memory

    async def _abandon(self, sweep: Object, phase: Phase, reason: str, message: str) -> Abandoned:
        if "startedAt" in status_of(sweep):
            await self._launcher.cancel_all(sweep)
        return Abandoned(Ending(phase, reason, message, self._now()))

    def _forget(self, key: Key) -> None:
        self._memories.pop(key, None)
        self._planner.forget(key)
        self._launcher.forget(key)
        self._work.forget(key)

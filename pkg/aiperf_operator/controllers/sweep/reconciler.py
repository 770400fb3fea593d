"""Runs a sweep: observe its children, decide, record the decision in the ledger, and only then act."""

import time
from contextlib import suppress
from dataclasses import dataclass

from aiperf_operator.analysis.gate import PASS, Judgement
from aiperf_operator.analysis.samples import sweep_measurement
from aiperf_operator.analysis.stats import prepare_intervals
from aiperf_operator.api.baseline import Measurement
from aiperf_operator.api.errors import Problem, SpecError
from aiperf_operator.compat.nvidia import leftovers as nvidia
from aiperf_operator.controllers.edits import mark_health
from aiperf_operator.controllers.gate import Gate
from aiperf_operator.controllers.sweep import status as statuses
from aiperf_operator.controllers.sweep.decide import Decision, decide
from aiperf_operator.controllers.sweep.launcher import Blocked, Launcher
from aiperf_operator.controllers.sweep.ledger import Ledger, LedgerDamaged, decode_all
from aiperf_operator.controllers.sweep.publisher import Publisher
from aiperf_operator.controllers.sweep.threads import in_background, in_thread
from aiperf_operator.kinds import AIPERF_SWEEP
from aiperf_operator.service.client import ResultsClient, ResultsUnavailable
from aiperf_operator.sweep.aggregate import full_aggregate, snapshot
from aiperf_operator.sweep.convergence import examine
from aiperf_operator.sweep.ledger import Entry, Examined, Finished
from aiperf_operator.sweep.plan import Plan, resolve_sweep
from aiperf_operator.sweep.progress import Progress
from controller_runtime import Client, Result, Store
from controller_runtime.errors import Forbidden
from controller_runtime.events import EventRecorder
from controller_runtime.meta import Key, Object, is_deleting, key_of, parse_time, status_of, uid_of
from controller_runtime.rbac import Rule

RBAC = (Rule(AIPERF_SWEEP, "get list watch"), Rule(AIPERF_SWEEP, "patch", "status"))

STORE_RETRY_SECONDS = (2.0, 300.0)  # the wait grows with the time since the sweep ended
GATE_RETRY_SECONDS = 10.0


class SpecEdited(Exception):
    """The plan cannot be made again. The sweep waits, with a condition that says to undo the edit."""


@dataclass
class _Memory:
    """What a restart would work out again from the spec and the ledger."""

    plan: Plan
    progress: Progress
    ledger: Ledger
    publisher: Publisher | None
    ahead_of_ledger: bool = False  # `progress` holds entries that may not have been written


class SweepReconciler:
    """Whatever takes thought runs in a thread, so that planning holds up no other job or sweep."""

    def __init__(
        self, client: Client, events: EventRecorder, sweeps: Store, jobs: Store, results: ResultsClient | None
    ) -> None:
        self._client = client
        self._events = events
        self._sweeps = sweeps
        self._results = results
        self._launcher = Launcher(client, sweeps, jobs)
        self._memories: dict[Key, _Memory] = {}

    async def reconcile(self, key: Key) -> Result | None:
        sweep = self._sweeps.get(key)
        if sweep and (is_deleting(sweep) or statuses.is_terminal(sweep) or "specHash" in status_of(sweep)):
            await nvidia.remove_finalizer(self._client, AIPERF_SWEEP, sweep)
            sweep = self._sweeps.get(key)
        if sweep is None or is_deleting(sweep):
            self._forget(key)
            return None
        return await (self._after_the_end(sweep) if statuses.is_terminal(sweep) else self._go_on(sweep))

    async def _go_on(self, sweep: Object) -> Result | None:
        if await nvidia.was_started_by_nvidia(self._client, sweep):
            await self._abandon(sweep, "Failed", nvidia.REASON, nvidia.MESSAGE)
            return None
        sweep = await self._write_status(sweep, statuses.base_status(sweep, time.time()))
        try:
            memory = await self._recall(sweep)
            if refusal := await self._check_gate(sweep, memory):
                await self._abandon(sweep, "Failed", refusal.verdict, refusal.message)
                return None
        except SpecError as error:
            await self._abandon(sweep, "Failed", "InvalidSpec", str(error))
        except LedgerDamaged as error:
            cause = f"the ledger ConfigMaps were changed or deleted ({error}), and going on could repeat runs"
            await self._abandon(sweep, "Failed", "LedgerDamaged", cause)
        except SpecEdited:
            if sweep["spec"].get("cancel"):
                await self._abandon(sweep, "Cancelled", "Cancelled", "spec.cancel was set")
        else:
            # Planning may have taken long enough for a cancel to arrive.
            latest = self._sweeps.get(key_of(sweep))
            if latest and uid_of(latest) == uid_of(sweep) and not is_deleting(latest):
                return await self._step(latest, memory)
        return None

    async def _check_gate(self, sweep: Object, memory: _Memory) -> Judgement | None:
        gate = None if memory.progress.runs else Gate.of(AIPERF_SWEEP, sweep, self._results)
        with suppress(
            ResultsUnavailable
        ):  # the first job waits for the store, and the gate is asked again at the end
            return await gate.refusal() if gate else None
        return None

    async def _step(self, sweep: Object, memory: _Memory) -> Result | None:
        progress = memory.progress
        observed = await self._launcher.observe(sweep, progress, time.time())
        memory.ahead_of_ledger = True
        decision = await in_thread(decide, progress, observed)
        await self._save(sweep, memory, decision.record)
        news, blocked = await self._act(sweep, memory, decision)
        now = time.time()
        status = await in_thread(
            statuses.running_status,
            sweep,
            progress,
            observed.children,
            now,
            done=decision.done,
            blocked=str(blocked or ""),
        )
        if decision.done:
            try:
                await self._finish(sweep, memory, status)
            except ResultsUnavailable:
                return Result(requeue_after=GATE_RETRY_SECONDS)
            return None
        await self._write_status(sweep, status)
        if "startedAt" not in status_of(sweep):
            if memory.plan.trials > 1:
                in_background(prepare_intervals)  # during the first run, rather than between two later ones
            for note in memory.plan.notes:
                self._events.record(AIPERF_SWEEP, sweep, note.reason, note.message)
        if memory.publisher:
            await memory.publisher.update(sweep, status, progress)
        waits = [0.0] * any(isinstance(entry, Finished | Examined) for entry in news)
        waits += [blocked.retry_seconds] if blocked else []
        waits += [decision.wake_at - now] if decision.wake_at else []
        return Result(requeue_after=max(0.0, min(waits))) if waits else None

    async def _act(
        self, sweep: Object, memory: _Memory, decision: Decision
    ) -> tuple[list[Entry], Blocked | None]:
        news: list[Entry] = []
        blocked = None

        async def record(entry: Entry) -> None:
            memory.ahead_of_ledger = True
            await in_thread(memory.progress.apply, entry)
            await self._save(sweep, memory, [entry])
            news.append(entry)

        for run, child in decision.create:
            try:
                await record(await self._launcher.create(sweep, memory.plan, run, child, time.time()))
            except Blocked as error:
                blocked = error
        for child in decision.cancel:
            await self._launcher.cancel(child)
        for variation in decision.examine:
            await record(await self._examine(sweep, memory.progress, variation))
        return news, blocked

    async def _save(self, sweep: Object, memory: _Memory, entries: list[Entry]) -> None:
        try:
            await memory.ledger.append(entries)
        except Forbidden as error:
            if memory.progress.cancelled:
                return  # nothing new will start, so a full quota need not stand in the way of a cancel
            message = f"The ledger cannot be written, so no run can start: {error}"
            await self._write_status(sweep, statuses.blocked_status(sweep, message, time.time()))
            raise
        memory.ahead_of_ledger = False
        for entry in entries:
            if isinstance(entry, Finished) and entry.phase == "Failed":
                label = memory.progress.cells[entry.variation].variation.label
                message = f"{label}, trial {entry.trial}: {entry.error or entry.reason}"
                self._events.record(AIPERF_SWEEP, sweep, "RunFailed", message, warning=True)
            elif isinstance(entry, Examined) and entry.error:
                self._events.record(AIPERF_SWEEP, sweep, "NoPerRequestValues", entry.error, warning=True)

    async def _examine(self, sweep: Object, progress: Progress, variation: int) -> Examined:
        assert self._results is not None
        cell, namespace = progress.cells[variation], key_of(sweep).namespace
        children = [child for run in cell.successes if (child := progress.runs[variation, run.trial].created)]
        try:
            samples = {
                metric: [
                    await self._results.metric_values(namespace, c.name, c.uid, metric) for c in children
                ]
                for metric in progress.plan.per_request_metrics
            }
        except ResultsUnavailable as error:
            # Waiting could be for ever. Going on costs at most the trials that numRuns allows.
            return Examined(variation, len(cell.runs), error=str(error))
        return await in_thread(examine, progress.plan, cell, samples)

    async def _finish(self, sweep: Object, memory: _Memory, aggregating: Object) -> None:
        status = statuses.final_status(aggregating, memory.progress, time.time())
        if status["phase"] == "Succeeded" and (gate := Gate.of(AIPERF_SWEEP, sweep, self._results)):
            sweep = await self._write_status(sweep, aggregating)
            status = await _apply_gate(gate, memory.progress, status)
        if memory.publisher:
            sweep = await self._write_status(sweep, aggregating)
            status = await self._store(sweep, memory, status)
        await self._write_end(sweep, status)

    async def _after_the_end(self, sweep: Object) -> Result | None:
        """All that is left is to store results that could not be stored in time."""
        if "specHash" not in status_of(sweep):
            return None  # NVIDIA's operator ran it
        status = statuses.base_status(sweep, time.time())
        if self._results and statuses.has_results(sweep) and not status.get("resultsAvailable"):
            try:
                status = await self._store(sweep, await self._recall(sweep), status)
            except (SpecError, SpecEdited, LedgerDamaged) as error:
                status = statuses.unstored_status(status, error)
            else:
                if not status["resultsAvailable"]:
                    await self._write_status(sweep, status)
                    shortest, longest = STORE_RETRY_SECONDS
                    waited = time.time() - parse_time(status["completionTime"])
                    return Result(requeue_after=min(max(shortest, waited / 2), longest))
        await self._write_status(sweep, status)
        self._forget(key_of(sweep))
        return None

    async def _store(self, sweep: Object, memory: _Memory, status: Object) -> Object:
        assert memory.publisher is not None
        try:
            await memory.publisher.finish(sweep, status, memory.progress)
        except ResultsUnavailable as error:
            return statuses.unstored_status(status, error)
        return statuses.stored_status(sweep, status)

    async def _recall(self, sweep: Object) -> _Memory:
        memory = self._memories.get(key_of(sweep))
        if memory and memory.plan.uid != uid_of(sweep):
            memory = None
        if memory and not memory.ahead_of_ledger:
            return memory
        if memory is None and statuses.spec_was_edited(sweep):
            raise SpecEdited("the spec is no longer the one that the sweep began with")
        plan = memory.plan if memory else await in_thread(resolve_sweep, sweep["spec"], uid_of(sweep))
        if plan.per_request_metrics and self._results is None:
            cause = "convergence mode 'distribution' and pooled objectives need the results service"
            raise SpecError([Problem("spec", cause, "Give the manager --results-url, or use another mode.")])
        ledger, texts = await Ledger.open(self._client, sweep)
        progress = await in_thread(_replay, plan, texts)
        if len(progress.runs) < statuses.runs_on_record(sweep):
            raise LedgerDamaged(f"it holds {len(progress.runs)} of {statuses.runs_on_record(sweep)} runs")
        publisher = memory.publisher if memory else Publisher(self._results) if self._results else None
        self._memories[key_of(sweep)] = memory = _Memory(plan, progress, ledger, publisher)
        return memory

    async def _abandon(self, sweep: Object, phase: str, reason: str, error: str) -> None:
        if "startedAt" in status_of(sweep):
            await self._launcher.cancel_all(sweep)
        await self._write_end(sweep, statuses.abandoned_status(sweep, phase, reason, error, time.time()))

    async def _write_end(self, sweep: Object, status: Object) -> None:
        await self._write_status(sweep, status)
        message = status.get("error") or f"The sweep ended as {status['phase']}"
        self._events.record(AIPERF_SWEEP, sweep, status["phase"], message, warning="error" in status)

    async def _write_status(self, sweep: Object, status: Object) -> Object:
        mark_health(status, time.time())
        return await self._client.patch_status(AIPERF_SWEEP, sweep, status)

    def _forget(self, key: Key) -> None:
        self._memories.pop(key, None)
        self._launcher.forget(key)


async def _apply_gate(gate: Gate, progress: Progress, final: Object) -> Object:
    """Raises ResultsUnavailable, to be tried again: the runs are in the ledger, so waiting loses nothing."""

    def measure() -> Measurement:
        aggregate = full_aggregate(snapshot(progress, ended=True))
        return sweep_measurement("this sweep", gate.resource["spec"], aggregate, gate.figures)

    judgement, details = await gate.judge(await in_thread(measure))
    failure = None if judgement.verdict == PASS else (judgement.verdict, judgement.message)
    return statuses.gated_status(final, details, failure, time.time())


def _replay(plan: Plan, texts: list[str]) -> Progress:
    progress = Progress(plan)
    for entry in decode_all(texts):
        try:
            progress.apply(entry)
        except (LookupError, TypeError) as error:
            raise LedgerDamaged(f"{entry} does not fit the entries before it") from error
    return progress

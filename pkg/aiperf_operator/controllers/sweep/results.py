"""All that a sweep asks of the results service, each in a background task, so that none holds a worker.

A method returns None while its task runs. The reconciler is woken when that ends, and asks again.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import structlog

from aiperf_operator.analysis.gate.verdict import PASS, Judgement
from aiperf_operator.controllers.background import Background
from aiperf_operator.controllers.gate import Gate
from aiperf_operator.controllers.sweep.state import Ending
from aiperf_operator.controllers.sweep.threads import in_thread
from aiperf_operator.model.aggregate import Aggregate, Sweep
from aiperf_operator.service.client import ResultsClient, ResultsUnavailable
from aiperf_operator.sweep.aggregate import Snapshot
from aiperf_operator.sweep.convergence import examine
from aiperf_operator.sweep.export import export_files
from aiperf_operator.sweep.hints import hints_from
from aiperf_operator.sweep.ledger import Examined, Hinted
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress
from controller_runtime import Key, Manager, Object
from controller_runtime.meta import format_time, key_of, pick, status_of

log = structlog.get_logger()
T = TypeVar("T")

FIRST_CHECK_SECONDS = 60
# A hint is looked for in this many of the namespace's latest sweeps, of up to this size, for this long.
HINT_SWEEPS, MAX_HINT_BYTES, HINT_SECONDS = 20, 8 * 2**20, 3


class ResultsWork:
    def __init__(self, manager: Manager, client: ResultsClient | None) -> None:
        self.client = client
        self.wake = asyncio.Queue[Key]()
        self._questions = Background[Any](self.wake)  # a sweep has one at a time
        self._uploads = Background[None](self.wake)
        manager.on_stop(self._questions.close)
        manager.on_stop(self._uploads.close)

    def forget(self, key: Key) -> None:
        self._questions.forget(key)
        self._uploads.forget(key)

    def first_check(self, gate: Gate) -> Judgement | None:
        """Whether the sweep could be judged at its end."""

        async def ask() -> Judgement:
            # Without the store the first job waits, and the gate is asked again at the end.
            with suppress(ResultsUnavailable, TimeoutError):
                if refusal := await asyncio.wait_for(gate.refusal(), FIRST_CHECK_SECONDS):
                    return refusal
            return Judgement(PASS, "")

        return self._ask(gate.resource, "first check", ask)

    def hints(self, sweep: Object, plan: Plan) -> list[Hinted] | None:
        """One for each search. They only save time, so a slow or absent store gives empty ones."""
        found: dict[int, Hinted] = {}

        async def look(client: ResultsClient) -> None:
            stored = [each for each in await client.sweeps(plan.namespace) if each.size <= MAX_HINT_BYTES]
            for entry in stored[:HINT_SWEEPS]:
                document = await client.aggregate(entry)
                with suppress(ValueError):  # a later release may have written it
                    earlier = await in_thread(Aggregate.model_validate, document)
                    found.update(hints_from(plan, earlier) | found)
                if len(found) == len(plan.variations):
                    return

        async def ask() -> list[Hinted]:
            assert self.client is not None
            with suppress(ResultsUnavailable, TimeoutError, ValueError):
                await asyncio.wait_for(look(self.client), HINT_SECONDS)
            return [found.get(number, Hinted(number)) for number in range(len(plan.variations))]

        return self._ask(sweep, "hints", ask)

    def examined(self, sweep: Object, progress: Progress, variation: int) -> Examined | None:
        plan, state, namespace = progress.plan, progress.variations[variation], key_of(sweep).namespace
        passed = (progress.runs[variation, trial] for trial, run in enumerate(state.runs) if run.passed)
        jobs = [run.created for run in passed if run.created]

        async def ask() -> Examined:
            assert self.client is not None
            try:
                samples = {
                    metric: [
                        await self.client.metric_values(namespace, job.name, job.uid, metric) for job in jobs
                    ]
                    for metric in plan.per_request_metrics
                }
            except ResultsUnavailable as error:
                # Waiting could be for ever. Going on costs at most the trials that numRuns allows.
                return Examined(variation, len(state.runs), error=str(error))
            return await in_thread(examine, plan, state, samples)

        return self._ask(sweep, (variation, len(state.runs)), ask)

    def gated(self, gate: Gate, snapshot: Snapshot, ending: Ending) -> Ending | None:
        """`ending`, as the gate leaves it. Raises ResultsUnavailable."""

        async def ask() -> Ending:
            judgement, details = await gate.judge_sweep(
                await in_thread(_whole, gate.resource, snapshot, ending)
            )
            if judgement.verdict == PASS:
                return replace(ending, gate=details)
            return Ending("Failed", judgement.verdict, judgement.message, ending.at, details)

        return self._ask(gate.resource, "gate", ask)

    def store(self, sweep: Object, snapshot: Snapshot, ending: Ending | None) -> bool:
        """Whether the aggregate is stored by now. Raises ResultsUnavailable if that of an `ending` failed."""
        verdict = None
        if ending:
            verdict = {
                "phase": ending.phase,
                "reason": ending.reason,
                "message": ending.error,
                "gate": ending.gate,
            }

        async def upload() -> None:
            assert self.client is not None
            files = await in_thread(lambda: export_files(_whole(sweep, snapshot, ending)))
            try:
                await self.client.store_sweep(sweep["metadata"], files, verdict)
            except ResultsUnavailable as error:
                if ending:
                    raise
                log.warning("The aggregate so far was not stored; a later upload will", error=str(error))

        if self.is_uploading(sweep):  # an earlier upload must not land on top of a later one
            return False
        task = self._uploads.poll(key_of(sweep), "final" if ending else snapshot, upload)
        return task is not None and task.result() is None

    def is_uploading(self, sweep: Object) -> bool:
        return self._uploads.is_running(key_of(sweep))

    def _ask(self, sweep: Object, question: Hashable, ask: Callable[[], Coroutine[Any, Any, T]]) -> T | None:
        task = self._questions.poll(key_of(sweep), question, ask)
        return task.result() if task else None


def _whole(sweep: Object, snapshot: Snapshot, ending: Ending | None) -> Sweep:
    return snapshot.whole(
        **pick(sweep["metadata"], "namespace", "name", "uid"),
        **pick(status_of(sweep), "runEpoch", "startedAt"),
        phase=ending.phase if ending else "Running",
        error=ending.error if ending else "",
        completed_at=format_time(ending.at, micro=True) if ending else None,
    )

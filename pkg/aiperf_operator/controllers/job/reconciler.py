"""Observes a job, has its next status decided, writes it, and launches what it records."""

import time
from contextlib import suppress
from dataclasses import replace

from aiperf_operator.analysis.gate import PASS
from aiperf_operator.api.errors import SpecError
from aiperf_operator.api.names import run_epoch
from aiperf_operator.api.resolve import ResolvedJob
from aiperf_operator.compat.nvidia import leftovers as nvidia
from aiperf_operator.controllers.edits import SPEC_CHANGED, acknowledge_spec, mark_health
from aiperf_operator.controllers.gate import Gate
from aiperf_operator.controllers.job import launch
from aiperf_operator.controllers.job.observer import Observation, Observer, workload_kind
from aiperf_operator.controllers.job.progress import follow, note_late_results
from aiperf_operator.controllers.job.status import Draft, Ending, Event, Obstacle, is_terminal, requested_stop
from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.stores import Stores
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.service.client import ResultsUnavailable
from aiperf_operator.workload.observed import is_queued, is_released
from aiperf_operator.workload.render import Rendering, render, workload_name
from aiperf_runner.outcome import Reason
from controller_runtime import Key, Manager, Object, Result, Rule
from controller_runtime.errors import BadRequest, Forbidden, Invalid, NotFound, TooLarge, WebhookUnavailable
from controller_runtime.meta import condition_is_true, is_deleting, key_of, status_of, uid_of

# `finalizers`: where admission checks owner references, setting blockOwnerDeletion needs it.
RBAC = (Rule(AIPERF_JOB, "patch", "status"), Rule(AIPERF_JOB, "update", "finalizers"))

# Nothing tells us when a store or a quota frees up, so a blocked launch is tried again this often.
BLOCKED_RETRY_SECONDS = 5
LAUNCH_ERRORS = (
    SpecError,
    Invalid,
    BadRequest,
    TooLarge,
    Forbidden,
    WebhookUnavailable,
    ResultsUnavailable,
    launch.Blocked,
)


class JobReconciler:
    def __init__(self, manager: Manager, stores: Stores, options: OperatorOptions) -> None:
        self.observer = Observer(manager.client, stores)
        self._client = manager.client
        self._events = manager.events
        self._jobs = stores.jobs
        self._options = options

    async def reconcile(self, key: Key) -> Result | None:
        job = self._jobs.get(key)
        if job is None:
            return None
        status, draft = status_of(job), None
        with suppress(NotFound):  # it was deleted meanwhile, which brings another reconcile
            if is_deleting(job) or (is_terminal(status) and "specHash" not in status):
                pass
            elif is_terminal(status):
                job = await self._write(job, draft := self._draft(job))
            elif "workload" in status:
                job, draft = await self._follow(job)
            else:
                job, draft = await self._start(job)
            await nvidia.remove_finalizer(self._client, AIPERF_JOB, job)
        return Result(draft.deadline - time.time()) if draft and draft.deadline else None

    def _draft(self, job: Object) -> Draft:
        draft = Draft.of(job, time.time())
        if not acknowledge_spec(AIPERF_JOB, job, draft.status, draft.now) and not condition_is_true(
            status_of(job), SPEC_CHANGED
        ):
            draft.events.append(
                Event(SPEC_CHANGED, "an immutable field was edited; the edit has no effect", warning=True)
            )
        return draft

    async def _start(self, job: Object) -> tuple[Object, Draft]:
        draft = self._draft(job)
        if await nvidia.was_started_by_nvidia(self._client, job):
            draft.finish(Ending(nvidia.REASON, nvidia.MESSAGE))
            return await self._write(job, draft), draft
        draft.status |= {
            "phase": "Pending",
            "jobId": key_of(job).name,
            "runEpoch": run_epoch(job["metadata"]),
        }
        if ending := requested_stop(job):
            draft.finish(ending)
            await self._delete_stranded_support(job, draft)
            return await self._write(job, draft), draft
        try:
            resolved, rendering = await self._render(job, draft)
            await self._check_store_and_gate(job, rendering)
            workload = await launch.create(self._client, rendering, self._options.startup_grace_seconds)
        except LAUNCH_ERRORS as error:
            self._refuse(draft, error)
            if not isinstance(error, SpecError):
                await self._delete_stranded_support(job, draft)
            return await self._write(job, draft), draft
        launch.record(job, resolved, rendering, workload, draft)
        job = await self._write(job, draft)
        if is_queued(rendering.workload):
            return job, draft  # the status write brings another reconcile, which goes on from there
        await launch.release(self._client, rendering.kind, workload)
        return job, draft

    async def _follow(self, job: Object) -> tuple[Object, Draft]:
        seen = self.observer.cached(job)
        draft = self._decide(seen)
        if draft.status["phase"] == "Failed" or "workload" not in draft.status or seen.workload is None:
            draft = self._decide(seen := await self.observer.live(job))
        if draft.passed_so_far:
            await self._apply_gate(job, draft, draft.passed_so_far)
        if seen.workload is None or is_deleting(seen.workload):
            await self._delete_stranded_support(job, draft)
        going_on = "workload" in draft.status and not is_terminal(draft.status)
        if going_on and seen.workload and not is_released(seen.workload) and not requested_stop(job):
            try:
                if is_queued(seen.workload):
                    await launch.create_support(self._client, (await self._render(job, draft))[1])
                await launch.release(self._client, workload_kind(job), seen.workload)
            except LAUNCH_ERRORS as error:
                self._refuse(draft := self._draft(job), error)
        return await self._write(job, draft), draft

    async def _delete_stranded_support(self, job: Object, draft: Draft) -> None:
        """The monitor finds a ConfigMap through its workload, so it would miss one that has none."""
        if is_terminal(draft.status):
            workload = Key(key_of(job).namespace, workload_name(job, draft.status.get("retries", 0)))
            await launch.delete_support(
                self._client, uid_of(job), workload, draft.status["specHash"], one_pod=False
            )

    def _decide(self, seen: Observation) -> Draft:
        draft = self._draft(seen.job)
        follow(seen, draft, self._options.startup_grace_seconds)
        return draft

    async def _render(self, job: Object, draft: Draft) -> tuple[ResolvedJob, Rendering]:
        if condition_is_true(draft.status, SPEC_CHANGED):
            message = "the spec was edited before its workload started; create a new AIPerfJob"
            raise launch.Blocked(Obstacle(SPEC_CHANGED, message, "Workload", patience=0))
        resolved, status = await launch.resolve(job), draft.status
        return resolved, render(
            job, resolved, status["specHash"], status.get("retries", 0), self._options.workload
        )

    async def _check_store_and_gate(self, job: Object, rendering: Rendering) -> None:
        if self._options.results:
            await self._options.results.check_room(rendering.sizing.results_bytes)
        if (gate := Gate.of(AIPERF_JOB, job, self._options.results)) and (refusal := await gate.refusal()):
            raise launch.Blocked(Obstacle(refusal.verdict, refusal.message, "Baseline", patience=0))

    async def _apply_gate(self, job: Object, draft: Draft, passed: Ending) -> None:
        try:
            gate = Gate.of(AIPERF_JOB, job, self._options.results)
            assert gate is not None
            judgement, draft.status["gate"] = await gate.judge(
                await gate.job_measurement(draft.status.get("validity", []))
            )
        except SpecError as error:
            draft.finish(Ending("InvalidSpec", str(error)))
        except ResultsUnavailable as error:
            message = f"the run cannot be compared with its baseline: {error}"
            self._wait(draft, self._store_obstacle(message))
        else:
            passes = judgement.verdict == PASS
            draft.finish(
                replace(passed, message=f"{passed.message}; {judgement.message}")
                if passes
                else Ending(judgement.verdict, judgement.message)
            )

    def _store_obstacle(self, message: str) -> Obstacle:
        patience = self._options.workload.results_wait_seconds
        return Obstacle(Reason.RESULTS_UNAVAILABLE.value, message, "Results", patience)

    def _refuse(self, draft: Draft, error: Exception) -> None:
        """Shows why the launch did not happen. What waiting cannot cure fails the job at once."""
        if isinstance(error, SpecError | Invalid | BadRequest | TooLarge):
            refused = (
                ""
                if isinstance(error, SpecError)
                else "Kubernetes refused the workload; check podTemplate and resources: "
            )
            draft.condition("ConfigValid", False, "InvalidSpec", f"{refused}{error}")
            draft.finish(Ending("InvalidSpec", f"{refused}{error}"))
            return
        if isinstance(error, launch.Blocked):
            obstacle = error.obstacle
        elif isinstance(error, ResultsUnavailable):
            message = f"no load is sent while its results could not be kept: {error}"
            draft.condition("ResultsAvailable", False, "StoreUnavailable", message)
            obstacle = self._store_obstacle(message)
        else:
            reason = "QuotaExceeded" if "quota" in str(error) else "WorkloadRefused"
            obstacle = Obstacle(reason, str(error), "Workload", self._options.startup_grace_seconds)
        self._wait(draft, obstacle)

    def _wait(self, draft: Draft, obstacle: Obstacle) -> None:
        if ending := draft.hold(obstacle):
            draft.finish(ending)
        else:
            draft.has_passed(draft.now + BLOCKED_RETRY_SECONDS)

    async def _write(self, job: Object, draft: Draft) -> Object:
        if is_terminal(draft.status):
            note_late_results(draft)
        mark_health(draft.status, draft.now)
        written = await self._client.patch_status(AIPERF_JOB, job, draft.status)
        for event in draft.events:
            self._events.record(AIPERF_JOB, job, event.reason, event.message, warning=event.warning)
        return written

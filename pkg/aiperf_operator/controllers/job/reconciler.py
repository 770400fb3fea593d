"""Observes a job, has it decided, and does what the decision asks."""

import asyncio
from dataclasses import replace

import structlog

from aiperf_operator.api.base import parse
from aiperf_operator.api.baseline import GateStatus
from aiperf_operator.api.job_status import TERMINAL_PHASES, AIPerfJobStatus
from aiperf_operator.api.resolve import Note, has_templates, resolve_job
from aiperf_operator.api.server import ServerSpec
from aiperf_operator.compat.nvidia import leftovers as nvidia
from aiperf_operator.controllers.background import Background
from aiperf_operator.controllers.edits import mark_health
from aiperf_operator.controllers.gate import Gate
from aiperf_operator.controllers.job import launch
from aiperf_operator.controllers.job.decide import BLOCKED_RETRY_SECONDS, decide, give_up
from aiperf_operator.controllers.job.diagnosis import INTERNAL_ERROR, explain_bug, explain_error
from aiperf_operator.controllers.job.kueue import Kueue
from aiperf_operator.controllers.job.observer import Comparison, Observation, Observer, workload_kind
from aiperf_operator.controllers.job.server import depends_on_lookup, reason_to_wait
from aiperf_operator.controllers.job.state import Job, State
from aiperf_operator.controllers.job.status import Action, Decision, Ending, Obstacle
from aiperf_operator.controllers.lookup import ServerLookup
from aiperf_operator.controllers.options import OperatorOptions
from aiperf_operator.controllers.stores import Stores
from aiperf_operator.kinds import AIPERF_JOB
from aiperf_operator.model.endpoint import endpoint_of
from aiperf_operator.model.run import Run
from aiperf_operator.server.pods import replicas_of
from aiperf_operator.server.review import Sighting
from aiperf_operator.workload.render import Rendering, render
from controller_runtime import Change, Key, Manager, Object, Result, Rule
from controller_runtime.errors import (
    BadRequest,
    Forbidden,
    Invalid,
    KubernetesError,
    NotFound,
    TooLarge,
    WebhookUnavailable,
)
from controller_runtime.meta import key_of, merge_patch, uid_of

# `finalizers`: where admission checks owner references, setting blockOwnerDeletion needs it.
RBAC = (Rule(AIPERF_JOB, "patch", "status"), Rule(AIPERF_JOB, "update", "finalizers"))

log = structlog.get_logger()

MALFORMED = (Invalid, BadRequest, TooLarge)
REFUSALS = (*MALFORMED, Forbidden, WebhookUnavailable, launch.NameTaken)

Answer = Rendering | Sighting | Comparison | Obstacle | Ending


class JobReconciler:
    def __init__(self, manager: Manager, stores: Stores, options: OperatorOptions) -> None:
        self.observer = Observer(manager.client, stores)
        self.wake = asyncio.Queue[Key]()
        self._client, self._events, self._clock = manager.client, manager.events, manager.clock
        self._options, self._kueue = options, Kueue(manager.client, manager.clock)
        self._lookup = ServerLookup(manager)
        self._background = Background[tuple[Answer, float]](self.wake)  # each answer with its time
        stores.jobs.subscribe(self._forget_deleted)
        manager.add(self._kueue.discover_early)
        manager.on_stop(self._background.close)

    async def reconcile(self, job: Job, stored: Object) -> Result | None:
        try:
            return await self._reconcile(job)
        except NotFound:  # it was deleted meanwhile, which brings another reconcile
            return None
        except Exception as error:
            may_pass = isinstance(error, KubernetesError | OSError) and not isinstance(error, MALFORMED)
            if may_pass or job.status.phase in TERMINAL_PHASES:
                raise
            log.exception("Gave up on a job")  # a retry would raise the same, and its user would never know
            await self._write(job, give_up(job, explain_bug(error), self._clock.now()))
            return None

    async def _reconcile(self, job: Job) -> Result:
        seen, stored = self.observer.cached(job), job.stored
        if job.state is State.NEW and await nvidia.was_started_by_nvidia(self._client, stored):
            await nvidia.delete_jobsets(self._client, stored)
            seen = replace(seen, started_by_nvidia=True)
        while action := (decision := self._decide(seen)).action:
            if action is Action.RELEASE:
                seen = replace(seen, job=Job.model_validate(await self._write(seen.job, decision)))
            seen = replace(seen, done=seen.done | {action})
            try:
                seen = await self._act(action, decision.status, seen)
            except REFUSALS as error:
                if action not in (Action.CREATE, Action.RELEASE):
                    raise
                seen = replace(seen, setback=explain_error(error, action, self._options))
        await nvidia.remove_finalizer(self._client, AIPERF_JOB, await self._write(seen.job, decision))
        if decision.status.completion_time or (Action.RELEASE in seen.done and not seen.setback):
            self._background.forget(key_of(stored))
        return Result(decision.look_again_at and decision.look_again_at - self._clock.now())

    def _decide(self, seen: Observation) -> Decision:
        return decide(seen, self._clock.now(), self._options.startup_grace_seconds)

    async def _act(self, action: Action, status: AIPerfJobStatus, seen: Observation) -> Observation:
        job, rendering = seen.job, seen.rendering
        match action:
            case Action.PREPARE | Action.LOOK_UP | Action.JUDGE:
                return await self._ask(action, status, seen)
            case Action.CREATE if rendering:
                wanted = await self._kueue.marked_if_held(rendering.kind, rendering.workload)
                return replace(seen, workload=await launch.create(self._client, rendering.kind, wanted))
            case Action.RELEASE if rendering and seen.workload:
                workload = await launch.release(self._client, workload_kind(job), seen.workload, rendering)
                return replace(seen, workload=workload)
            case Action.CONFIRM:
                return await self.observer.live(seen)
            case Action.DELETE_SUPPORT if status.workload and status.spec_hash:
                key = Key(key_of(job.stored).namespace, status.workload.name)
                await launch.delete_support(self._client, uid_of(job.stored), key, status.spec_hash, False)
        return seen

    async def _ask(self, action: Action, status: AIPerfJobStatus, seen: Observation) -> Observation:
        """In the background, so that no worker waits for a template, a lookup or the results service."""
        job, key = seen.job, key_of(seen.job.stored)
        question = (action, uid_of(job.stored), status.spec_hash, status.retries)
        work = {Action.PREPARE: self._prepare, Action.LOOK_UP: self._look_up, Action.JUDGE: self._judge}[
            action
        ]

        async def answer() -> tuple[Answer, float]:
            try:
                found = await work(job, status)
            except Exception as error:
                found = explain_error(error, action, self._options)
                if found.reason == INTERNAL_ERROR:
                    log.exception("Gave up on a job")
            return found, self._clock.now()

        if not (task := self._background.poll(key, question, answer)):
            await asyncio.sleep(0)  # most launches wait for nothing, and are prepared in this one turn
            if not (task := self._background.poll(key, question, answer)):
                return seen
        found, answered_at = task.result()
        if isinstance(found, Obstacle) and self._clock.now() >= answered_at + BLOCKED_RETRY_SECONDS:
            self._background.forget(key)
            return await self._ask(action, status, seen)
        if isinstance(found, Rendering):
            return replace(seen, rendering=found)
        if action is Action.LOOK_UP:  # no failure of it may cost the verdict
            return replace(seen, sighting=found if isinstance(found, Sighting) else Sighting())
        assert not isinstance(found, Sighting)
        return replace(seen, comparison=found) if isinstance(found, tuple) else replace(seen, setback=found)

    async def _prepare(self, job: Job, status: AIPerfJobStatus) -> Answer:
        spec, results = job.stored["spec"], self._options.results
        resolved = await asyncio.to_thread(resolve_job, spec) if has_templates(spec) else resolve_job(spec)
        assert status.spec_hash
        namespace, urls = key_of(job.stored).namespace, resolved.benchmark.endpoint.urls
        endpoints = [str(each) if (each := endpoint_of(url, namespace)).comparable else "" for url in urls]
        insist = depends_on_lookup(resolved.spec)
        found = await self._lookup.find(namespace, resolved.spec.server, endpoints, insist=insist)
        if status.workload:
            found = replace(found, server=status.server)  # so that the price is that of the recorded server
        elif setback := reason_to_wait(resolved.spec, found):
            return setback
        authority = await results.authority() if results else ""
        retry, options = status.retries or 0, replace(self._options.workload, results_authority=authority)
        rendering = render(
            job.stored, resolved, status.spec_hash, retry, options, found.server, replicas_of(found.pods)
        )
        if status.workload:  # only its release is left
            return rendering
        if results and (warning := await results.check_room(rendering.sizing.results_bytes, authority)):
            rendering = replace(rendering, notes=[*rendering.notes, Note("StoreNearlyFull", warning)])
        if (gate := Gate.of(AIPERF_JOB, job.stored, results)) and (refusal := await gate.refusal()):
            return Ending(refusal.verdict, refusal.message)
        return rendering

    async def _look_up(self, job: Job, status: AIPerfJobStatus) -> Answer:
        spec = parse(ServerSpec, job.spec.server or {}).model_copy(update={"wait_for_rollout": False})
        was_found = status.server is not None and status.server.replicas is not None
        return await self._lookup.find(
            key_of(job.stored).namespace, spec, status.endpoints or (), insist=was_found
        )

    async def _judge(self, job: Job, status: AIPerfJobStatus) -> Answer:
        gate = Gate.of(AIPERF_JOB, job.stored, self._options.results)
        assert gate is not None
        judgement, shown = await gate.judge_job(Run.from_status(status.to_json()))
        return judgement, GateStatus.model_validate(shown)

    def _forget_deleted(self, change: Change) -> None:
        if change.old and not change.new:
            self._background.forget(key_of(change.old))

    async def _write(self, job: Job, decision: Decision) -> Object:
        """Sends only what the decision changed, so other writers' fields stay as they are."""
        written: Object = job.stored
        if decision.status != job.status:
            mark_health(status := decision.status.to_json(), self._clock.now())
            if changes := merge_patch(job.status.to_json(), status):
                patch = {"status": changes}
                written = await self._client.patch(
                    AIPERF_JOB, written, patch, lock=True, subresource="status"
                )
        for event in decision.events:
            self._events.record(AIPERF_JOB, written, event.reason, event.message, warning=event.warning)
        return written

"""Creates and finds a sweep's children, so that each run has exactly one."""

from contextlib import suppress

from aiperf_operator.api.job_status import TERMINAL_PHASES
from aiperf_operator.controllers.sweep.children import (
    MAX_ERROR_LENGTH,
    build_child,
    child_keys,
    created_entry,
    phase_of,
)
from aiperf_operator.controllers.sweep.decide import Observed
from aiperf_operator.controllers.sweep.status import is_terminal
from aiperf_operator.controllers.sweep.threads import in_thread
from aiperf_operator.kinds import AIPERF_JOB, AIPERF_SWEEP
from aiperf_operator.model.run import Run
from aiperf_operator.sweep.ledger import Chosen, Created, Finished
from aiperf_operator.sweep.plan import Plan
from aiperf_operator.sweep.progress import Progress, RunEntries
from controller_runtime import Client, Store
from controller_runtime.errors import AlreadyExists, BadRequest, Forbidden, Invalid, NotFound, TooLarge
from controller_runtime.meta import Key, Object, controller_of, is_controlled_by, key_of, parse_time, uid_of
from controller_runtime.rbac import Rule
from controller_runtime.store import Change

RBAC = (
    Rule(AIPERF_JOB, "get list watch create patch"),
    Rule(AIPERF_SWEEP, "update", "finalizers"),  # to set blockOwnerDeletion
)

# How long a new sweep waits for the garbage collector to free the names of its predecessor's children.
PREDECESSOR_SECONDS = 10.0
REFUSED_RETRY_SECONDS = 15.0


class Blocked(Exception):
    """The next run cannot start yet."""

    def __init__(self, cause: str, retry_seconds: float) -> None:
        super().__init__(cause)
        self.retry_seconds = retry_seconds


class Launcher:
    def __init__(self, client: Client, sweeps: Store, jobs: Store) -> None:
        self._client = client
        self._sweeps = sweeps
        self._jobs = jobs
        # The last state of children that were deleted, by sweep: it may hold figures not yet recorded.
        self._deleted: dict[Key, dict[Key, Object]] = {}
        jobs.subscribe(self._remember_deleted)

    async def observe(self, sweep: Object, progress: Progress) -> Observed:
        children, deleted, needed = {}, set(), set()
        for run_key, run in progress.active.items():
            child = await self._find(sweep, progress.plan, run)
            if child is None:
                last_seen = self._deleted.get(key_of(sweep), {})
                keys = child_keys(sweep, progress.plan, run.chosen)
                child = next((last_seen[key] for key in keys if _is_of(last_seen.get(key), sweep, run)), None)
                if child or run.created:
                    deleted.add(run_key)
            if child:
                children[run_key] = child
                needed.add(key_of(child))
        kept = {key: child for key, child in self._deleted.pop(key_of(sweep), {}).items() if key in needed}
        if kept:
            self._deleted[key_of(sweep)] = kept
        return Observed(bool(sweep["spec"].get("cancel")), children, deleted)

    async def create(self, sweep: Object, progress: Progress, run: Chosen, now: float) -> Created | Finished:
        """Raises Blocked when trying later may help."""
        child = await in_thread(build_child, sweep, progress, run)
        for key in child_keys(sweep, progress.plan, run):
            try:
                named = child | {"metadata": child["metadata"] | {"name": key.name}}
                return created_entry(run, await self._client.create(AIPERF_JOB, named))
            except Forbidden as error:  # a quota, for instance
                raise Blocked(str(error), REFUSED_RETRY_SECONDS) from error
            except (Invalid, BadRequest, TooLarge) as error:
                rejected = Run(phase="Failed", reason="ChildRejected", message=str(error)[:MAX_ERROR_LENGTH])
                return Finished(run.variation, run.trial, now, rejected)
            except AlreadyExists:
                holder = await self._client.find(AIPERF_JOB, key)
            if holder and is_controlled_by(holder, uid_of(sweep)):
                return created_entry(run, holder)
            age = now - parse_time(sweep["metadata"]["creationTimestamp"])
            if holder is None or (age < PREDECESSOR_SECONDS and _sweep_key(holder) == key_of(sweep)):
                raise Blocked(f"{key.name} of an earlier sweep is being deleted", 0.5)
        raise Blocked(
            "other AIPerfJobs hold both of the names that the next run may take", REFUSED_RETRY_SECONDS
        )

    async def cancel(self, child: Object) -> None:
        if not child["spec"].get("cancel"):
            with suppress(NotFound):
                await self._client.patch(AIPERF_JOB, child, {"spec": {"cancel": True}})

    async def cancel_all(self, sweep: Object) -> None:
        """For a sweep whose ledger cannot say which children it has."""
        for job in self._jobs.all():
            if is_controlled_by(job, uid_of(sweep)) and phase_of(job) not in TERMINAL_PHASES:
                await self.cancel(job)

    def forget(self, sweep: Key) -> None:
        self._deleted.pop(sweep, None)

    async def _find(self, sweep: Object, plan: Plan, run: RunEntries) -> Object | None:
        keys = child_keys(sweep, plan, run.chosen)
        for key in keys:
            if _is_of(cached := self._jobs.get(key), sweep, run):
                return cached
        for key in keys:  # the cache may be behind what an earlier leader, or a lost reply, created
            if _is_of(live := await self._client.find(AIPERF_JOB, key), sweep, run):
                return live
        return None

    def _remember_deleted(self, change: Change) -> None:
        if change.new is None and change.old is not None and (owner := _sweep_key(change.old)):
            sweep = self._sweeps.get(owner)
            if sweep and not is_terminal(sweep) and is_controlled_by(change.old, uid_of(sweep)):
                self._deleted.setdefault(owner, {})[key_of(change.old)] = change.old


def _is_of(child: Object | None, sweep: Object, run: RunEntries) -> bool:
    if child is None:
        return False
    return uid_of(child) == run.created.uid if run.created else is_controlled_by(child, uid_of(sweep))


def _sweep_key(child: Object) -> Key | None:
    owner = controller_of(child)
    return (
        Key(key_of(child).namespace, owner["name"]) if owner and owner["kind"] == AIPERF_SWEEP.kind else None
    )

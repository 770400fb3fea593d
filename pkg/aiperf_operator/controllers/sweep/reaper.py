"""Deletes a finished sweep, and so its children and ledger, when `ttlSecondsAfterFinished` has passed."""

from datetime import datetime

from pydantic import AliasPath, BaseModel, Field

from aiperf_operator.controllers.sweep.status import awaits_storing
from aiperf_operator.kinds import AIPERF_SWEEP
from controller_runtime import Manager, Object, Result, Rule, Store
from controller_runtime.meta import is_deleting
from controller_runtime.reconcile import Reconciler, typed

RBAC = (Rule(AIPERF_SWEEP, "delete"),)


class _Lifetime(BaseModel):
    ttl: float | None = Field(None, validation_alias=AliasPath("spec", "ttlSecondsAfterFinished"))
    ended: datetime | None = Field(None, validation_alias=AliasPath("status", "completionTime"))


def reaper(manager: Manager, sweeps: Store, *, has_store: bool) -> Reconciler:
    async def reap(life: _Lifetime, sweep: Object) -> Result | None:
        holds_the_only_copy = has_store and awaits_storing(sweep)
        if life.ttl is None or life.ended is None or is_deleting(sweep) or holds_the_only_copy:
            return None
        if (left := life.ended.timestamp() + life.ttl - manager.clock.now()) > 0:
            return Result(requeue_after=left)
        await manager.client.delete(AIPERF_SWEEP, sweep, lock=True)  # unless the TTL was just raised
        return None

    return typed(sweeps, _Lifetime, reap)

"""Makes a sweep's plan in the background. Checking 2,000 variations with templates can take minutes."""

import asyncio
import threading

from aiperf_operator.api.resolve import has_templates
from aiperf_operator.controllers.background import Background
from aiperf_operator.controllers.turns import Turns
from aiperf_operator.sweep.plan import Plan, resolve_sweep
from controller_runtime import Key, Manager, Object
from controller_runtime.meta import key_of, uid_of


class StillPlanning(Exception):
    """The sweep is woken when its plan is made."""


class Planner:
    def __init__(self, manager: Manager, wake: asyncio.Queue[Key]) -> None:
        self._tasks, self._turns = Background[Plan](wake), Turns()
        manager.on_stop(self._tasks.close)

    def plan(self, sweep: Object) -> Plan:
        """Raises StillPlanning and SpecError."""
        if (task := self._tasks.poll(key_of(sweep), uid_of(sweep), lambda: self._make(sweep))) is None:
            raise StillPlanning
        return task.result()

    def forget(self, key: Key) -> None:
        self._tasks.forget(key)

    async def _make(self, sweep: Object) -> Plan:
        spec, namespace, unwanted = sweep["spec"], key_of(sweep).namespace, threading.Event()

        def stop_if_unwanted() -> None:
            if unwanted.is_set():
                raise StillPlanning  # which nobody sees

        try:
            # Sweeps with no template are quick, and do not wait behind their namespace's others.
            return await self._turns.take(
                (namespace, has_templates(spec)),
                lambda: resolve_sweep(spec, uid_of(sweep), namespace, stop_if_unwanted),
            )
        finally:
            unwanted.set()

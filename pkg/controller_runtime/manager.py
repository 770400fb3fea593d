"""Runs controllers with what they share, starting and stopping it all in order."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import structlog

from controller_runtime.auth import Reviewer
from controller_runtime.cache import Cache
from controller_runtime.client import Client
from controller_runtime.clock import Clock
from controller_runtime.config import ClusterConfig
from controller_runtime.controller import Controller
from controller_runtime.events import EventRecorder
from controller_runtime.informer import SILENCE_LIMIT
from controller_runtime.kinds import EVENT, LEASE
from controller_runtime.leader import LeaderElection, LeaderElector
from controller_runtime.metrics import Metrics
from controller_runtime.rbac import Rule
from controller_runtime.reconcile import Reconciler
from controller_runtime.serving import Check, metrics_app, probe_app, serve, server_tls

log = structlog.get_logger()

RBAC = (Rule(EVENT, "create patch"),)
LEADER_ELECTION_RBAC = (Rule(LEASE, "get watch create update patch"),)

Runnable = Callable[[], Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class ManagerOptions:
    name: str  # the field manager of writes and the source of Events
    namespaces: Sequence[str] = ()  # none means all
    leader_election: LeaderElection | None = None
    probe_address: str | None = None  # `host:port` of /healthz and /readyz
    metrics_address: str | None = None
    metrics_secure: bool = True  # HTTPS, and only for those whom Kubernetes allows
    metrics_cert_folder: Path | None = None  # holds tls.crt and tls.key; else self-signed
    cache_sync_timeout: float = 120.0
    watch_silence_limit: float = SILENCE_LIMIT
    stuck_worker_seconds: float = 600.0  # a reconcile that takes longer fails the liveness probe
    graceful_stop_seconds: float = 30.0


class Manager:
    """Make it inside the event loop, add controllers, then `await run()`."""

    def __init__(self, config: ClusterConfig, options: ManagerOptions, clock: Clock | None = None) -> None:
        self.options = options
        self.clock = clock or Clock()
        self.metrics = Metrics()
        self.client = Client(config, field_manager=options.name, metrics=self.metrics)
        self.cache = Cache(self.client, options.namespaces, options.watch_silence_limit)
        self.events = EventRecorder(self.client, options.name)
        self.liveness_checks: list[Check] = [self.cache.stuck, self._stuck_workers]
        self.readiness_checks: list[Check] = [self.cache.unsynced]
        self.elected = asyncio.Event()
        self._controllers: list[Controller] = []
        self._runnables: dict[bool, list[Runnable]] = {False: [], True: []}
        self._cleanups = AsyncExitStack()
        self.on_stop(self.client.close)
        self._stop = asyncio.Event()

    def controller(
        self, name: str, reconcile: Reconciler, *, workers: int = 1, timeout: float | None = None
    ) -> Controller:
        """Adds a controller. It runs only on the leader, once the caches are synced."""
        controller = Controller(name, reconcile, self.metrics, workers, timeout)
        self._controllers.append(controller)
        self.clock.on_advance.append(controller.queue.bring_forward)
        return controller

    def add(self, runnable: Runnable, *, needs_leader: bool = True) -> None:
        """Adds a task, which is cancelled at the end. If it raises, the manager stops."""
        self._runnables[needs_leader].append(runnable)

    def on_stop(self, cleanup: Callable[[], Awaitable[None]]) -> None:
        """Adds a cleanup for after the controllers have stopped."""
        self._cleanups.push_async_callback(cleanup)

    def stop(self) -> None:
        self._stop.set()

    def stop_on_signals(self) -> None:
        """The first SIGTERM or SIGINT stops gracefully; a second exits at once."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, lambda: os._exit(1) if self._stop.is_set() else self.stop())

    async def run(self) -> None:
        """Runs until `stop`. If a part fails, or the lease is lost, all stops at once and this raises."""
        election = self.options.leader_election
        elector = LeaderElector(self.client, election) if election else None
        async with self._cleanups as stack:
            await self._start_servers(stack)
            try:
                await self._run_tasks(elector)
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
            if elector and self.elected.is_set():
                await elector.release()
        log.info("Stopped")

    async def _start_servers(self, stack: AsyncExitStack) -> None:
        options = self.options
        if options.probe_address:
            probes = probe_app(self.liveness_checks, self.readiness_checks)
            await stack.enter_async_context(serve(probes, options.probe_address))
        if options.metrics_address:
            secure = options.metrics_secure
            app = metrics_app(self.metrics.registry, Reviewer(self.client) if secure else None)
            tls = server_tls(options.metrics_cert_folder) if secure else None
            await stack.enter_async_context(serve(app, options.metrics_address, tls))

    async def _run_tasks(self, elector: LeaderElector | None) -> None:
        async with asyncio.TaskGroup() as group:
            shared = (self.cache.run, self.events.run, self.events.review_series)
            tasks = [group.create_task(run()) for run in shared]
            controllers: list[asyncio.Task[None]] = []

            async def start() -> None:
                if elector and self.options.leader_election:
                    leading = self.metrics.leader.labels(self.options.leader_election.name)
                    leading.set_function(self.elected.is_set)
                await self.cache.wait_for_sync(self.options.cache_sync_timeout)
                tasks.extend(group.create_task(run()) for run in self._runnables[False])
                if elector:
                    await elector.acquire()
                    tasks.append(group.create_task(elector.keep()))
                self.elected.set()
                tasks.extend(group.create_task(run()) for run in self._runnables[True])
                controllers.extend(group.create_task(controller.run()) for controller in self._controllers)
                log.info("Started", controllers=[controller.name for controller in self._controllers])

            starting = group.create_task(start())
            await self._stop.wait()
            starting.cancel()
            for controller in self._controllers:
                controller.stop()
            if controllers:
                await asyncio.wait(controllers, timeout=self.options.graceful_stop_seconds)
            await self.events.flush(timeout=0.5)
            for task in controllers + tasks:
                task.cancel()

    def _stuck_workers(self) -> str | None:
        limit = self.options.stuck_worker_seconds
        stuck = [each.name for each in self._controllers if each.queue.longest_hold() > limit]
        return f"a worker of {', '.join(stuck)} has been busy for over {limit:g} s" if stuck else None

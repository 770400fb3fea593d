"""Leader election on a Lease, compatible with client-go's."""

import asyncio
import random
import socket
import time
import uuid
from contextlib import aclosing
from dataclasses import dataclass

import structlog

from controller_runtime.client import Client, Selection
from controller_runtime.errors import AlreadyExists, Conflict, KubernetesError
from controller_runtime.kinds import LEASE
from controller_runtime.meta import Key, Object, format_time

log = structlog.get_logger()

WATCH_SECONDS = 3600


class LeadershipLost(KubernetesError): ...


@dataclass(frozen=True)
class LeaderElection:
    name: str
    namespace: str | None = None  # by default the pod's own, or the kubeconfig context's
    # How long others wait, after they last saw the Lease change, before they take it.
    lease_duration: int = 15
    # How long the leader goes on without a renewal. The gap to `lease_duration` keeps leaders apart.
    renew_deadline: float = 10.0
    retry_period: float = 2.0

    def __post_init__(self) -> None:
        if not self.lease_duration > self.renew_deadline > self.retry_period > 0:
            raise ValueError("leader election needs lease_duration > renew_deadline > retry_period > 0")


class LeaderElector:
    def __init__(self, client: Client, options: LeaderElection) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client = client
        self._options = options
        self._key = Key(options.namespace or client.config.namespace, options.name)
        self._loop = asyncio.get_running_loop()
        self._lease: Object | None = None
        # Times on our own monotonic clock: the Lease's timestamps come from clocks that we cannot trust.
        self._seen_at = 0.0
        self._renewed_at = 0.0

    async def acquire(self) -> None:
        while not await self._try_to_hold():
            if not await self._watch_until_free():
                await asyncio.sleep(self._options.retry_period * random.uniform(1, 1.2))
        log.info("Became the leader", lease=str(self._key), identity=self.identity)

    async def keep(self) -> None:
        """Renews for ever, or raises LeadershipLost before anyone else may take over."""
        try:
            async with asyncio.timeout_at(self._renewed_at + self._options.renew_deadline) as deadline:
                while self._holder() == self.identity:
                    await asyncio.sleep(self._options.retry_period)
                    await self._try_to_hold()
                    deadline.reschedule(self._renewed_at + self._options.renew_deadline)
        except TimeoutError:
            raise LeadershipLost(f"could not renew the Lease {self._key} in time") from None
        raise LeadershipLost(f"{self._holder() or 'nobody'} now holds the Lease {self._key}")

    async def release(self) -> None:
        """Lets a standby take over at once. Call it only when nothing acts as the leader any more."""
        try:
            async with asyncio.timeout(self._options.retry_period):
                lease = await self._client.get(LEASE, self._key)
                if lease["spec"].get("holderIdentity") == self.identity:
                    released = {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._client.patch(LEASE, lease, {"spec": released}, lock=True)
        except (KubernetesError, TimeoutError) as error:
            log.warning("Could not release the Lease; it will expire", error=str(error))

    async def _watch_until_free(self) -> bool:
        """Polling, as client-go does, would see the last renewal late and so wait longer than the lease.

        Returns False if there was no holder to watch, or the watch broke.
        """
        if self._lease is None or not self._is_held_by_another():
            return False
        selection = Selection(self._key.namespace, fields=f"metadata.name={self._key.name}")
        version = self._lease["metadata"]["resourceVersion"]
        changes = self._client.watch(LEASE, selection, version, seconds=WATCH_SECONDS, silence=WATCH_SECONDS)
        try:
            async with asyncio.timeout_at(self._expiry()) as expiry, aclosing(changes):
                async for change, lease in changes:
                    if change == "BOOKMARK":
                        continue
                    if change == "DELETED":
                        return False
                    self._observe(lease)
                    if not self._holder():
                        return True
                    expiry.reschedule(self._expiry())
        except TimeoutError:
            return True  # the live read that follows tells a dead leader from a silent watch
        except KubernetesError as error:
            log.warning("Could not watch the Lease", lease=str(self._key), error=str(error))
        return False

    def _holder(self) -> str:
        return str(self._lease["spec"].get("holderIdentity", "")) if self._lease else ""

    def _is_held_by_another(self) -> bool:
        return self._holder() not in ("", self.identity) and self._loop.time() < self._expiry()

    def _expiry(self) -> float:
        return self._seen_at + int(self._lease["spec"].get("leaseDurationSeconds", 0) if self._lease else 0)

    def _observe(self, lease: Object) -> None:
        if self._lease is None or lease["spec"] != self._lease["spec"]:
            self._seen_at = self._loop.time()
        self._lease = lease

    async def _try_to_hold(self) -> bool:
        started = self._loop.time()
        try:
            async with asyncio.timeout(self._options.renew_deadline / 2):
                # Whoever held a Lease that was deleted goes on leading, and will make it again.
                if found := await self._client.find(LEASE, self._key):
                    self._observe(found)
                if self._is_held_by_another():
                    return False
                self._lease = found
                write = self._client.update if self._lease else self._client.create
                self._observe(await write(LEASE, self._claim()))
        except (Conflict, AlreadyExists):
            return False
        except (KubernetesError, TimeoutError) as error:
            log.warning("Could not reach the Lease", lease=str(self._key), error=str(error))
            return False
        self._renewed_at = started
        return True

    def _claim(self) -> Object:
        now = format_time(time.time(), micro=True)
        lease = self._lease or {"metadata": self._key._asdict(), "spec": {"leaseTransitions": -1}}
        spec = {**lease["spec"], "renewTime": now, "leaseDurationSeconds": self._options.lease_duration}
        if self._holder() != self.identity:
            transitions = spec.get("leaseTransitions", 0) + 1
            spec |= {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}
        return {**lease, "spec": spec}

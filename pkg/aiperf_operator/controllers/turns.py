"""Work whose cost a user's spec decides. A tenant gets one thread at a time, and holds up no other."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_POOL = ThreadPoolExecutor(32, thread_name_prefix="turn")


class Turns:
    def __init__(self) -> None:
        self._locks = WeakValueDictionary[Hashable, asyncio.Lock]()

    async def take(self, tenant: Hashable, work: Callable[[], T]) -> T:
        """After the tenant's earlier work. Await it in a background task, and never in a worker."""
        async with self._locks.setdefault(tenant, asyncio.Lock()):
            return await asyncio.get_running_loop().run_in_executor(_POOL, work)

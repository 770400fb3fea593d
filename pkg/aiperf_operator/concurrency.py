"""Many reads at once, but not all of them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def map_concurrently(
    call: Callable[[T], Awaitable[R]], items: Iterable[T], at_once: int = 16
) -> list[R]:
    """In the order of `items`. The first failure cancels the other calls, and is raised."""
    remaining, answers = enumerate(items), dict[int, R]()

    async def work() -> None:
        for index, item in remaining:
            answers[index] = await call(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [answers[index] for index in range(len(answers))]

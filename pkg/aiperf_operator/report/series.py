"""The server's queue, batch and KV cache over time, as the pod stored them."""

from collections.abc import AsyncIterator, Sequence

from pydantic import BaseModel, ConfigDict, Field, ValidationError

MAX_BYTES = 2 * 2**20  # several times what a pod writes
MAX_REPLICAS = 8


class ReplicaSeries(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    seconds: list[float]  # from the first measured request
    running: list[float | None]
    waiting: list[float | None]
    kv_cache: list[float | None] = Field(alias="kvCache")

    @property
    def load(self) -> float:
        return sum(filter(None, (*self.running, *self.waiting))) / max(len(self.seconds), 1)


class _File(BaseModel):
    replicas: list[ReplicaSeries]


async def read_series(chunks: AsyncIterator[bytes]) -> list[ReplicaSeries]:
    """Empty for a file that no pod wrote, since the rest of the page stands without it."""
    data = b""
    async for chunk in chunks:
        if len(data := data + chunk) > MAX_BYTES:
            return []
    try:
        return _File.model_validate_json(data).replicas
    except ValidationError:
        return []


def extremes(replicas: Sequence[ReplicaSeries]) -> Sequence[ReplicaSeries]:
    """As many as a plot can tell apart: the busiest and the idlest."""
    if len(replicas) <= MAX_REPLICAS:
        return replicas
    by_load = sorted(replicas, key=lambda each: each.load)
    return by_load[: MAX_REPLICAS // 2] + by_load[-MAX_REPLICAS // 2 :]

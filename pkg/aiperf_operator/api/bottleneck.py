"""`status.bottleneck`: what limited the server."""

from typing import Any

from pydantic import Field

from aiperf_operator.api.base import StatusModel, optional


class BottleneckStatus(StatusModel):
    reason: str = Field(
        description="BatchLimit, KVCacheFull, PrefillBound, DecodeBound, UnevenReplicas, OutsideServer, "
        "NotSaturated or Unknown."
    )
    message: str | None = optional("What was seen, and what to try.")
    setting: str | None = optional(
        "The setting to try: a flag of the server's engine, or a field of the spec."
    )
    evidence: dict[str, float] | None = optional("The figures behind the reason. Shares run from 0 to 1.")

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)

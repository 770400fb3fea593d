"""What limited the server in a run."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from aiperf_operator.api.bottleneck import BottleneckStatus as Bottleneck
from aiperf_runner.measure.figures import Json

__all__ = ["Bottleneck", "Cause", "bottleneck_from_json", "commonest"]


class Cause(StrEnum):
    """The `reason` of a bottleneck."""

    BATCH_LIMIT = "BatchLimit"
    KV_CACHE_FULL = "KVCacheFull"
    PREFILL_BOUND = "PrefillBound"
    DECODE_BOUND = "DecodeBound"
    UNEVEN_REPLICAS = "UnevenReplicas"
    OUTSIDE_SERVER = "OutsideServer"
    NOT_SATURATED = "NotSaturated"
    UNKNOWN = "Unknown"


def bottleneck_from_json(data: Json | None) -> Bottleneck | None:
    return Bottleneck.model_validate(data, extra="ignore") if data else None


def commonest(bottlenecks: Iterable[Bottleneck | None]) -> Bottleneck | None:
    """Of several runs: the latest with the commonest reason, and Unknown only if all are."""
    found = list(filter(None, bottlenecks))
    counts = Counter(each.reason for each in found if each.reason != Cause.UNKNOWN)
    return max(reversed(found), key=lambda each: counts[each.reason], default=None)
